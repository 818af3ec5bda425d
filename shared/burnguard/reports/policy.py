"""The policy in force, key by key."""

from collections.abc import Iterator
from typing import Any

import msgspec

from burnguard.policy import Policy


def flatten(keys: dict[str, Any], path: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in keys.items():
        if isinstance(value, dict) and value:
            yield from flatten(value, f"{path}{key}.")
        else:
            yield f"{path}{key}", value


def values(policy: Policy) -> dict[str, Any]:
    return dict(flatten(msgspec.to_builtins(policy)))


def changes(old: Policy, new: Policy) -> dict[str, Any]:
    """The keys that differ, with their new values."""
    before = values(old)
    return {key: value for key, value in values(new).items() if before.get(key, ...) != value}
