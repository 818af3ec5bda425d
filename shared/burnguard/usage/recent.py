"""The little of the transcripts that a status line needs: the last minutes of one session, and today's rewrites.

Each session is followed as the hooks follow it, with positions of its own. All of it is a cache.
"""

import threading
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from burnguard.events import DAY, MINUTE, PlanUsage
from burnguard.store.caches import load, save
from burnguard.usage.follower import Followers
from burnguard.usage.records import Response, merge
from burnguard.usage.rewrites import is_rewrite
from burnguard.usage.sessions import SessionLocation
from burnguard.usage.transcripts import HOSTS, changed_at, reader

KEPT_MS = 15 * MINUTE
SWEEP_MS = 30_000
_LONGEST_DAY = DAY + 60 * MINUTE
_STORE = "recent"


class RecentActivity(NamedTuple):
    responses: list[Response]  # Those of the last minutes, and the day's rewrites.
    plans: list[PlanUsage]
    last: Response | None  # The root's.
    more: bool  # A backlog remains.


class _Day(Struct):
    swept_at: int = 0
    rewrites: dict[str, Response] = {}  # By key, so that a resumed session's copy is not another one.


class RecentUsage:
    def __init__(self, home: Path) -> None:
        self._followers, self._file = Followers(home, "recent"), home / "cache" / "rewrites"
        self._day = load(self._file, _Day) or _Day()
        self._mutex = threading.Lock()

    def activity(self, location: SessionLocation, now: int, *, thorough: bool = False) -> RecentActivity:
        """Read one bounded slice of what is new in a session."""
        with self._mutex:
            live = self._followers.session(location.host, location.root, location.root, _STORE)
            saved, was_behind = live.saved, bool(live.behind)
            moved, extracts, more = live.slice(live.stale(location.root, "", thorough))
            if moved:
                saved.responses = [
                    each
                    for each in merge((extract.responses for extract in extracts), saved.responses).values()
                    if not each.origin and each.at > now - (_LONGEST_DAY if is_rewrite(each) else KEPT_MS)
                ]
                plans = (*saved.plans, *(plan for extract in extracts for plan in extract.plans))
                saved.plans = [plan for plan in plans if (plan.at or 0) > now - KEPT_MS]
                live.commit(moved, _STORE, must_save=was_behind and not more)
            self._day.rewrites.update((each.key, each) for each in saved.responses if is_rewrite(each))
            root = saved.cursors.get(live.root)
            return RecentActivity(saved.responses, saved.plans, root.last if root else None, more)

    def rewrites(self, since: int) -> list[Response]:
        """Of every session. Those of others are as old as the last sweep."""
        return [each for each in list(self._day.rewrites.values()) if each.at >= since]

    def swept_at(self) -> int:
        return self._day.swept_at

    def sweep(self, env: Mapping[str, str], since: int, now: int) -> Iterator[None]:
        """Look at each session that has changed today and since the last sweep, a slice at a time."""
        # File times are coarse, and a clock can be set back.
        after = max(since, self._day.swept_at - MINUTE if self._day.swept_at <= now else 0)
        for host in HOSTS:
            changed = [path for path in reader(host).transcripts(env) if changed_at(host, path) // 10**6 >= after]
            yield
            for root in {reader(host).root(path) for path in changed}:
                with suppress(OSError):
                    while self.activity(SessionLocation(host, root), now, thorough=True).more:
                        yield
                yield
        with self._mutex:
            self._day = _Day(now, {key: each for key, each in self._day.rewrites.items() if each.at >= since})
            save(self._file, self._day)


@lru_cache(4)
def recent_usage(home: Path) -> RecentUsage:
    return RecentUsage(home)
