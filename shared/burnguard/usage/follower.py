"""The usage that is new in a live session's transcripts, for the hooks.

    news = tails(home).read("claude", session, transcript_path, policy, gateway.store_id)
    gateway.record(*news.events)
    news.commit(gateway.store_id)

Positions are a cache. Losing them means reading again, and the fold counts a response once.
"""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from functools import lru_cache, partial
from pathlib import Path
from zlib import crc32

from msgspec import Struct, field
from msgspec.structs import replace

from burnguard.events import MINUTE, AnyEvent, Gap, PlanUsage, Usage, new_id
from burnguard.policy import Policy
from burnguard.store.caches import forget_old, load, save
from burnguard.usage.lines import changed_at, open_file, skip_to
from burnguard.usage.prices import price_of
from burnguard.usage.records import NO_ID, Cursor, Extract, Response, Thread, merge
from burnguard.usage.transcripts import reader, stamp

SLICE_BYTES = 16 << 20
SLICE_SECONDS = 0.1
SLICE_RESPONSES = 1000
SWEEP_SECONDS = 5.0
_STEP_BYTES = 512 << 10
_WATCHED = 40  # The files that changed last are looked at in every call; the rest in each sweep.
_SETTLED_NS = 20_000_000  # File times are coarse: a folder that changed this recently can change again unseen.
_LIVE_SESSIONS = 32
_LOOK_BACK = 64 << 20


class _Saved(Struct):
    key: tuple[str, str, str]
    store: str
    cursors: dict[str, Cursor] = field(default_factory=dict)
    strangers: set[str] = field(default_factory=set)  # Other sessions' files in the same folders.
    # What a follower that records nothing keeps of its reading, so that it is saved in step with the cursors.
    responses: list[Response] = field(default_factory=list)
    plans: list[PlanUsage] = field(default_factory=list)


class NewUsage(Struct):
    events: list[AnyEvent]
    responses: list[Response]  # The same usage, with the evidence that `usage.rewrites` needs.
    more: bool  # A backlog remains.
    commit: Callable[[str], None]  # Call it with the store's id, once the events are recorded.
    left: int = 0  # The backlog's bytes.


