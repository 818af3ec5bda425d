"""The windows of the user's plan, as each host reports them: how full each one is, and how fast it is filling.

They belong to the account, not to a session.
"""

from collections.abc import Callable, Iterable

from burnguard import events as e
from burnguard.breaker.context import Attempt, SessionContext, is_hooked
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
SAME_RESET_MS = e.MINUTE  # Hosts work the reset time out anew for each response.
_STALE_MS = 5 * e.HOUR  # For a figure that came with no reset time.
_MAX_READINGS = 200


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
        window.readings = []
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
    percent = window.readings[-1][1]
    lowest = min((earlier for at, earlier in window.readings if at >= context.now - RISE_MS), default=percent)
    warn = IN_PERCENT.whole(context.policy.thresholds.plan.warn_percent and RISE_POINTS)  # Off with the other warning.
    return Gauge(RISE.name, round((percent - lowest) * IN_PERCENT.scale), warn, None, subject=name)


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
    judges=(*EVENTS_IN_SCOPE["tools"], e.Call),
    blind_spot=_blind_spot,
    resume_option="--for 30m",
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
    judges=PERCENT.judges,
    resume_option="--for 30m",
    announced_for_each=_window_name,
)
