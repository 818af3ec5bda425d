"""The only place that decides: lock, catch up, evaluate, append, unlock."""

import atexit
import os
import sys
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import cache, partial
from pathlib import Path

from msgspec.structs import replace

from burnguard import events as e
from burnguard import fault_rule
from burnguard.breaker.judge import conclude, rulings_of
from burnguard.breaker.limits import unreadable_policy
from burnguard.breaker.state import State
from burnguard.errors import BurnError
from burnguard.gateway import forks, signing
from burnguard.gateway.batch import Batch, recorded_user_policy
from burnguard.gateway.intake import make_storable
from burnguard.gateway.locking import LockedView
from burnguard.gateway.owners import Owners
from burnguard.gateway.policies import Policies as Policies
from burnguard.gateway.policies import PolicyCache
from burnguard.gateway.retries import RetryQueue
from burnguard.gateway.view import BAD_INDEX, View, read_copy
from burnguard.policy import Policy
from burnguard.store import error_log
from burnguard.store.home import state_dir
from burnguard.store.index import index_path
from burnguard.store.journal import Journal
from burnguard.store.lock import PATIENCE, Busy
from burnguard.store.team import Team

KEEP_MS = 7 * e.DAY  # Older records are pruned.
_REQUESTS = (e.Spawn, e.Call, e.Tool, e.Prompt)  # The events that ask for permission.
_with_retries: "weakref.WeakSet[Gateway]" = weakref.WeakSet()  # These try again when the process exits.


def wall_clock() -> int:
    return time.time_ns() // 1_000_000


