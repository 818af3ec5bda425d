"""The load on a local model server, over all sessions: its calls in flight, and their recent time added up."""

from collections.abc import Iterable

from burnguard import events as e
from burnguard.breaker import charges
from burnguard.breaker.context import SessionContext
from burnguard.breaker.limits import shared
from burnguard.breaker.limits.schema import (
    IN_MILLISECONDS,
    IN_NUMBER,
    Gauge,
    Limit,
)
from burnguard.breaker.pieces import (
    Machine,
    Session,
    Upstream,
)
from burnguard.breaker.state import State
from burnguard.policy import Policy
from burnguard.policy.merging import LONGER_WINS, LOWER_WINS

_SECTION = "thresholds.localCompute"


def can_refuse(policy: Policy) -> bool:
    levels = policy.thresholds.local_compute
    return bool(levels.stop_concurrent or levels.stop_occupied_ms)


def _concurrent(context: SessionContext, upstream: str) -> Iterable[Gauge]:
    if not upstream:
        return ()
    levels = context.policy.thresholds.local_compute
    in_flight = len((context.state.get(Upstream, "", upstream) or Upstream()).flights)
    return (Gauge(CONCURRENT.name, in_flight, levels.warn_concurrent, levels.stop_concurrent, 1, subject=upstream),)


def _occupied(context: SessionContext, upstream: str) -> Iterable[Gauge]:
    state, now, levels = context.state, context.now, context.policy.thresholds.local_compute
    if not upstream or not (levels.warn_occupied_ms or levels.stop_occupied_ms):
        return ()
    after = max(now - round(levels.window_minutes * e.MINUTE), context.machine.floors.get(OCCUPIED.name, 0))
    busy = charges.occupied(state, upstream, after, now)
    busy -= charges.occupied(state, upstream, now, now)  # What was recorded before the clock was set back.
    return (Gauge(OCCUPIED.name, busy, levels.warn_occupied_ms, levels.stop_occupied_ms, subject=upstream),)


def _reset_occupied(state: State, id: str, session: Session, now: int) -> None:
    state.edit(Machine).floors[OCCUPIED.name] = now


CONCURRENT: Limit = Limit(
    name="concurrent",
    title="local compute",
    unit=IN_NUMBER,
    after_figure="calls in flight",
    gauges=lambda context, attempt: _concurrent(context, shared.local_server(context, attempt)),
    stops="request",
    may_fire=shared.local_server,
    judges=(e.Call,),
    worth_retrying=True,
    shared_by=lambda context, flight: (flight.upstream,),
    standing=lambda context, last: _concurrent(context, last.subject if last else ""),
    resume_option="--for 30m",
    common_to=shared.every_session,
    cause=shared.cause_on_machine,
    section=_SECTION,
    keys={"warnConcurrent": LOWER_WINS, "stopConcurrent": LOWER_WINS},
    warns_again=False,
)
OCCUPIED: Limit = Limit(
    name="occupied",
    title="local compute",
    unit=IN_MILLISECONDS,
    after_figure="of recent request time",
    gauges=lambda context, attempt: _occupied(context, shared.local_server(context, attempt)),
    stops="request",
    may_fire=shared.local_server,
    judges=(e.Call,),
    standing=lambda context, last: _occupied(context, last.subject if last else ""),
    reset=_reset_occupied,
    cause=shared.cause_on_machine,
    resume_option="--reset",
    section=_SECTION,
    keys={"warnOccupiedMs": LOWER_WINS, "stopOccupiedMs": LOWER_WINS, "windowMinutes": LONGER_WINS},
)
