"""How one key of a team's policy combines with the user's value for it."""

from collections.abc import Callable, Iterator
from math import inf
from typing import Any

from msgspec import Struct
from msgspec.structs import astuple, fields, replace

from burnguard.policy import Caps
from burnguard.policy.section import Section


class MergeRule(Struct, frozen=True):
    """Each function takes the user's value and the team's, and returns the one in force."""

    tighter: Callable[[Any, Any], Any]
    reason: str  # Why the team's value is ignored, when it is.
    trusted: Callable[[Any, Any], Any] = lambda _, team: team


def overlay[S: Section](
    ours: S, theirs: S, keys: dict[str, Any], combine: Callable[[str, Any, Any], Any], path: str = ""
) -> S:
    """Give each key that `keys` sets the value that `combine` makes of its name, our value and theirs."""
    changes = {}
    for field in fields(ours):
        if field.encode_name in keys:
            key, mine, wanted = path + field.encode_name, getattr(ours, field.name), getattr(theirs, field.name)
            if isinstance(mine, Section):
                changes[field.name] = overlay(mine, wanted, keys[field.encode_name], combine, f"{key}.")
            else:
                changes[field.name] = combine(key, mine, wanted)
    return replace(ours, **changes)


def flatten(keys: dict[str, Any], path: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in keys.items():
        if isinstance(value, dict) and value:
            yield from flatten(value, f"{path}{key}.")
        else:
            yield f"{path}{key}", value


def _size(value: float | None) -> float:
    return inf if value is None else value  # A level of None is never reached, and a window of None has no end.


LOWER_WINS = MergeRule(lambda user, team: min(user, team, key=_size), "it would raise or remove a limit")
LONGER_WINS = MergeRule(lambda user, team: max(user, team, key=_size), "a shorter window would count less")


def lower_caps(one: Caps, other: Caps) -> Caps:
    return Caps(*map(LOWER_WINS.tighter, astuple(one), astuple(other)))