class Gateway:
    """One for each state directory is enough for a process: see `shared`. Threads may share it."""

    def __init__(self, home: str | os.PathLike[str] | None = None, clock: Callable[[], int] = wall_clock) -> None:
        self.home = state_dir(home)
        self.clock = clock
        self.journal = Journal(self.home)
        last_recorded = partial(read_copy, self.journal, index_path(self.home), recorded_user_policy)
        self._policies = PolicyCache(self.home, last_recorded)
        self.policy_file = self._policies.file
        self._view = LockedView(self.home, self.journal, clock)
        self._owners = Owners(self.home)
        self._retries = RetryQueue()
        self._sign = partial(signing.sign, self.home)
        forks.register(self)

    def submit(
        self, events: Sequence[e.AnyEvent], root: str = "", patience: float = PATIENCE, policies: Policies | None = None
    ) -> e.Decision:
        """Record the events in one step, and return the most severe decision. It never raises: see `Decision.fault`.

        `root` is the project whose team policy applies. A caller that has just read its `policies` can pass them.
        """
        return self._submit(events, root, patience, policies) or self._decide_unrecorded(events, root, Busy())

    def try_submit(
        self, events: Sequence[e.AnyEvent], root: str = "", policies: Policies | None = None, wait_ms: int | None = None
    ) -> e.Decision | None:
        """Like `submit`, but return None rather than wait for the lock. For event loops.

        `wait_ms` is how much longer a model request can wait for the calls in flight: see `Decision.waiting_in`.
        """
        return self._submit(events, root, 0, policies, wait_ms)

    def retry_later(self, events: Sequence[e.AnyEvent]) -> None:
        """Queue what has already happened, such as usage. It is recorded ahead of the next submission."""
        self._retries.add(_valid(events), self.clock())
        if self._retries:
            _with_retries.add(self)

    def record(self, *events: e.AnyEvent) -> None:
        """For commands, where a fault is an error. With no events it records a changed policy."""
        if fault := self.submit(events).fault:
            raise BurnError(f"nothing was recorded: {fault}")

    def user_policy(self) -> tuple[Policy, str]:
        """The user's policy in force, and a warning if that is not what the file says."""
        return self._policies.user()

    def policy(self, root: str = "") -> Policy:
        """The policy in force in a project."""
        return self.policies(root).project

    def policies(self, root: str) -> Policies:
        return self._policies.in_force(root)

    def team(self, root: str, user: Policy | None = None) -> Team:
        """The team policy of a checkout. A linked worktree that has none follows the main checkout."""
        return self._policies.team(root, user or self.user_policy()[0])

    def digest(self, data: bytes) -> str:
        """A keyed hash, to compare content without storing it."""
        return signing.digest(self.home, data)

    @property
    def store_id(self) -> str:
        return self.journal.store_id()

    def read[T](self, ask: Callable[[State], T]) -> T:
        """Answer a question from a private copy of the state. It takes no lock, and changes to it are not kept."""
        return read_copy(self.journal, index_path(self.home), ask)

    def exclusive(self, patience: float = PATIENCE) -> AbstractContextManager[View]:
        """Hold the lock, with the state caught up."""
        return self._view.hold(patience)

    def before_fork(self) -> None:
        self._view.mutex.acquire()

    def after_fork_in_parent(self) -> None:
        self._view.mutex.release()

    def after_fork_in_child(self) -> None:
        self._view.reset_in_child()
        self._retries.clear()
        self._owners.leave()

    def _submit(
        self,
        events: Sequence[e.AnyEvent],
        root: str,
        patience: float,
        policies: Policies | None,
        wait_ms: int | None = None,
    ) -> e.Decision | None:
        try:
            events = [make_storable(event) for event in events]
            user, policy, warning = policies or self.policies(root)
            if any(isinstance(event, e.Spawn) for event in events):
                signing.load_key(self.home)
            try:
                decision, batch = self._decide(events, user, policy, patience, wait_ms)
            except BAD_INDEX:  # The damaged index has been deleted, so this try rebuilds it.
                decision, batch = self._decide(events, user, policy, patience, wait_ms)
        except Busy:
            return None
        except Exception as error:
            error_log.record(self.home, error, "the gateway")
            return self._decide_unrecorded(events, root, error)

        self._policies.note_in_force(user)
        if user.on_stop:
            for record in batch.records:
                if record.decision and record.decision.blocked and record.decision.news:
                    from burnguard.gateway.on_stop import notify

                    notify(user.on_stop, record)
        return self._with_warning(decision, events, warning) if warning and not decision.waiting_in else decision

    def _with_warning(self, decision: e.Decision, events: Sequence[e.AnyEvent], warning: str) -> e.Decision:
        """Every prompt says that the policy is invalid. Work that is already running is told once."""
        request = next((event for event in reversed(events) if isinstance(event, _REQUESTS)), None)
        if request is None:
            return decision
        is_first = self._policies.is_first_warning(request.session, warning)
        if explained := unreadable_policy.with_cause(decision, warning):
            return explained
        return replace(decision, warning=warning) if is_first or isinstance(request, e.Prompt) else decision

    def _decide(
        self, events: Sequence[e.AnyEvent], user: Policy, policy: Policy, patience: float, wait_ms: int | None
    ) -> tuple[e.Decision, Batch]:
        with self._view.hold(patience) as view:
            batch = Batch(view.state, policy, self.clock(), self._sign)
            batch.note_policy(user, user=True)
            batch.note_policy(policy, user=False)
            queued = self._retries.peek()
            batch.run([*queued.values(), *self._owners.lost_calls(batch)])
            claimed = (self._owners.claim(event) if isinstance(event, e.Call) else event for event in events)
            decision = batch.run(claimed, wait_ms)
            segment = view.position.segment
            if batch.records:
                view.append(batch.records, sync=batch.needs_sync)
            if queued:
                self._retries.remove(queued)
            closed_a_segment = segment != view.position.segment
        if closed_a_segment:
            self._start_upkeep()
        return decision, batch

    def _start_upkeep(self) -> None:
        """Prune old segments in another process, which delays no caller and outlives a hook."""
        is_python = os.path.basename(sys.executable or "").lower().startswith("python")  # Not so if it is embedded.
        with suppress(BurnError, OSError):
            if self.clock is wall_clock and is_python and self.journal.has_closed_before(self.clock() - KEEP_MS):
                from burnguard.gateway.detached import start

                start([sys.executable, "-P", "-m", "burnguard.gateway.upkeep", str(self.home)])

    def _decide_unrecorded(self, asked: Sequence[e.AnyEvent], root: str, error: Exception) -> e.Decision:
        """Decide without the lock or a record. A denial never turns into a pass."""
        now, policy, events = self.clock(), Policy(), _valid(asked)
        decision = conclude(ruling for event in asked for ruling in rulings_of(event))
        with error_log.contained(self.home, "the gateway"):
            policy = self.policy(root)
            queued = self._retries.peek().values()
            decision = self.read(lambda state: Batch(state, policy, now, None).run([*queued, *events]))
        self.retry_later(events)
        requests = [event for event in asked if isinstance(event, _REQUESTS)]
        contended = isinstance(error, (Busy, *BAD_INDEX))  # An index that fails twice in a row is being fought over.
        racing = contended and policy.mode == "enforce" and any(isinstance(event, e.Spawn) for event in requests)
        fault = str(error) if isinstance(error, BurnError | OSError | ValueError) else repr(error)
        unrecorded = replace(decision, id="", fault=fault)
        return fault_rule.apply(unrecorded, policy, refusable=bool(requests), always_refuse=racing)


@cache
def shared(home: Path) -> Gateway:
    """This process's gateway for a state directory."""
    return Gateway(home)


def _valid(events: Sequence[e.AnyEvent]) -> list[e.AnyEvent]:
    """The events as they would be recorded, without those that cannot be."""
    valid = []
    for event in events:
        with suppress(ValueError, TypeError):
            valid.append(make_storable(event))
    return valid


@atexit.register
def _flush_retries() -> None:
    for gateway in list(_with_retries):
        if gateway._retries and gateway.home.is_dir():
            gateway.submit([])
