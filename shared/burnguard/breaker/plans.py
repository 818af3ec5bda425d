"""The windows of the user's plan, as each host reports them. They belong to the account, not to a session."""

from collections.abc import Iterator

from burnguard.breaker.pieces import PlanWindow, PlanWindows
from burnguard.breaker.state import State
from burnguard.events import HOUR, MINUTE, PlanUsage

RISE_POINTS = 20
RISE_MS = 10 * MINUTE
_STALE_MS = 5 * HOUR  # For a figure that came with no reset time.
SAME_RESET_MS = MINUTE  # Hosts work the reset time out anew for each response.


def _time(event: PlanUsage, now: int) -> int:
    return now if event.at is None else min(event.at, now)


def is_new_reading(state: State, event: PlanUsage, now: int) -> bool:
    window = (state.get(PlanWindows, "", event.host) or PlanWindows()).windows.get(event.window)
    if window is None:
        return True
    at, percent = window.readings[-1]
    return _time(event, now) >= at + (MINUTE if event.percent == percent else 0)


def note(state: State, event: PlanUsage, now: int) -> None:
    window = state.edit(PlanWindows, "", event.host).windows.setdefault(event.window, PlanWindow())
    at = _time(event, now)
    if abs((event.resets_at or 0) - (window.resets_at or 0)) > SAME_RESET_MS:
        window.readings = []
    window.readings = [*(old for old in window.readings[-200:] if old[0] >= at - RISE_MS), (at, event.percent)]
    window.resets_at = event.resets_at


def current(state: State, host: str, now: int) -> Iterator[tuple[str, float, float]]:
    """Each window that has not reset since: its name, how full it is, and its rise over ten minutes."""
    for name, window in (state.get(PlanWindows, "", host) or PlanWindows()).windows.items():
        at, percent = window.readings[-1]
        if now < (window.resets_at or at + _STALE_MS):
            lowest = min((old for then, old in window.readings if then >= now - RISE_MS), default=percent)
            yield name, percent, percent - lowest
