"""The only place that decides: lock, catch up, evaluate, append, unlock."""

import atexit
import os
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from burnguard import events as e
from burnguard.breaker.judge import conclude, rulings_of
from burnguard.breaker.pieces import Machine
from burnguard.breaker.state import State
from burnguard.errors import BurnError
from burnguard.gateway.batch import Batch, stored_policy
from burnguard.gateway.intake import fit
from burnguard.gateway.owners import Owners
from burnguard.gateway.view import BAD_INDEX, View
from burnguard.guards.project import project_root
from burnguard.policy import Policy
from burnguard.policy.parse import PolicyError
from burnguard.store import keys, receipts
from burnguard.store.home import state_dir
from burnguard.store.index import index_path
from burnguard.store.journal import Journal, Moved
from burnguard.store.lock import LONGEST_WAIT, PATIENCE, Busy, last_progress, locked, show_progress
from burnguard.store.policy_file import PolicyFile
from burnguard.store.team import Team, team_policy

KEEP_MS = 7 * e.DAY  # Older records are pruned.
_GATES = (e.Spawn, e.Call, e.Tool, e.Prompt)
# What has happened whether or not it can be recorded now, and would leave a count wrong if it were lost.
_OWED = (e.Joined, e.Usage, e.CallEnd, e.SpawnRefused, e.AgentStop, e.Gap)
_MOST_OWED = 10_000

Policies = tuple[Policy, Policy, str]


def wall_clock() -> int:
    return time.time_ns() // 1_000_000


