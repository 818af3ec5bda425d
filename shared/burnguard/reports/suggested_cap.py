"""A cap for a day that the user's own history suggests."""

from collections.abc import Iterator
from datetime import date
from itertools import count
from pathlib import Path
from statistics import median, median_high
from typing import NamedTuple

from burnguard.reports.common import whole_usd
from burnguard.reports.usage import usage
from burnguard.usage.transcripts import Progress

_DAYS = 30
_HEADROOM = 1.5
_OUTLIER = 5  # A day that cost more than this many usual days may have been a runaway, so the cap should stop it.
_ROUND_DOLLARS = (5, 6, 8, 10, 15, 20, 25, 30, 40)  # And each of them times 10, 100 and so on.


class SuggestedCap(NamedTuple):
    usd: int
    days: int  # How many days it rests on.
    usual_usd: float
    most_usd: float
    days_over: int  # How many of them it would have cut short.


def suggested_cap(home: Path, progress: Progress | None = None) -> SuggestedCap | None:
    """From the latest days that cost anything. None if there are none."""
    spent = {row.key: whole_usd(row) for row in usage(home, "day", progress=progress).rows}
    days = [usd for usd in spent.values() if usd >= 0.01][-_DAYS:]
    if not days:
        return None
    busiest_ordinary = max(usd for usd in days if usd <= _OUTLIER * median_high(days))
    # A cap that today has used up would stop the user at once.
    cap = _round_up(_HEADROOM * max(busiest_ordinary, spent.get(date.today().isoformat(), 0)))
    return SuggestedCap(cap, len(days), median(days), max(days), sum(usd >= cap for usd in days))


def _round_up(usd: float) -> int:
    amounts: Iterator[int] = (step * 10**power for power in count() for step in _ROUND_DOLLARS)
    return next(amount for amount in amounts if amount >= usd)
