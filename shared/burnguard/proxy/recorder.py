"""The gateway, from an event loop that must never wait for the lock."""

import asyncio
import time
from collections.abc import Callable, Sequence

from burnguard.events import AnyEvent, Decision
from burnguard.gateway import Gateway
from burnguard.store.lock import PATIENCE


class Recorder:
    """Ends that could not be recorded yet go ahead of each later request, so none is judged without them."""

    def __init__(self, gateway: Gateway, report: Callable[[str, Decision], None]) -> None:
        self._gateway, self._report = gateway, report
        self._waiting: list[AnyEvent] = []
        self._retry: asyncio.Task[None] | None = None

    async def decide(self, events: Sequence[AnyEvent]) -> Decision:
        start = time.monotonic()
        while (decision := self._try(events)) is None:
            if (waited := time.monotonic() - start) >= PATIENCE:
                decision = self._gateway.submit([*self._waiting, *events], patience=0)
                self._waiting.clear()  # The gateway owes them now.
                self._keep_trying()
                break
            await asyncio.sleep(min(0.002 + waited / 20, 0.05))
        self._report(events[0].session, decision)
        return decision

    def record(self, events: Sequence[AnyEvent]) -> None:
        self._waiting += events
        if events and not self._flush():
            self._keep_trying()

    def close(self) -> None:
        if self._retry:
            self._retry.cancel()
            self._report("", self._gateway.submit(self._waiting))
            self._waiting.clear()

    def _try(self, events: Sequence[AnyEvent]) -> Decision | None:
        decision = self._gateway.try_submit([*self._waiting, *events])
        if decision is not None:
            self._waiting.clear()
        return decision

    def _flush(self) -> bool:
        decision = self._try(())
        if decision is not None:
            self._report("", decision)
        return decision is not None

    def _keep_trying(self) -> None:
        async def retry() -> None:
            while not self._flush():
                await asyncio.sleep(0.01)
            self._retry = None

        # With eager tasks, one that succeeds at once has finished before it can be stored.
        if self._retry is None or self._retry.done():
            self._retry = asyncio.create_task(retry())
