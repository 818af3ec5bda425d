"""Run the journal through the breaker again: to check its verdicts, or to try another policy."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from burnguard import cards
from burnguard import events as e
from burnguard.breaker import fold
from burnguard.breaker.context import SessionContext
from burnguard.breaker.judge import judge
from burnguard.breaker.limits import LIMITS
from burnguard.breaker.pieces import Machine, Session
from burnguard.breaker.state import State
from burnguard.breaker.unknown_prices import assumed_nanos
from burnguard.gateway.batch import Batch, stored_policy
from burnguard.gateway.status import timestamp
from burnguard.gateway.view import View
from burnguard.policy import Policy
from burnguard.policy.stored import unpack_as_it_applied
from burnguard.report_base import Report
from burnguard.store.journal import Journal

SLOTS = 24  # The parts into which a session's timeline is divided.


class Difference(Report):
    at: str
    session: str
    event: str
    recorded: e.Decision | None
    replayed: e.Decision | None


class Replay(Report):
    records: int = 0
    decisions: int = 0
    differences: list[Difference] = []
    damage: list[str] = []


class FirstVerdict(Report):
    """The first time that a session reached a verdict, and its figures then."""

    at: str
    decision: int  # Which of the session's decisions it was, from 1.
    limit: str
    message: str
    spawns: int
    tokens: int
    usd: float
    assumed_usd: float


class Timeline(Report):
    id: str
    project: str = ""
    hosts: list[str] = []
    decisions: int = 0
    spawns: int = 0
    tokens: int = 0
    usd: float = 0
    assumed_usd: float = 0
    warn: FirstVerdict | None = None
    stop: FirstVerdict | None = None
    activity: list[int] = []  # Tokens in equal slots of its active time, or spawns if it has no tokens.
    stop_slot: int | None = None


@contextmanager
def _scratch_view(journal: Journal) -> Iterator[View]:
    """A view with an index of its own, so that the usual cache cannot affect the result and memory stays small."""
    with (
        TemporaryDirectory(prefix="burn-") as folder,
        closing(View(journal, Path(folder, "index"), writable=True)) as view,
        journal.unpruned(),
    ):
        yield view


def replay(journal: Journal) -> Replay:
    result = Replay()
    with _scratch_view(journal) as view:
        for record in view.tail():
            state, event = view.state, record.event
            session = fold.advance(state, event, record.at)
            policy = stored_policy(state, record.policy, unpack_as_it_applied)
            decision = None
            if session:
                decision = judge(SessionContext(state, event.session, session, policy, record.at, record.starts), event)
            if not _is_same(decision, record.decision):
                where = timestamp(record.at), event.session, type(event).__name__
                result.differences.append(Difference(*where, record.decision, decision))
            fold.apply(state, record)
            result.records += 1
            result.decisions += record.decision is not None
        result.damage = (view.state.get(Machine) or Machine()).damage
    return result


def _is_same(one: e.Decision | None, other: e.Decision | None) -> bool:
    """A refusal's id and the order of equally severe findings are no part of a verdict. Releases differ in both."""
    if one is None or other is None or one == other:
        return one == other
    has_same_findings = Counter(one.findings) == Counter(other.findings)
    return has_same_findings and replace(one, findings=(), id="") == replace(other, findings=(), id="")


class Trial:
    """Where a policy would warn and stop. Nothing is refused, so it also shows what was spent after a STOP."""

    def __init__(self, policy: Policy) -> None:
        self._policy = replace(policy, mode="shadow")
        self._timelines: dict[str, Timeline] = {}
        self._points: dict[str, dict[int, tuple[int, int]]] = {}  # Tokens and spawns so far, by active time.
        self._stopped_at: dict[str, int] = {}
        self.peaks: dict[str, dict[str, int]] = {}  # By limit and session, the highest figure that got a verdict.

    def feed(self, state: State, at: int, events: Iterable[e.AnyEvent]) -> None:
        for event in events:
            batch = Batch(state, self._policy, at, None)
            batch.run([event])
            for record in batch.records:
                if record.event.session:
                    self._note(record, state.edit(Session, record.event.session))

    def timelines(self) -> list[Timeline]:
        for id, timeline in self._timelines.items():
            points = self._points[id]
            first, span = min(points), max(points) - min(points) + 1
            timeline.activity, before = [0] * SLOTS, 0
            for at, (tokens, spawns) in points.items():
                total = tokens if timeline.tokens else spawns
                timeline.activity[(at - first) * SLOTS // span] += total - before
                before = total
            if id in self._stopped_at:
                timeline.stop_slot = (self._stopped_at[id] - first) * SLOTS // span
        return list(self._timelines.values())

    def _note(self, record: e.Record, session: Session) -> None:
        id = record.event.session
        timeline = self._timelines.get(id) or self._timelines.setdefault(id, Timeline(id))
        if isinstance(record.event, e.Joined):
            timeline.hosts = sorted(session.hosts)
        before = timeline.spawns, timeline.tokens, timeline.usd, timeline.assumed_usd
        timeline.project, timeline.spawns = session.project, session.spawns
        timeline.tokens, assumed = session.tokens + session.estimated, assumed_nanos(session)
        timeline.usd, timeline.assumed_usd = (session.nanos - assumed) / e.NANOS_PER_USD, assumed / e.NANOS_PER_USD
        self._points.setdefault(id, {})[session.clock] = timeline.tokens, timeline.spawns
        if record.decision is None:
            return
        timeline.decisions += 1
        for finding in record.decision.findings:
            peaks = self.peaks.setdefault(finding.limit, {})
            peaks[id] = max(finding.value, peaks.get(id, 0))
            if finding.limit in LIMITS and (timeline.stop if finding.verdict == "STOP" else timeline.warn) is None:
                first = FirstVerdict(
                    timestamp(record.at), timeline.decisions, finding.limit, cards.describe(finding), *before
                )
                if finding.verdict == "STOP":
                    timeline.stop, self._stopped_at[id] = first, session.clock
                elif timeline.stop is None:
                    timeline.warn = first


def trial(journal: Journal, policy: Policy) -> list[Timeline]:
    run = Trial(policy)
    with _scratch_view(journal) as view:
        for record in view.tail():
            run.feed(view.state, record.at, _as_if_admitted(record))
    return run.timelines()


def _as_if_admitted(record: e.Record) -> list[e.AnyEvent]:
    """What was refused never ran, so the journal lacks the events that would have followed it."""
    event = record.event
    if record.decision and record.decision.blocked:
        if isinstance(event, e.Spawn):
            return [replace(event, expires=False)]
        if isinstance(event, e.Call):
            return [event, e.CallEnd(session=event.session, id=event.id, source=event.source, outcome="released")]
    return [event]