class SessionFollower:
    def __init__(self, key: tuple[str, str, str], file: Path, store: str) -> None:
        saved = load(file, _Saved)
        self.saved = saved if saved and (saved.key, saved.store) == (key, store) else _Saved(key, store)
        self.file, self.reader, self.root = file, reader(key[0]), key[2]
        self.folders: dict[str, int] = {}
        self.watched: list[str] = []
        self.behind: list[str] = []
        self.agents: dict[str, str] = {}
        self.swept_at = self.saved_at = -SWEEP_SECONDS

    def stale(self, path: str, agent: str, thorough: bool) -> list[str]:
        """The files with something to read, the caller's and the root's first."""
        cursors, now = self.saved.cursors, time.monotonic()
        sweep = thorough or now - self.swept_at >= SWEEP_SECONDS
        if sweep or any(changed_at(folder) != seen for folder, seen in self.folders.items()):
            self.swept_at, paths = now, self._list()
        else:
            paths = self.watched + self.behind
        if agent and agent not in self.agents:
            self.agents.update((agent, own) for own in list(cursors) if own.endswith(f"{agent}.jsonl"))
        stale = []
        for each in dict.fromkeys((self.agents.get(agent, path), path, self.root, *paths)):
            try:
                seen = stamp(self.saved.key[0], each)
            except (OSError, ValueError):
                continue
            if each not in cursors or cursors[each].stamp != seen:
                stale.append(each)
        self.behind = stale
        return stale

    def slice(self, paths: list[str]) -> tuple[dict[str, Cursor], list[Extract], bool]:
        """Read on copies of the cursors until a bound is reached, and say whether one was."""
        moved: dict[str, Cursor] = {}
        extracts: list[Extract] = []
        size, count, deadline = 0, 0, time.monotonic() + SLICE_SECONDS
        for path in paths:
            cursor = copy(self.saved.cursors.get(path) or Cursor())
            while path not in moved or not cursor.stamp:
                if extracts and (size >= SLICE_BYTES or count >= SLICE_RESPONSES or time.monotonic() >= deadline):
                    return moved, extracts, True
                extracts.append(extract := Extract())
                try:
                    self.reader.read(path, cursor, extract, _STEP_BYTES)
                except OSError as error:
                    extract.gaps += not isinstance(error, FileNotFoundError)
                    break
                size, count, moved[path] = size + extract.size, count + len(extract.responses), cursor
        return moved, extracts, False

    def left(self, moved: dict[str, Cursor]) -> int:
        cursors, size = self.saved.cursors | moved, 0
        for path in self.behind:
            with suppress(OSError):
                size += max(0, os.stat(path).st_size - cursors.get(path, Cursor()).offset)
        return size

    def _list(self) -> list[str]:
        started, saved = time.time_ns(), self.saved
        folders, files = self.reader.family(self.root)
        times = {folder: changed_at(folder) for folder in folders}
        newest = sorted(times, key=times.__getitem__)[-_WATCHED // 2 :]
        unsettled = range(started - _SETTLED_NS, time.time_ns() + _SETTLED_NS)
        seen = {each: -1 if times[each] in unsettled else times[each] for each in {folders[0], *newest}}
        for path in files:
            if path not in saved.cursors and path not in saved.strangers:
                belongs = self.reader.belongs(path, self.root)
                if belongs:
                    saved.cursors[path] = Cursor()
                elif belongs is False:
                    saved.strangers.add(path)
                else:
                    seen[path] = changed_at(path)  # List again when it has its first line.
        self.folders = seen
        self._watch()
        return list(saved.cursors)

    def _watch(self) -> None:
        changed = {path: cursor.stamp[2] if cursor.stamp else 0 for path, cursor in list(self.saved.cursors.items())}
        self.watched = sorted(changed, key=changed.__getitem__)[-_WATCHED:]

    def commit(self, moved: dict[str, Cursor], store: str, *, must_save: bool = False) -> None:
        if not moved or self.saved.store not in ("", store):
            return
        self.saved.store = store
        self.saved.cursors.update(moved)
        self.behind = [path for path in self.behind if path not in moved or not moved[path].stamp]
        self._watch()
        if must_save or time.monotonic() - self.saved_at >= SWEEP_SECONDS:
            if not self.file.exists():
                forget_old(self.file.parent)
            self.saved_at = time.monotonic()
            save(self.file, self.saved)


class Followers:
    def __init__(self, home: Path, name: str = "tails") -> None:
        self._folder = home / "cache" / name
        self._sessions: dict[tuple[str, str], SessionFollower] = {}

    def read(
        self,
        host: str,
        session: str,
        path: str,
        policy: Policy,
        store: str,
        *,
        agent: str = "",
        thorough: bool = False,
    ) -> NewUsage:
        """One slice. `path` is any transcript of the session, and `agent` the caller.

        Set `thorough` when a turn or the session ends: it looks at every file, however long it has been quiet.
        """
        if not path or "\0" in path:
            return NewUsage([], [], False, lambda _: None)
        live = self.session(host, session, path, store)
        moved, extracts, more = live.slice(live.stale(path, agent, thorough))
        responses = [each for each in merge(extract.responses for extract in extracts).values() if not each.origin]
        events, left = _events(host, session, responses, extracts, policy), live.left(moved) if more else 0
        return NewUsage(events, responses, more, partial(live.commit, moved), left)

    def session(self, host: str, session: str, path: str, store: str) -> SessionFollower:
        live = self._sessions.pop((host, session), None)
        if live is None or live.saved.store != store or (path != live.root and path not in live.saved.cursors):
            key = host, session, reader(host).root(path)
            if live is None or (live.saved.store, live.saved.key) != (store, key):
                live = SessionFollower(key, self._folder / f"{crc32(ascii(key).encode()):08x}", store)
        self._sessions[host, session] = live
        for oldest in list(self._sessions)[:-_LIVE_SESSIONS]:
            self._sessions.pop(oldest, None)
        return live


@lru_cache(4)
def followers(home: Path) -> Followers:
    return Followers(home)


def agent_thread(host: str, path: str, agent: str) -> Thread | None:
    """A sub-agent's true depth and parent, or None while the host has not written them down."""
    return None if not path or "\0" in path + agent else reader(host).agent(path, agent)


def last_response(host: str, path: str) -> Response | None:
    """The last turn in one transcript, read from its end. Its `context` is the size of that request."""
    back = 128 << 10
    while True:
        extract = Extract()
        try:
            with open_file(path) as file:
                size = os.fstat(file.fileno()).st_size
                cursor = skip_to(file, size - back)
            reader(host).read(path, cursor, extract, size)
        except (OSError, ValueError):
            return None
        # The first response in view may be cut off, and says nothing of the pause before the last.
        if len(extract.responses) > 1 or back >= min(size, _LOOK_BACK):
            return cursor.last
        back *= 8


def _events(
    host: str, session: str, responses: list[Response], extracts: list[Extract], policy: Policy
) -> list[AnyEvent]:
    events: list[AnyEvent] = [
        Usage(
            "transcript",
            r.tokens,
            price_of(r, policy),
            r.model,
            r.at,
            session=session,
            host=host,
            agent=r.agent,
            id=r.id,
            by_size=r.id.startswith(NO_ID),
        )
        for r in sorted(responses, key=lambda response: response.at)
    ]
    plans = sorted((plan for extract in extracts for plan in extract.plans), key=lambda plan: plan.at or 0)
    recent = [plan for plan in plans if (plan.at or 0) >= (plans[-1].at or 0) - 10 * MINUTE]
    for plan in {(plan.window, plan.percent): plan for plan in recent}.values():
        events.append(replace(plan, session=session, host=host, id=new_id()))
    if any(extract.gaps for extract in extracts):
        events.append(Gap(session=session, host=host, id=new_id()))
    return events
