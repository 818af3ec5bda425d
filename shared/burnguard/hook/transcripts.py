"""What a hook learns from its session's transcripts: the new usage, and each sub-agent's place in the tree."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import batched

from msgspec.structs import replace

from burnguard.events import MINUTE, AgentStart, AnyEvent, Compaction
from burnguard.hook.advisories import Advisor
from burnguard.hook.contract import Hook, Request
from burnguard.usage import price_table
from burnguard.usage.follower import NewUsage, agent_thread, followers

# Seconds between looks at a transcript after a turn's end. A host may write its last usage only as it exits.
SETTLING = (*[0.1] * 8, 0.2, 0.5, 1, 2, 4)
WAIT_BYTES = 64 << 20  # A hook waits for a backlog up to this size, so that its verdict rests on all of it.
WAIT_SECONDS = 4.0
_STEP = 50  # Events of backlog recorded under one hold of the lock.
_behind: set[str] = set()  # Transcripts whose backlog the worker is reading.


class Transcript:
    def __init__(self, host: str, session: str, root: str, hook: Hook, request: Request) -> None:
        self._host, self._session, self._root, self._gateway = host, session, root, request.gateway
        self._path, self._agent, self._settles, self._later = hook.transcript, hook.agent, hook.settles, request.later
        self._name = f"{request.gateway.home} {host} {session}"
        self._compactions = hook.compactions_on_disk
        self._starts, self.advisor = hook.remind, Advisor(request.gateway, session)

    def placed(self, start: AgentStart) -> AgentStart:
        thread = agent_thread(self._host, self._path, start.agent)
        if thread is None:
            return start
        return replace(start, parent=thread.parent, depth=thread.depth or None, spawn=thread.spawn or start.spawn)

    def news(self) -> NewUsage | None:
        """One bounded slice, or nothing while the worker is catching up anyway."""
        if self._name in _behind:
            return None
        news = self._read(thorough=self._settles)
        if self._compactions:  # Older ones are backlog, and would all seem to happen now.
            recent = (r for r in news.responses if r.compacted and r.at > self._gateway.clock() - 2 * MINUTE)
            news.events += (Compaction(session=self._session, host=self._host, agent=r.agent, id=r.id) for r in recent)
        return news

    def caught_up(self, news: NewUsage, opening: Sequence[AnyEvent]) -> NewUsage:
        """Record a short backlog now, after the events that open the batch, and return its last slice."""
        deadline = time.monotonic() + WAIT_SECONDS
        while news.more and news.left <= WAIT_BYTES and time.monotonic() < deadline:
            for events in batched(news.events, 10 * _STEP):
                if self._gateway.submit([*opening, *events], self._root).fault:
                    return news
            news.commit(self._gateway.store_id)
            news = self._read(thorough=self._settles)
        return news

    def recorded(self, news: NewUsage) -> None:
        with suppress(OSError):
            news.commit(self._gateway.store_id)
        if self._later and (news.more or self._settles):
            if news.more:
                _behind.add(self._name)
            self._look_again((0,) * news.more + SETTLING * self._settles)

    def prepare(self) -> None:
        """Have the prices ready before the first response needs them."""
        if self._later:
            self._later("prices", _load_prices(), 0.5)

    def _read(self, *, thorough: bool) -> NewUsage:
        gateway, policy = self._gateway, self._gateway.policy(self._root)
        news = followers(gateway.home).read(
            self._host, self._session, self._path, policy, gateway.store_id, agent=self._agent, thorough=thorough
        )
        self.advisor.note(news.responses, policy, behind=news.more, resumed=self._starts)
        return news

    def _look_again(self, pauses: tuple[float, ...]) -> None:
        if self._later and pauses:
            self._later(self._name, self._catch_up(pauses[1:]), pauses[0])

    def _catch_up(self, pauses: tuple[float, ...]) -> Iterator[None]:
        try:
            more = True
            while more:
                news = self._read(thorough=True)
                for events in batched(news.events, _STEP):
                    yield
                    if self._gateway.submit(events, self._root).fault:
                        return  # The next hook meets the same fault, and can tell the person.
                news.commit(self._gateway.store_id)
                if more := news.more:
                    yield
            self._look_again(pauses)
        finally:
            _behind.discard(self._name)


def _load_prices() -> Iterator[None]:
    price_table.table()
    yield
