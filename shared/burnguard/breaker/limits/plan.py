"""The windows of the user's plan, as each host reports them: how full each one is, and how fast it is filling.

They belong to the account, not to a session.
"""

from collections.abc import Callable, Iterable

from burnguard import events as e
from burnguard.breaker.context import Attempt, SessionContext, is_hooked
from burnguard.breaker.limits import shared
from burnguard.breaker.limits.schema import (
    EVENTS_IN_SCOPE,
    IN_PERCENT,
    Gauge,
    Limit,
    ReadGauges,
)
from burnguard.breaker.pieces import (
    PlanWindow,
    PlanWindows,
    Session,
)
from burnguard.breaker.state import State
from burnguard.policy.merging import LOWER_WINS

RISE_POINTS = 20
RISE_MS = 10 * e.MINUTE
UNATTENDED_RISE_MS = 15 * e.MINUTE
SAME_RESET_MS = e.MINUTE  # Hosts work the reset time out anew for each response.
_STALE_MS = 5 * e.HOUR  # For a figure that came with no reset time.
_MAX_READINGS = 200
_SAMPLE_MS = 10_000


def is_new_reading(state: State, event: e.PlanUsage, now: int) -> bool:
    window = (state.get(PlanWindows, "", event.host) or PlanWindows()).windows.get(event.window)
    if window is None:
        return True
    at, percent = window.readings[-1]
    return _time(event, now) >= at + (e.MINUTE if event.percent == percent else 0)


def _time(event: e.PlanUsage, now: int) -> int:
    return now if event.at is None else min(event.at, now)


def _note(state: State, session: Session, event: e.PlanUsage, now: int) -> None:
    window = state.edit(PlanWindows, "", event.host).windows.setdefault(event.window, PlanWindow())
    at = _time(event, now)
    if abs((event.resets_at or 0) - (window.resets_at or 0)) > SAME_RESET_MS:
        window.readings, window.samples = [], []
    if not window.samples or abs(at - window.samples[-1][0]) >= _SAMPLE_MS:
        samples = (sample for sample in window.samples if 0 <= at - sample[0] <= UNATTENDED_RISE_MS)
        window.samples = [*samples, (at, event.percent)]
    recent = [reading for reading in window.readings[-_MAX_READINGS:] if reading[0] >= at - RISE_MS]
    window.readings, window.resets_at = [*recent, (at, event.percent)], event.resets_at


def _open_windows(context: SessionContext) -> list[tuple[str, PlanWindow]]:
    """The windows of the session's hosts that have not reset since their last reading."""
    return [
        (name, window)
        for host in context.session.hosts
        if (plan := context.state.get(PlanWindows, "", host))
        for name, window in plan.windows.items()
        if context.now < (window.resets_at or window.readings[-1][0] + _STALE_MS)
    ]


def _has_readings(context: SessionContext, attempt: Attempt) -> bool:
    for host in context.session.hosts:  # noqa: SIM110  Every request asks, and `any` takes twice as long.
        if context.state.get(PlanWindows, "", host):
            return True
    return False


def _gauges_for_windows(read: Callable[[SessionContext, str, PlanWindow], Gauge]) -> ReadGauges:
    def gauges(context: SessionContext, attempt: Attempt) -> Iterable[Gauge]:
        if not (windows := _open_windows(context)):
            return ()
        found = [read(context, name, window) for name, window in windows]
        if isinstance(attempt.event, e.Call):  # A model request only warns, and only if no hook is there to do so.
            return () if is_hooked(context.session) else [gauge.warning_only() for gauge in found]
        return found

    return gauges


def _percent(context: SessionContext, name: str, window: PlanWindow) -> Gauge:
    levels = context.policy.thresholds.plan
    warn, stop = IN_PERCENT.whole(levels.warn_percent), IN_PERCENT.whole(levels.stop_percent)
    return Gauge(PERCENT.name, round(window.readings[-1][1] * IN_PERCENT.scale), warn, stop, subject=name)


def _rise(context: SessionContext, name: str, window: PlanWindow) -> Gauge:
    warn = IN_PERCENT.whole(context.policy.thresholds.plan.warn_percent and RISE_POINTS)  # Off with the other warning.
    return Gauge(RISE.name, _risen_since(window.readings, context.now - RISE_MS), warn, None, subject=name)


def _unattended_rise(context: SessionContext, attempt: Attempt) -> Iterable[Gauge]:
    session, stop = context.session, IN_PERCENT.whole(context.policy.thresholds.plan.stop_rise_points)
    # Without hooks, a person may be typing where burn cannot see it. A job with its own dollars is meant to run alone.
    if stop is None or not (windows := _open_windows(context)) or not is_hooked(session) or context.allowance.nanos:
        return ()
    name = UNATTENDED_RISE.name
    start = max(context.now - UNATTENDED_RISE_MS, session.attended_at, session.floors.get(name, 0))
    rise, fastest = max((_risen_since([*each.samples, *each.readings], start), key) for key, each in windows)
    return (Gauge(name, rise, None, stop, subject=fastest),)


def _risen_since(readings: list[tuple[int, float]], start: int) -> int:
    percent = readings[-1][1]
    lowest = min((earlier for at, earlier in readings if at >= start), default=percent)
    return round((percent - lowest) * IN_PERCENT.scale)


def _count_from_now(state: State, id: str, session: Session, now: int) -> None:
    session.floors[UNATTENDED_RISE.name] = now


def _window_name(event: e.Event, finding: e.Finding) -> str:
    return finding.subject


def _blind_spot(context: SessionContext, coverage: e.Coverage) -> str:
    return "" if _open_windows(context) else "no plan usage has been reported"


PERCENT: Limit = Limit(
    name="plan",
    title="plan window",
    unit=IN_PERCENT,
    after_figure="of the plan used",
    gauges=_gauges_for_windows(_percent),
    stops="tools",
    may_fire=_has_readings,
    judges=(*EVENTS_IN_SCOPE["tools"], e.Call),
    blind_spot=_blind_spot,
    resume_option="--for 30m",
    common_to=shared.same_host,
    cause=shared.cause_on_host,
    section="thresholds.plan",
    keys={"warnPercent": LOWER_WINS, "stopPercent": LOWER_WINS},
    announced_for_each=_window_name,
    observers={e.PlanUsage: _note},
)
RISE: Limit = Limit(
    name="planRise",
    title="plan window",
    unit=IN_PERCENT,
    after_figure="of the plan used in 10 minutes",
    gauges=_gauges_for_windows(_rise),
    stops="tools",
    may_fire=_has_readings,
    judges=PERCENT.judges,
    cause=shared.cause_on_host,
    resume_option="--for 30m",
    announced_for_each=_window_name,
)
UNATTENDED_RISE: Limit = Limit(
    name="planUnattended",
    title="plan window",
    unit=IN_PERCENT,
    after_figure="of the plan used in 15 minutes with no person typing",
    gauges=_unattended_rise,
    stops="work",
    may_fire=_has_readings,
    cause=shared.cause_on_host,
    reset=_count_from_now,
    reset_by_prompt=True,
    resume_option="--reset",
    section=PERCENT.section,
    keys={"stopRisePoints": LOWER_WINS},
)
