"""Run the journal through the breaker again: to check its verdicts, or to try another policy."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec.structs import replace

from burnguard import events as e
from burnguard.breaker import fold
from burnguard.breaker.context import SessionContext
from burnguard.breaker.judge import judge
from burnguard.breaker.pieces import Machine, Session
from burnguard.breaker.unknown_prices import assumed_nanos
from burnguard.gateway.batch import Batch, stored_policy
from burnguard.gateway.status import timestamp
from burnguard.gateway.view import View
from burnguard.policy import Policy
from burnguard.policy.stored import unpack_as_it_applied
from burnguard.report_base import Report
from burnguard.reports.timelines import Figures, Timeline, TimelineMaker
from burnguard.store.journal import Journal
from burnguard.usage.transcripts import Progress

_RECORDS_IN_MEMORY = 150_000  # Their state takes about 100 MB. Saving it more often would add half to the time.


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


@contextmanager
def _scratch_view(journal: Journal, progress: Progress | None) -> Iterator[View]:
    """A view with an index of its own, so that the usual cache cannot affect the result and memory is bounded."""
    with (
        TemporaryDirectory(prefix="burn-") as folder,
        closing(View(journal, Path(folder, "index"), writable=True)) as view,
        journal.unpruned(),
    ):
        view.rebuild_step = _RECORDS_IN_MEMORY
        if progress:
            report = journal.reporting_to(progress)
            view.on_progress = lambda: report(view.position)
        yield view


def replay(journal: Journal, progress: Progress | None = None) -> Replay:
    result = Replay()
    with _scratch_view(journal, progress) as view:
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


def trial(journal: Journal, policy: Policy, progress: Progress | None = None) -> list[Timeline]:
    """Where a policy would warn and stop. Nothing is refused, so it also shows what was spent after a STOP."""
    policy, makers = replace(policy, mode="shadow"), dict[str, TimelineMaker]()
    with _scratch_view(journal, progress) as view:
        for record in view.tail():
            for event in _as_if_admitted(record):
                batch = Batch(view.state, policy, record.at, None)
                batch.run([event])
                for tried in batch.records:
                    if id := tried.event.session:
                        maker = makers.get(id) or makers.setdefault(id, TimelineMaker(Timeline(id)))
                        _note(maker, tried, view.state.edit(Session, id))
    return [maker.finish() for maker in makers.values()]


def _note(maker: TimelineMaker, record: e.Record, session: Session) -> None:
    if isinstance(record.event, e.Joined):
        maker.timeline.hosts, maker.timeline.project = sorted(session.hosts), session.project
    if record.decision:
        maker.note_decision(record.at, record.decision)
    tokens = session.tokens + session.estimated
    maker.note_figures(session.clock, Figures(session.spawns, tokens, session.nanos, assumed_nanos(session)))


def _as_if_admitted(record: e.Record) -> list[e.AnyEvent]:
    """What was refused never ran, so the journal lacks the events that would have followed it."""
    event = record.event
    if record.decision and record.decision.blocked:
        if isinstance(event, e.Spawn):
            return [replace(event, expires=False)]
        if isinstance(event, e.Call):
            return [event, e.CallEnd(session=event.session, id=event.id, source=event.source, outcome="released")]
    return [event]
