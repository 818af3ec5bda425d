"""How one key of a team's policy combines with the user's value for it."""

from collections.abc import Callable
from math import inf
from typing import Any

from msgspec import Struct


class MergeRule(Struct, frozen=True):
    """Each function takes the user's value and the team's, and returns the one in force."""

    tighter: Callable[[Any, Any], Any]
    reason: str  # Why the team's value is ignored, when it is.
    trusted: Callable[[Any, Any], Any] = lambda _, team: team


def _size(value: float | None) -> float:
    return inf if value is None else value  # A level of None is never reached, and a window of None has no end.


LOWER_WINS = MergeRule(lambda user, team: min(user, team, key=_size), "it would raise or remove a limit")
LONGER_WINS = MergeRule(lambda user, team: max(user, team, key=_size), "a shorter window would count less")
