"""The policy in force, key by key."""

import re
from typing import Any
from urllib.parse import unquote

import msgspec
from msgspec.structs import replace

from burnguard.policy import Policy
from burnguard.policy.merging import flatten
from burnguard.policy.system import completed

_HIDDEN = "(hidden, since it holds a password)"


def without_password(policy: Policy) -> Policy:
    """For showing it. The address of the team's database is hidden whole if it may hold a password."""
    address = policy.team.database or ""
    if not re.search(r"password|secret|_key|:(?!//).*@", unquote(address), re.I | re.S):
        return policy
    return replace(policy, team=replace(policy.team, database=_HIDDEN))


def values(policy: Policy) -> dict[str, Any]:
    return dict(flatten(msgspec.to_builtins(replace(without_password(policy), system=msgspec.UNSET))))


def changes(old: Policy, new: Policy) -> dict[str, Any]:
    """The keys that differ, with their new values."""
    before = values(old)
    return {key: value for key, value in values(new).items() if before.get(key, ...) != value}


def overruled(written: dict[str, Any], policy: Policy) -> dict[str, Any]:
    """The keys of the user's file that the administrator's policy keeps from applying, with the user's values."""
    if not policy.system:
        return {}
    in_force, wanted = values(policy), values(msgspec.convert(written, Policy))

    def applies(key: str) -> bool:
        value, actual = wanted[key], in_force.get(key)
        if isinstance(value, tuple | list) and isinstance(actual, tuple | list):
            return all(each in actual for each in value)
        return bool(value == actual) or key.startswith(("budget.projects.", "guards.preset"))  # Those are respelt.

    found = {key: value for key, value in flatten(written) if key in wanted and not applies(key)}
    return {key: _HIDDEN if wanted[key] == _HIDDEN else value for key, value in found.items()}


def set_by_administrator(written: dict[str, Any], policy: Policy) -> list[str]:
    """The keys whose value in force is not what the user's file alone would give, or is one that only theirs sets."""
    if not policy.system:
        return []
    own, theirs = dict(flatten(written)), dict(flatten(completed(policy.system.written)))
    changed = changes(msgspec.convert(written, Policy), policy)
    is_respelt = {key for key in changed if key.startswith("budget.projects.")} - values(policy.system.alone).keys()
    return [*(changed.keys() - is_respelt), *(theirs.keys() - own.keys())]
