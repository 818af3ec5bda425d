"""Hold a request until its turn comes. `breaker.waiting` decides who waits, and this asks it again."""

import asyncio
import time
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from burnguard import events as e
from burnguard.breaker.waiting import limit_of
from burnguard.gateway import Policies
from burnguard.notices import Notices
from burnguard.proxy.recorder import Recorder

WAIT_SECONDS = 60
_POLL_SECONDS = 0.03  # How soon the first in line learns of a call that ended in another proxy.


@dataclass(eq=False)
class _Waiter:
    client: Hashable
    lines: list[str] = field(default_factory=list)  # The last is the one that holds it now.
    woken: asyncio.Event = field(default_factory=asyncio.Event)
    dismissed: bool = False


class WaitingRoom:
    def __init__(self, recorder: Recorder, notices: Notices) -> None:
        self._recorder, self._notices = recorder, notices
        self._waiters: list[_Waiter] = []  # In order of arrival.

    async def decide(
        self, client: Hashable, before: Sequence[e.AnyEvent], call: e.Call, policies: Policies
    ) -> e.Decision:
        """Judge a call in its turn. If it is dismissed or its time runs out, the decision still has `waiting_in`."""
        deadline = time.monotonic() + WAIT_SECONDS
        decision = await self._recorder.decide([*before, call], policies, round(WAIT_SECONDS * 1000))
        if not decision.waiting_in:
            return decision
        text = f"burn: requests are waiting for the calls in flight ({limit_of(decision.waiting_in).title})"
        self._notices.say(text, text)
        self._waiters.append(waiter := _Waiter(client))
        try:
            decision = await self._wait(waiter, call, decision, deadline)
        finally:
            if decision.waiting_in:
                self._give_up_place(call)
            self._waiters.remove(waiter)
            self.wake()
        if decision.waiting_in and not waiter.dismissed:
            text = f"burn: a request waited {WAIT_SECONDS} seconds for the calls in flight, and was told to try again"
            self._notices.say(text, text)
        return decision

    def wake(self) -> None:
        """Let the first of each line ask again."""
        if self._waiters:
            for waiter in self._first_of_each_line():
                waiter.woken.set()

    def dismiss(self, client: Hashable | None = None) -> None:
        """End the wait of one client's requests, or of all."""
        for waiter in self._waiters:
            if client is None or waiter.client is client:
                waiter.dismissed = True
                waiter.woken.set()

    async def _wait(self, waiter: _Waiter, call: e.Call, decision: e.Decision, deadline: float) -> e.Decision:
        left = deadline - time.monotonic()
        while decision.waiting_in and left > 0:
            waiter.lines = [*(line for line in waiter.lines if line != decision.waiting_in), decision.waiting_in]
            firsts = self._first_of_each_line()
            with suppress(TimeoutError):
                async with asyncio.timeout(min(left, _POLL_SECONDS * len(firsts)) if waiter in firsts else left):
                    await waiter.woken.wait()
            waiter.woken.clear()
            if waiter.dismissed:
                break
            left = deadline - time.monotonic()
            decision = await self._recorder.decide([call], None, max(0, round(left * 1000)))
        return decision

    def _first_of_each_line(self) -> list[_Waiter]:
        firsts, taken = [], set[str]()
        for waiter in self._waiters:
            if waiter.lines[-1] not in taken:
                firsts.append(waiter)
            taken.update(waiter.lines)
        return firsts

    def _give_up_place(self, call: e.Call) -> None:
        ending = e.CallEnd(session=call.session, host=call.host, id=call.id, source="proxy", outcome="released")
        self._recorder.record([ending])
