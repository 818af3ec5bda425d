"""The policy in force, key by key."""

from typing import Any

import msgspec
from msgspec.structs import replace

from burnguard.policy import Policy
from burnguard.policy.merging import flatten


def values(policy: Policy) -> dict[str, Any]:
    return dict(flatten(msgspec.to_builtins(replace(policy, system=msgspec.UNSET))))


def changes(old: Policy, new: Policy) -> dict[str, Any]:
    """The keys that differ, with their new values."""
    before = values(old)
    return {key: value for key, value in values(new).items() if before.get(key, ...) != value}
