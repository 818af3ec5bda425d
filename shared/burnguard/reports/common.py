"""What the reports share. A report can run with no journal or policy file, and then imports nothing for those."""

from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from burnguard.events import NANOS_PER_USD
from burnguard.policy import Policy
from burnguard.text import dollars

LIST_PRICES = "Dollars are list prices, not a bill."


def policy_in_force(home: Path) -> tuple[Policy, list[str]]:
    """The user's policy, and a warning if the file is not valid."""
    if not (home / "burn-policy.json").exists():
        return Policy(), []
    from burnguard.gateway import Gateway

    policy, warning = Gateway(home).user_policy()
    return policy, [warning] if warning else []


def has_journal(home: Path) -> bool:
    return (home / "journal").is_dir()


def usd(prices: Iterable[int | None]) -> float | None:
    """The sum of the known prices, in dollars. None if there are prices, and all of them are unknown."""
    listed = list(prices)
    known = [nanos for nanos in listed if nanos is not None]
    return sum(known) / NANOS_PER_USD if known or not listed else None


def local_time(at: int) -> str:
    return datetime.fromtimestamp(at / 1000).astimezone().isoformat(timespec="seconds")


def short_time(time: str) -> str:
    """A `local_time` to the minute, for people to read."""
    return time[:16].replace("T", " ")


def money(usd: float | None) -> str:
    return "unpriced" if usd is None else dollars(usd * NANOS_PER_USD)


def gap_warning(gaps: int, where: str) -> list[str]:
    return [f"lines in {where} could not be understood, so the figures are a lower bound"] if gaps else []
