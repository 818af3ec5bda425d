"""The process that syncs for a machine while its agents work. The gateway starts it, and it leaves when they are idle.

So no hook loads psycopg or opens a connection, and a program that ends at once still has its spending reported.
"""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

from burnguard.breaker import team_totals
from burnguard.breaker.limits import team_lease
from burnguard.breaker.pieces import Machine, RecentSessions, Session
from burnguard.breaker.state import State
from burnguard.gateway import Gateway, leases
from burnguard.gateway.status import is_paused
from burnguard.store import error_log
from burnguard.store.lock import Busy, locked
from burnguard.team import sync
from burnguard.team.database import TeamError

# These are in seconds.
SYNC_EVERY = 60
IDLE_AFTER = 60
REPORT_WHEN_QUIET_FOR = 3
SHORTEST_PAUSE_BETWEEN_REPORTS = 10
LONGEST_PAUSE_IN_OUTAGE = 10
GIVE_UP_AFTER = 3600  # In an outage. The next request starts a new process.
_OUTAGE_IS_RECORDED_EVERY = 30
_READ_EVERY = 1.0
_LOOK_EVERY = 0.025


class Keeper:
    def __init__(self, gateway: Gateway, address: str) -> None:
        self._gateway, self._address = gateway, address
        self._settings = leases.settings_digest(gateway.home, address, os.environ)
        self._member, self._decisions, self._is_paused = team_totals.Membership(), 0, False
        self._read_at = self._tried_at = self._outage_recorded_at = -float("inf")
        self._active_at = time.monotonic()
        self._failures, self._sizes = 0, dict[str, int]()

    def run(self) -> None:
        while self._step(time.monotonic()):
            time.sleep(_LOOK_EVERY)

    def _step(self, now: float) -> bool:
        """Sync if that is due, and return whether to go on."""
        wishes = leases.take_wishes(self._gateway.home)
        if wishes or now - self._read_at >= _READ_EVERY:
            if not self._is_still_wanted(wishes):
                return False
            self._read_at = now
            if self._gateway.journal.sizes() != self._sizes:
                self._read(now)
        quiet, since_try = now - self._active_at, now - self._tried_at
        has_given_back = self._member.gave_back_at == self._decisions  # As `burn run` does at its end.
        is_idle = quiet >= (2 * _READ_EVERY if has_given_back else IDLE_AFTER)
        if awaited := [wish.needed for wish in wishes if wish.is_awaited]:
            self._active_at = now
            self._sync("renew", max(awaited), is_awaited=True)
        elif since_try >= self._pause(bool(wishes) or is_idle, quiet):
            self._sync("renew" if self._is_paused else "give back" if is_idle or has_given_back else "renew")
            return self._is_paused or not is_idle or bool(self._failures and quiet < GIVE_UP_AFTER)
        return True

    def _pause(self, is_urgent: bool, quiet: float) -> float:
        """How long after the last try the next one is due."""
        if self._failures or self._member.outage:
            return min(self._failures, LONGEST_PAUSE_IN_OUTAGE)
        if self._is_paused:
            return SHORTEST_PAUSE_BETWEEN_REPORTS
        if is_urgent:
            return 0
        return SHORTEST_PAUSE_BETWEEN_REPORTS if self._member.unsent and quiet >= REPORT_WHEN_QUIET_FOR else SYNC_EVERY

    def _is_still_wanted(self, wishes: list[leases.Wish]) -> bool:
        """A caller with another database or password starts a process of its own, once this one has left."""
        return (
            (leases.folder(self._gateway.home) / leases.KEEPER_LOCK).exists()
            and leases.database_of(self._gateway.user_policy()[0]) == self._address
            and not any(wish.is_awaited and wish.settings != self._settings for wish in wishes)
        )

    def _read(self, now: float) -> None:
        before = self._decisions, self._member.totals
        self._sizes = self._gateway.journal.sizes()
        self._member, self._decisions, self._is_paused = self._gateway.read(self._standing)
        if before != (self._decisions, self._member.totals):
            self._active_at = now

    def _standing(self, state: State) -> tuple[team_totals.Membership, int, bool]:
        """A paused agent asks for nothing, so it learns of a raised cap only if this process goes on syncing."""
        sessions = {
            id: state.get(Session, id) or Session() for id in (state.get(RecentSessions) or RecentSessions()).paused
        }
        holds_an_agent = any(
            finding.limit in team_lease.NAMES and is_paused(id, session, self._gateway.home)
            for id, session in sessions.items()
            for pause in session.pauses.values()
            for finding in pause.findings
        )
        return team_totals.membership(state), (state.get(Machine) or Machine()).decisions, holds_an_agent

    def _sync(self, purpose: sync.Purpose, needed: int = 0, *, is_awaited: bool = False) -> None:
        began = self._gateway.clock()
        try:
            sync.sync(self._gateway, self._address, purpose, needed)
            self._failures = 0
        except TeamError as error:
            now = time.monotonic()
            if is_awaited or not self._failures or now - self._outage_recorded_at >= _OUTAGE_IS_RECORDED_EVERY:
                self._outage_recorded_at = now
                self._gateway.record(leases.outage(error.reason, began))
            self._failures += 1
        self._tried_at = time.monotonic()
        self._read(self._tried_at)


def main(home: Path) -> None:
    with suppress(Busy), locked(leases.folder(home) / leases.KEEPER_LOCK, patience=0.2):
        leases.note_started(home)
        gateway = Gateway(home)
        if address := leases.database_of(gateway.user_policy()[0]):
            Keeper(gateway, address).run()


if __name__ == "__main__":
    if (state_directory := Path(sys.argv[1])).is_dir():
        with error_log.contained(state_directory, "syncing with the team's database"):
            main(state_directory)
