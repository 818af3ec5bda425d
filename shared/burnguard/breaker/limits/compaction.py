"""One agent compacts its context again and again, and no person types in between."""

from collections.abc import Iterable

from burnguard import events as e
from burnguard.breaker.context import Attempt, SessionContext
from burnguard.breaker.limits import shared
from burnguard.breaker.limits.schema import (
    IN_NUMBER,
    CalibrationRule,
    Gauge,
    Limit,
)
from burnguard.breaker.pieces import (
    Compactions,
    Session,
)
from burnguard.breaker.state import State

NAME = "compaction"
# In wall time. On the active clock, the hours of a job that mostly sleeps would look like minutes.
WINDOW_MS = 30 * e.MINUTE
_MAX_REMEMBERED = 1000
_SAME_COMPACTION_MS = 5000


def is_new(state: State, event: e.Compaction, now: int) -> bool:
    """False for the second report of one compaction, by a host that is wired twice."""
    last = state.get(Compactions, event.session, event.agent)
    return last is None or last.last_via == event.via or abs(now - last.last_at) >= _SAME_COMPACTION_MS


def _gauges(context: SessionContext, attempt: Attempt) -> Iterable[Gauge]:
    if attempt.event is None:
        return ()
    levels = context.policy.thresholds.compaction
    recent = _recent_times(context.state, context.session, attempt.event, context.now)
    return (Gauge(NAME, len(recent), levels.warn, levels.stop),)


def _has_compacted(context: SessionContext, attempt: Attempt) -> object:
    return attempt.event and context.state.get(Compactions, context.id, attempt.event.agent)


def _recent_times(state: State, session: Session, event: e.Event, now: int) -> list[int]:
    found = state.get(Compactions, event.session, event.agent)
    if found is None or found.epoch != session.floors.get(NAME, 0):
        return []
    return [at for at in found.times if abs(now - at) < WINDOW_MS]


def _note(state: State, session: Session, event: e.Compaction, now: int) -> None:
    times = [*_recent_times(state, session, event, now)[-_MAX_REMEMBERED:], now]
    state.put(Compactions(session.floors.get(NAME, 0), times, event.via, now), event.session, event.agent)


def _standing(context: SessionContext, last: e.Finding | None) -> Iterable[Gauge]:
    if context.now - context.session.last_at >= WINDOW_MS:
        return ()
    return shared.as_last_stopped(last, context.policy.thresholds.compaction.stop)


LIMIT = Limit(
    name=NAME,
    title="compaction loop",
    unit=IN_NUMBER,
    after_figure="compactions in 30 minutes",
    gauges=_gauges,
    stops="tools",
    may_fire=_has_compacted,
    blind_spot=shared.needs_hooks,
    standing=_standing,
    reset=shared.start_new_epoch(NAME),
    reset_by_prompt=True,
    resume_option="--reset",
    section="thresholds.compaction",
    keys=shared.WARN_AND_STOP,
    calibration=CalibrationRule(lowest_stop=5),
    warns_again=False,
    announced_for_each=lambda event, finding: event.agent,
    observers={e.Compaction: _note},
    forgettable=(Compactions,),
)
