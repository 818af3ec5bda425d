"""How fast a session is spending, and when the plan runs out if the host says enough to tell."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from burnguard.events import HOUR, MINUTE, PlanUsage
from burnguard.policy import Policy
from burnguard.report_base import Report
from burnguard.reports.common import has_journal, local_time, usd
from burnguard.usage.prices import price_of
from burnguard.usage.records import Response

if TYPE_CHECKING:
    from burnguard.breaker.pieces import PlanWindow

WINDOW = 10 * MINUTE
_FRESH_MS = 5 * MINUTE
_CLOCK_SKEW_MS = MINUTE  # Between two clocks, or two workings of one reset time.


class Rate(Report):
    cached_tokens: float  # Read from the prompt cache.
    uncached_tokens: float  # Input, cache writes and output.
    tokens: float
    usd: float | None


class Forecast(Report):
    window: str
    percent: float
    resets_at: str | None
    minutes_to_limit: float | None  # None unless it is rising, and would be full before it resets.


class Pace(Report):
    session: str
    window_minutes: int
    responses: int
    per_minute: Rate
    next_hour: Rate
    unpriced_tokens: int
    last_response_at: str | None
    plan: list[Forecast]
    minutes_to_limit: float | None
    warnings: list[str] = []


def pace(session: str, responses: Iterable[Response], plans: Iterable[PlanUsage], policy: Policy, now: int) -> Pace:
    past = [response for response in responses if response.at <= now + _CLOCK_SKEW_MS]
    recent = [(response, price_of(response, policy)) for response in past if response.at > now - WINDOW]
    cached = sum(response.cache_read for response, _ in recent)
    tokens = sum(response.tokens.total for response, _ in recent)
    unpriced = sum(response.tokens.total for response, nanos in recent if nanos is None)
    cost = usd(nanos for _, nanos in recent)

    def over(span: int) -> Rate:
        cached_part, uncached_part, whole = (n * span / WINDOW for n in (cached, tokens - cached, tokens))
        return Rate(cached_part, uncached_part, whole, cost and cost * span / WINDOW)

    last = local_time(max(response.at for response in past)) if past else None
    windows = forecasts(plans, now)
    soonest = min((each.minutes_to_limit for each in windows if each.minutes_to_limit is not None), default=None)
    return Pace(session, WINDOW // MINUTE, len(recent), over(MINUTE), over(HOUR), unpriced, last, windows, soonest)


def forecasts(plans: Iterable[PlanUsage], now: int) -> list[Forecast]:
    """One for each window with a fresh reading from the host."""
    windows: dict[str, list[tuple[int, float, int | None]]] = defaultdict(list)
    for plan in plans:
        if plan.at is not None and now - WINDOW <= plan.at <= now + _CLOCK_SKEW_MS:
            windows[plan.window].append((plan.at, plan.percent, plan.resets_at))
    result = []
    for name, readings in windows.items():
        readings.sort(key=lambda reading: reading[:2])
        at, percent, resets = readings[-1]
        if now - at > _FRESH_MS or (resets and not now < resets < now + 10_000 * HOUR):
            continue
        since, before = at, percent
        for then, earlier, its_reset in reversed(readings):
            if earlier > before or abs((its_reset or 0) - (resets or 0)) > _CLOCK_SKEW_MS:
                break  # The window was reset in between.
            since, before = then, earlier
        minutes = 0.0 if percent >= 100 else None
        if before < percent < 100 and at - since >= MINUTE:
            full = at + (100 - percent) * (at - since) / (percent - before)
            minutes = None if resets and full >= resets else round(max(0, full - now) / MINUTE, 1)
        result.append(Forecast(name, percent, local_time(resets) if resets else None, minutes))
    return result


def journal_plans(home: Path, host: str) -> list[PlanUsage]:
    """The readings that hooks and the status line recorded."""
    if not has_journal(home):
        return []
    from burnguard.breaker.pieces import PlanWindows
    from burnguard.gateway import Gateway

    return readings(Gateway(home).read(lambda state: state.get(PlanWindows, "", host) or PlanWindows()).windows)


def readings(windows: "Mapping[str, PlanWindow]") -> list[PlanUsage]:
    return [
        PlanUsage(name, percent, window.resets_at, at)
        for name, window in windows.items()
        for at, percent in window.readings
    ]
