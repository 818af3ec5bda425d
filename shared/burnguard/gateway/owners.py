"""Which process waits for each call in flight, and whether it still lives. Use it under the lock."""

from pathlib import Path

from msgspec.structs import replace

from burnguard.breaker import waiting
from burnguard.breaker.limits import local_compute
from burnguard.breaker.pieces import Machine, WaitingCalls
from burnguard.events import Call, CallEnd
from burnguard.gateway.batch import Batch
from burnguard.store.lock import Presence, is_alive

_SWEEP_MS = 1000


class Owners:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._presence: Presence | None = None
        self._swept_at = 0

    def claim(self, call: Call) -> Call:
        """Mark a call as belonging to this process."""
        if self._presence is None or not self._presence.intact():
            self.leave()
            for owner in (self._home / "owners").glob("*"):
                is_alive(self._home, owner.name)  # This also deletes the file of a process that has died.
            self._presence = Presence(self._home)
        return replace(call, owner=self._presence.name)

    def leave(self) -> None:
        if self._presence:
            self._presence.close()
        self._presence = None

    def lost_calls(self, batch: Batch) -> list[CallEnd]:
        """The endings of the calls whose process has died."""
        flights, own = (batch.state.get(Machine) or Machine()).flights, self._presence and self._presence.name
        if len(flights) == (own in flights) and not batch.state.get(WaitingCalls):
            return []
        places = list(waiting.places(batch.state, batch.now))
        others = {*flights, *(place.owner for place in places)} - {own}
        if not others or (abs(batch.now - self._swept_at) < _SWEEP_MS and not local_compute.can_refuse(batch.policy)):
            return []
        self._swept_at = batch.now
        dead = [owner for owner in sorted(others) if not is_alive(self._home, owner)]
        lost = [(each.session, each.call, each.source) for owner in dead for each in flights.get(owner, {}).values()]
        lost += [(place.session, place.call, "proxy") for place in places if place.owner in dead]
        return [CallEnd(session=session, id=call, source=source, outcome="lost") for session, call, source in lost]
