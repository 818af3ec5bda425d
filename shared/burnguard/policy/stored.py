"""A policy as the journal keeps it: without the keys that may hold a credential."""

from functools import lru_cache
from types import NoneType
from typing import Any, get_args

import msgspec
from msgspec.structs import fields, replace

from burnguard.digests import sha256
from burnguard.policy import Policy
from burnguard.policy.section import Section
from burnguard.policy.stopgap import Stopgap

# A command or an address often holds a token. These keys are stored nowhere but in the policy file itself.
PRIVATE_KEYS = ("onStop", "onWarn", "team.database", "system.onStop", "system.onWarn")

_packed: dict[int, tuple[Policy, str, bytes]] = {}


def pack(policy: Policy) -> tuple[str, bytes]:
    """A policy's digest, and its bytes for the journal."""
    if (found := _packed.get(id(policy))) is None:
        if len(_packed) > 64:
            _packed.clear()
        keys = msgspec.to_builtins(policy)
        take_private(keys)
        data = msgspec.msgpack.encode(keys)
        found = _packed[id(policy)] = policy, sha256(data).hexdigest()[:16], data
    return found[1:]


@lru_cache(maxsize=16)
def unpack(data: bytes) -> Policy:
    """A stored policy, to use today. A key that was added since has its default."""
    keys = msgspec.msgpack.decode(data)
    take_private(keys)
    return msgspec.convert(keys, Stopgap if keys.get("unreadable") else Policy)


@lru_cache(maxsize=16)
def unpack_as_it_applied(data: bytes) -> Policy:
    """A stored policy, to judge the records of its time. A limit or level that was added since is off."""
    policy, keys = unpack(data), msgspec.msgpack.decode(data)
    return replace(
        policy,
        thresholds=_switch_off_missing(policy.thresholds, keys.get("thresholds", {})),
        budget=_switch_off_missing(policy.budget, keys.get("budget", {})),
    )


def take_private(keys: dict[str, Any]) -> dict[str, str]:
    """Remove the private keys from a policy's JSON form, and return those that were set."""
    taken = {}
    for name in PRIVATE_KEYS:
        section, _, key = name.rpartition(".")
        if value := (keys.get(section, {}) if section else keys).pop(key, None):
            taken[name] = value
    return taken


def _switch_off_missing[S: Section](section: S, stored: dict[str, Any]) -> S:
    changes: dict[str, Any] = {}
    for field in fields(section):
        if isinstance(value := getattr(section, field.name), Section):
            changes[field.name] = _switch_off_missing(value, stored.get(field.encode_name, {}))
        elif field.encode_name not in stored and NoneType in get_args(field.type):
            changes[field.name] = None
        elif field.encode_name not in stored and value is True:
            changes[field.name] = False
    return replace(section, **changes)