class Gateway:
    """One per state directory is enough for a process: see `shared`. Threads may share it."""

    def __init__(self, home: str | os.PathLike[str] | None = None, clock: Callable[[], int] = wall_clock) -> None:
        self.home = state_dir(home)
        self.clock = clock
        self.journal = Journal(self.home)
        self.policy_file = PolicyFile(self.home)
        self._lock_path = self.home / "lock"
        self._mutex = threading.RLock()
        self._view = View(self.journal, index_path(self.home), writable=True)
        self._view.on_progress = partial(show_progress, self._lock_path)
        self._owners = Owners(self.home)
        self._owed: deque[e.AnyEvent] = deque()
        self._warned: set[tuple[str, str]] = set()
        self._last_valid: tuple[str, Policy] | None = None
        _gateways.add(self)
        weakref.finalize(self, self._view.close)

    def submit(
        self, events: Sequence[e.AnyEvent], root: str = "", patience: float = PATIENCE, policies: Policies | None = None
    ) -> e.Decision:
        """Record the events in one step, and return the gravest decision. It never raises: see `Decision.fault`.

        `root` is the project whose team policy applies. A door that has just read its `policies` can pass them.
        """
        return self._submit(events, root, patience, policies) or self._unrecorded(events, root, Busy())

    def try_submit(
        self, events: Sequence[e.AnyEvent], root: str = "", policies: Policies | None = None
    ) -> e.Decision | None:
        """The same, but return None rather than wait for the lock. For event loops."""
        return self._submit(events, root, 0, policies)

    def record(self, *events: e.AnyEvent) -> None:
        """For commands, where a fault is an error. With no events it records a changed policy."""
        if fault := self.submit(events).fault:
            raise BurnError(f"nothing was recorded: {fault}")

    def user_policy(self) -> tuple[Policy, str]:
        """The user's policy in force, and a warning if that is not what the file says."""
        try:
            policy = self.policy_file.load()
        except PolicyError as error:
            if self._last_valid is None or self._last_valid[0] != str(error):
                last = Policy()
                with suppress(BurnError, OSError):
                    last = self.read(lambda state: stored_policy(state, (state.get(Machine) or Machine()).policy))
                self._last_valid = str(error), last
            return self._last_valid[1], f"{error} (the last valid policy stays in force)"
        self._last_valid = None
        return policy, ""

    def policy(self, root: str = "") -> Policy:
        """The policy in force in a project."""
        return self.policies(root)[1]

    def team(self, root: str, user: Policy | None = None) -> Team:
        """The team policy of a checkout. A linked worktree that has none follows the main checkout."""
        user = user or self.user_policy()[0]
        project = project_root(root) if root and os.path.isfile(f"{root}/.git") else root
        team = team_policy(self.home, root, user, project)
        return team if team.file or project == root else team_policy(self.home, project, user)

    def digest(self, data: bytes) -> str:
        """A keyed hash, to compare content without storing it."""
        try:
            return keys.keyed_hash(keys.secret(self.home), data)
        except (OSError, BurnError):
            return keys.keyed_hash(_spare_key(), data)

    @property
    def store_id(self) -> str:
        return self.journal.store_id()

    def read[T](self, ask: Callable[[State], T]) -> T:
        """Answer a question from a private copy of the state. It takes no lock, and changes to it are not kept."""
        index = index_path(self.home)
        for path in (index, index):
            try:
                return self._read(ask, path)
            except Moved:
                pass
            except BAD_INDEX:
                break
        return self._read(ask, None)

    def _read[T](self, ask: Callable[[State], T], index: Path | None) -> T:
        with closing(View(self.journal, index, writable=False)) as view:
            with self.journal.steady():
                view.catch_up()
            return ask(view.state)

    @contextmanager
    def exclusive(self, patience: float = PATIENCE) -> Iterator[View]:
        """Hold the lock, with the state caught up."""
        left = patience if self._mutex.acquire(blocking=False) else self._wait_for_threads(patience)
        try:
            with locked(self._lock_path, left):
                try:
                    self._view.catch_up()
                    yield self._view
                except BAD_INDEX:
                    self._view.discard_index()
                    raise
                except BaseException:
                    self._view.close()  # It may hold changes that were never written.
                    raise
        finally:
            self._mutex.release()

    def _wait_for_threads(self, patience: float) -> float:
        """Take the mutex, for as long as its holder shows progress. Return the patience that is left."""
        began = time.monotonic()
        while True:
            start, progress = time.monotonic(), last_progress(self._lock_path)
            taken = self._mutex.acquire(timeout=patience)
            moved = patience > 0 and progress != last_progress(self._lock_path)
            if taken:
                return patience if moved else patience - (time.monotonic() - start)
            if not moved or time.monotonic() + patience - began >= LONGEST_WAIT:
                raise Busy

    def policies(self, root: str) -> Policies:
        """The user's policy, the project's, and a warning."""
        user, warning = self.user_policy()
        team = self.team(root, user)
        return user, team.policy, warning or team.warning

    def _submit(
        self, events: Sequence[e.AnyEvent], root: str, patience: float, policies: Policies | None = None
    ) -> e.Decision | None:
        try:
            events = [fit(event) for event in events]
            user, policy, warning = policies or self.policies(root)
            if any(isinstance(event, e.Spawn) for event in events):
                with suppress(BurnError, OSError):
                    keys.signing_key(self.home)  # Its import is slow, so it happens before the lock.
            try:
                decision, batch = self._decide(events, user, policy, patience)
            except BAD_INDEX:
                decision, batch = self._decide(events, user, policy, patience)
        except Busy:
            return None
        except Exception as error:
            return self._unrecorded(events, root, error)
        if user.on_stop:
            for record in batch.records:
                if record.decision and record.decision.blocked and record.decision.news:
                    from burnguard.gateway.on_stop import notify

                    notify(user.on_stop, record)
        return self._warn_once(decision, events, warning) if warning else decision

    def _decide(
        self, events: Sequence[e.AnyEvent], user: Policy, policy: Policy, patience: float
    ) -> tuple[e.Decision, Batch]:
        with self.exclusive(patience) as view:
            batch = Batch(view.state, policy, self.clock(), self._sign)
            batch.note_policy(user, user=True)
            batch.note_policy(policy, user=False)
            owed = list(self._owed)
            batch.run([*owed, *self._owners.lost_calls(batch)])
            decision = batch.run(self._owners.claim(event) if isinstance(event, e.Call) else event for event in events)
            segment = view.position.segment
            if batch.records:
                view.append(batch.records, sync=batch.needs_sync)
            for _ in owed:
                self._owed.popleft()
            rolled = segment != view.position.segment
        if rolled:
            self._tidy_elsewhere()
        return decision, batch

    def _tidy_elsewhere(self) -> None:
        """Whoever closes a segment sees to the old ones, in a process that holds up no caller and outlives a hook."""
        is_python = os.path.basename(sys.executable or "").lower().startswith("python")  # Not so if it is embedded.
        with suppress(BurnError, OSError):
            if self.clock is wall_clock and is_python and self.journal.has_closed_before(self.clock() - KEEP_MS):
                from burnguard.gateway.detached import start

                start([sys.executable, "-P", "-m", "burnguard.gateway.upkeep", str(self.home)])

    def _unrecorded(self, asked: Sequence[e.AnyEvent], root: str, error: Exception) -> e.Decision:
        """Decide without the lock or a record. A denial never turns into a pass."""
        now, policy, events = self.clock(), Policy(), []
        for event in asked:
            with suppress(ValueError, TypeError):
                events.append(fit(event))
        decision = conclude(ruling for event in asked for ruling in rulings_of(event))
        with suppress(Exception):
            policy = self.policy(root)
            decision = self.read(lambda state: Batch(state, policy, now, None).run([*self._owed, *events]))
        for event in events:
            repeated = isinstance(event, e.Joined) and event in tuple(self._owed)
            repeated |= isinstance(event, e.Usage) and event.source == "transcript"  # The next hook reads it again.
            if isinstance(event, _OWED) and not repeated and len(self._owed) < _MOST_OWED:
                self._owed.append(replace(event, at=event.at or now) if isinstance(event, e.Usage) else event)
        gates = [event for event in asked if isinstance(event, _GATES)]
        contended = isinstance(error, (Busy, *BAD_INDEX))  # An index that fails twice in a row is being fought over.
        racing = contended and policy.mode == "enforce" and any(isinstance(g, e.Spawn) for g in gates)
        fault = str(error) if isinstance(error, BurnError | OSError | ValueError) else repr(error)
        if not decision.blocked and (racing or (gates and policy.failure_mode == "closed")):
            return e.Decision("STOP", blocked=True, fault=fault)
        return replace(decision, id="", fault=fault)

    def _warn_once(self, decision: e.Decision, events: Sequence[e.AnyEvent], warning: str) -> e.Decision:
        session = next((event.session for event in events if isinstance(event, _GATES)), None)
        if session is None or (session, warning) in self._warned:
            return decision
        if len(self._warned) > 1000:
            self._warned.clear()
        self._warned.add((session, warning))
        return replace(decision, warning=warning)

    def _sign(self, session: str, previous: bytes, facts: dict[str, Any]) -> bytes:
        try:
            return receipts.sign(keys.signing_key(self.home), session, previous, facts)
        except (BurnError, OSError):
            return b""  # A damaged key must not switch the limits off. `status` and `doctor` report it.


@cache
def shared(home: Path) -> Gateway:
    """This process's gateway for a state directory."""
    return Gateway(home)


@cache
def _spare_key() -> bytes:
    return os.urandom(32)


@atexit.register
def _pay_debts() -> None:
    for gateway in list(_gateways):
        if gateway._owed and gateway.home.is_dir():
            gateway.submit([])


# A child must not inherit a decision half made, nor keep its parent's calls alive.
_gateways: weakref.WeakSet[Gateway] = weakref.WeakSet()
_forking = threading.local()  # Two threads may fork at once.


def _before_fork() -> None:
    _forking.held = sorted(_gateways, key=id)
    for gateway in _forking.held:
        gateway._mutex.acquire()


def _in_parent() -> None:
    while _forking.held:
        _forking.held.pop()._mutex.release()


def _in_child() -> None:
    while _forking.held:
        gateway = _forking.held.pop()
        gateway._mutex = threading.RLock()
        gateway._view.close()
        gateway._owed.clear()
        gateway._owners.leave()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_in_parent, after_in_child=_in_child)
