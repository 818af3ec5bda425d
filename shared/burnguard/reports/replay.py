"""Run the journal through the breaker again: to check its verdicts, or to try another policy."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from msgspec.structs import replace

from burnguard import events as e
from burnguard.breaker import fold
from burnguard.breaker.context import SessionContext
from burnguard.breaker.judge import judge, may_get_a_verdict
from burnguard.breaker.pieces import Machine, Session, StoredPolicy
from burnguard.breaker.state import State
from burnguard.breaker.team_totals import Membership
from burnguard.breaker.unknown_prices import assumed_nanos
from burnguard.gateway.batch import Batch
from burnguard.gateway.status import timestamp
from burnguard.gateway.view import View
from burnguard.policy import Policy
from burnguard.policy.stored import unpack_as_it_applied
from burnguard.report_base import Report
from burnguard.reports.timelines import Figures, Timeline, TimelineMaker
from burnguard.store.journal import Journal, Position
from burnguard.usage import forks
from burnguard.usage.transcripts import Progress
from burnguard.usage.workers import cores

_RECORDS_IN_MEMORY = 150_000  # Their state takes about 100 MB. Saving it more often would add half to the time.
_SHARED_FROM_BYTES = 2 << 20  # A second process gains nothing on a shorter journal.
# Both processes fold every record up to the last that they judge. With this share, they finish at about the same time.
_SHARE_OF_THE_COPY = 0.77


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


class _SpendingIsRead(Exception):
    """A budget for a period, or a team's, has turned up in a replay that has not kept the machine's spending."""


@contextmanager
def _scratch_view(journal: Journal, folder: str, progress: Progress | None) -> Iterator[View]:
    """A view with an index of its own, so that the usual cache cannot affect the result and memory is bounded."""
    index = Path(mkdtemp(dir=folder), "index")
    with closing(View(journal, index, writable=True)) as view, journal.unpruned():
        view.rebuild_step = _RECORDS_IN_MEMORY
        if progress:
            report = journal.reporting_to(progress)
            view.on_progress = lambda: report(view.position)
        yield view


def replay(journal: Journal, progress: Progress | None = None) -> Replay:
    with TemporaryDirectory(prefix="burn-") as folder, journal.unpruned():
        try:
            return _replay_in_parts(partial(_replay, journal, folder, False), _where_to_split(journal), progress)
        except _SpendingIsRead:
            return _replay_in_parts(partial(_replay, journal, folder, True), _where_to_split(journal), progress)


def _where_to_split(journal: Journal) -> Position | None:
    """None if one process is to do it all."""
    sizes = journal.segment_sizes()
    if sum(sizes.values()) < _SHARED_FROM_BYTES or cores() < 2 or not forks.can_fork():
        return None
    left = round(sum(sizes.values()) * _SHARE_OF_THE_COPY)
    for number, size in sizes.items():
        if left <= size:
            return Position(number, left)
        left -= size
    return None


def _replay_in_parts(run: Callable[..., Replay], split: Position | None, progress: Progress | None) -> Replay:
    """A copy of this process judges the records before `split`, which this one then only has to fold."""
    if split is None:
        return run(progress)
    with forks.forked(lambda: [run(None, judge_to=split).differences]) as from_copy:
        result = run(progress, judge_from=split)
        earlier = next(from_copy, None)
    result.differences[:0] = run(progress, judge_to=split).differences if earlier is None else earlier
    return result


def _replay(
    journal: Journal,
    folder: str,
    keeps_spending: bool,
    progress: Progress | None,
    judge_from: Position | None = None,
    judge_to: Position | None = None,
) -> Replay:
    result = Replay()
    with _scratch_view(journal, folder, progress) as view:
        for records in view.tail():
            if judge_to and view.position >= judge_to:
                break
            state = view.state
            state.keeps_spending = keeps_spending
            if judge_from and view.position < judge_from:
                for record in records:
                    fold.apply_to_figures(state, fold.advance(state, record.event, record.at), record)
            else:
                result.differences += _judge_and_fold(state, records)
            decided = [record for record in records if record.decision]
            if not keeps_spending and (state.get(Membership) or any(record.midnight for record in decided)):
                raise _SpendingIsRead
            result.records += len(records)
            result.decisions += len(decided)
        result.damage = (view.state.get(Machine) or Machine()).damage
    return result


def _judge_and_fold(state: State, records: list[e.Record]) -> Iterator[Difference]:
    policies: dict[str, Policy] = {}
    for record in records:
        event, decision = record.event, None
        session = fold.advance(state, event, record.at)
        if session and may_get_a_verdict(event):
            policy = policies.get(record.policy) or _look_up_policy(state, record.policy, policies)
            decision = judge(SessionContext(state, event.session, session, policy, record.at, record.starts), event)
        if decision != record.decision and not _is_same(decision, record.decision):
            yield Difference(timestamp(record.at), event.session, type(event).__name__, record.decision, decision)
        fold.apply_to_figures(state, session, record)


def _look_up_policy(state: State, digest: str, known: dict[str, Policy]) -> Policy:
    """The defaults stand in for a policy that was lost to damage, until it is recorded again."""
    stored = state.get(StoredPolicy, "", digest)
    return known.setdefault(digest, unpack_as_it_applied(stored.policy)) if stored else Policy()


def _is_same(one: e.Decision | None, other: e.Decision | None) -> bool:
    """A refusal's id and the order of equally severe findings are no part of a verdict. Releases differ in both."""
    if one is None or other is None:
        return False
    has_same_findings = Counter(one.findings) == Counter(other.findings)
    return has_same_findings and replace(one, findings=(), id="") == replace(other, findings=(), id="")


def trial(journal: Journal, policy: Policy, progress: Progress | None = None) -> list[Timeline]:
    """Where a policy would warn and stop. Nothing is refused, so it also shows what was spent after a STOP."""
    policy, makers = replace(policy, mode="shadow"), dict[str, TimelineMaker]()
    with TemporaryDirectory(prefix="burn-") as folder, _scratch_view(journal, folder, progress) as view:
        for record in chain.from_iterable(view.tail()):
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
