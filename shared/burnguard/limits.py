"""The breaker's limits by name: what each one refuses, how it is lifted, and how it is put into words."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from burnguard.events import NANOS_PER_USD
from burnguard.text import count, dollars, duration


def _percent(hundredths: float) -> str:
    return f"{hundredths / 100:g}%"


class Limit(NamedTuple):
    title: str
    what: str  # Follows the figure.
    show: Callable[[float], str]
    # What a STOP refuses: spawns, all work, tool calls, or only the request that tripped it.
    gate: Literal["spawn", "work", "tool", "request"]
    resets: bool  # `burn resume --reset` can restart its count.
    way_out: str  # The option of `burn resume` that fits.
    rearms: bool = True  # It warns again after its figure has been back under the level.

    @property
    def scale(self) -> int:
        """Figures are whole numbers: this many make one of the policy's units."""
        return NANOS_PER_USD if self.show is dollars else 100 if self.show is _percent else 1


LIMITS = {
    "spawnRate": Limit("spawn rate", "spawns in the recent window", count, "spawn", True, "--once"),
    "fanout": Limit("fan-out", "spawns", count, "spawn", True, "--once", rearms=False),
    "depth": Limit("depth", "levels of sub-agents", count, "spawn", False, "--once", rearms=False),
    "sustained": Limit("sustained tokens", "tokens", count, "work", True, "--reset"),
    "concurrent": Limit("local compute", "calls in flight", count, "request", False, "--for 30m", rearms=False),
    "occupied": Limit("local compute", "of recent request time", duration, "request", True, "--reset"),
    "unattended": Limit("unattended spend", "at list prices since a person typed", dollars, "work", True, "--reset"),
    "repeat": Limit("repeated call", "identical calls", count, "request", True, "--reset"),
    "compaction": Limit("compaction loop", "compactions in 30 minutes", count, "tool", True, "--reset", rearms=False),
    "sessions": Limit("session storm", "new sessions in 5 minutes", count, "work", True, "--once"),
    "plan": Limit("plan window", "of the plan used", _percent, "tool", False, "--for 30m"),
    "planRise": Limit("plan window", "of the plan used in 10 minutes", _percent, "tool", False, "--for 30m"),
    "sessionUsd": Limit("session budget", "at list prices", dollars, "work", True, "--reset"),
    "sessionTokens": Limit("session budget", "tokens", count, "work", True, "--reset"),
    "dayUsd": Limit("day budget", "at list prices today", dollars, "work", True, "--for 30m"),
    "dayTokens": Limit("day budget", "tokens today", count, "work", True, "--for 30m"),
    "runUsd": Limit("run allowance", "at list prices", dollars, "work", True, "--for 30m"),
    "runTokens": Limit("run allowance", "tokens", count, "work", True, "--for 30m"),
    "runSpawns": Limit("run allowance", "spawns", count, "spawn", True, "--once"),
}
