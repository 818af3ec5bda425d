"""A storm of new sessions on the machine. One that starts during a storm waits until the rate has fallen."""

from collections.abc import Iterable

from burnguard import events as e
from burnguard.breaker import series
from burnguard.breaker.context import Attempt, SessionContext, running_job
from burnguard.breaker.limits import shared
from burnguard.breaker.limits.schema import (
    EVENTS_IN_SCOPE,
    IN_NUMBER,
    CalibrationRule,
    Gauge,
    Limit,
)
from burnguard.breaker.pieces import (
    Machine,
    Session,
)
from burnguard.breaker.state import State

NAME = "sessions"
WINDOW_MS = 5 * e.MINUTE
_STARTS = "sessions"  # The stored name of the machine's series of admitted sessions.
_STARTS_IN_JOBS = "sessionsInJobs"  # Those under `burn run` count only toward the administrator's level.
_BEGINNINGS = frozenset((e.SessionStart, e.Prompt))


def _gauges(context: SessionContext, attempt: Attempt) -> Iterable[Gauge]:
    if context.job or not _seeks_admission(context.session, attempt.event):
        return ()
    state, now, levels = context.state, context.now, context.policy.thresholds.sessions
    count = series.since(state, "", _STARTS, now - WINDOW_MS, context.machine.floors.get(NAME))
    # What lies in the future was recorded before the clock was set back.
    count = max(0, count - series.since(state, "", _STARTS, now + e.MINUTE))
    if context.is_administrators:
        in_jobs = series.since(state, "", _STARTS_IN_JOBS, now - WINDOW_MS)
        count += in_jobs - series.since(state, "", _STARTS_IN_JOBS, now + e.MINUTE)
    return (Gauge(NAME, count, levels.warn, levels.stop, 1),)


def _seeks_admission(session: Session, event: e.Event | None) -> bool:
    """A session is new only at a start or a prompt. One that burn first meets at a tool call was already running."""
    if session.admission == "unseen":
        return type(event) in _BEGINNINGS
    return session.admission == "waiting"


def _admit(state: State, session: Session, record: e.Record, storm: e.Finding | None) -> None:
    """Count a new session when it starts, or when the storm that held it back has passed."""
    if storm and record.decision and record.decision.news:
        state.edit(Machine).storm_warned_at = record.at
    event = record.event
    if not _seeks_admission(session, event):
        return
    if session.admission == "waiting" and not isinstance(event, EVENTS_IN_SCOPE["work"]):
        return
    session.admission = "waiting" if storm and storm.refuses else "admitted"
    if session.admission == "admitted":
        series.add(state, "", _STARTS_IN_JOBS if running_job(state, session, record.at) else _STARTS, record.at, 1)


def _note_start(state: State, session: Session, event: e.SessionStart, now: int) -> None:
    if not event.fresh and session.admission == "unseen":  # A resumed session is not a new one.
        session.admission = "admitted"


def _is_news(context: SessionContext, event: e.Event, finding: e.Finding) -> bool | None:
    """A storm is warned of once on the machine, not once in each of its sessions."""
    if finding.refuses:
        return None
    warned_at = context.machine.storm_warned_at
    return warned_at is None or abs(context.now - warned_at) >= WINDOW_MS


LIMIT = Limit(
    name=NAME,
    title="session storm",
    unit=IN_NUMBER,
    after_figure="new sessions in 5 minutes",
    gauges=_gauges,
    stops="work",
    may_fire=lambda context, attempt: _seeks_admission(context.session, attempt.event),
    judges=(e.SessionStart, *EVENTS_IN_SCOPE["work"]),
    blind_spot=shared.needs_hooks,
    reset=shared.reset_machine_count(NAME, _STARTS),
    resume_option="--once",
    common_to=shared.every_session,
    cause=shared.cause_on_machine,
    section="thresholds.sessions",
    keys=shared.WARN_AND_STOP,
    calibration=CalibrationRule(lowest_stop=20, one_sample_a_day=True),
    is_news=_is_news,
    observers={e.SessionStart: _note_start},
    after_decision=_admit,
)
