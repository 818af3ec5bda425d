"""The policy that is in force while the user's file is invalid."""

from typing import Any

import msgspec
from msgspec.structs import replace

from burnguard.policy import Policy
from burnguard.policy.parse import Keys, Reading

_MISSING = object()


class Stopgap(Policy, frozen=True):
    """A policy that stands in for a file whose budget cannot be read, so that nobody knows what the caps should be."""

    unreadable: bool = True  # This marks it in the journal.


def mended(reading: Reading, last: Policy, private: dict[str, str], *, is_unreadable: bool) -> Policy:
    """The file's valid keys, and the last valid value of each key that it gets wrong.

    `private` has the last valid values that are not stored with a policy, as far as they are known.
    """
    before = msgspec.to_builtins(last)
    before.pop("unreadable", None)
    lacks_budget = is_unreadable or any(mistake.is_in_budget for mistake in reading.mistakes)
    keys = mended_keys(reading, before, private, is_unreadable=is_unreadable)
    return msgspec.convert(keys, Stopgap if lacks_budget else Policy)


def mended_keys(
    reading: Reading, last: dict[str, Any], private: dict[str, str], *, is_unreadable: bool
) -> dict[str, Any]:
    before = msgspec.to_builtins(last)  # A copy.
    for name, value in private.items():
        *section, key = name.split(".")
        _holder(before, tuple(section))[key] = value
    keys: dict[str, Any] = before if is_unreadable else msgspec.to_builtins(reading.settings)  # A copy.
    for path in (mistake.keys for mistake in reading.mistakes if mistake.keys):
        if (value := _holder(before, path[:-1]).get(path[-1], _MISSING)) is not _MISSING:
            _fill_in(_holder(keys, path[:-1]), {path[-1]: value})
    return keys


def without_system(policy: Policy) -> Policy:
    """A recorded policy without the marks of the administrator's. The values that it gave stay."""
    own_rules = tuple(rule for rule in policy.guards.actions if not rule.system)
    return replace(policy, system=msgspec.UNSET, guards=replace(policy.guards, actions=own_rules))


def _holder(keys: dict[str, Any], path: Keys) -> dict[str, Any]:
    for key in path:
        keys = keys.setdefault(key, {})
    return keys


def _fill_in(keys: dict[str, Any], missing: dict[str, Any]) -> None:
    for key, value in missing.items():
        if isinstance(keys.setdefault(key, value), dict) and isinstance(value, dict):
            _fill_in(keys[key], value)
