"""The gateway, for an event loop that must never wait for the lock."""

import asyncio
import time
from collections.abc import Callable, Sequence

from burnguard.breaker.state import State
from burnguard.events import AnyEvent, Decision
from burnguard.gateway import Gateway, Policies
from burnguard.store.lock import PATIENCE, is_rebuilding


class Recorder:
    def __init__(self, gateway: Gateway, report: Callable[[str, Decision], None], root: str = "") -> None:
        """`report` gets each decision, with its session. `root` is the project whose policy applies."""
        self._gateway, self._report, self._root = gateway, report, root
        self._flushing: asyncio.Task[None] | None = None

    async def decide(
        self, events: Sequence[AnyEvent], policies: Policies | None = None, wait_ms: int | None = None
    ) -> Decision:
        """See `Gateway.try_submit`. This one waits for the lock, for a lease, and while the index is rebuilt."""
        start = time.monotonic()
        while (decision := self._gateway.try_submit(events, self._root, policies, wait_ms)) is None:
            policies = None
            waited = time.monotonic() - start
            if waited >= PATIENCE and not (is_rebuilding(self._gateway.home) or self._gateway.awaits_lease(events)):
                decision = self._gateway.submit(events, self._root, patience=0)
                self._flush_in_background()
                break
            await asyncio.sleep(min(0.002 + waited / 20, 0.05))
        self._report(events[0].session, decision)
        return decision

    def record(self, events: Sequence[AnyEvent]) -> None:
        """Record what has already happened. If the lock is taken, the events wait in the gateway's retry queue."""
        if events and not self._try_to_record(events):
            self._gateway.retry_later(events)
            self._flush_in_background()

    async def read[T](self, ask: Callable[[State], T]) -> T:
        """Ask the state, once it has what this proxy has seen."""
        if self._flushing and not self._flushing.done():
            await asyncio.wait([self._flushing], timeout=PATIENCE)
        return await asyncio.to_thread(self._gateway.read, ask)

    def close(self) -> None:
        if self._flushing and self._flushing.cancel():
            self._report("", self._gateway.submit([]))

    def _try_to_record(self, events: Sequence[AnyEvent]) -> bool:
        decision = self._gateway.try_submit(events)
        if decision is not None:
            self._report("", decision)
        return decision is not None

    def _flush_in_background(self) -> None:
        """Keep trying the lock, so that other processes do not have to wait for the proxy's next request."""

        async def flush() -> None:
            while not self._try_to_record([]):
                await asyncio.sleep(0.01)

        if self._flushing is None or self._flushing.done():
            self._flushing = asyncio.create_task(flush())
