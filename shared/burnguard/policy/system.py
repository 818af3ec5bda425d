"""Apply the administrator's policy to the user's, or to a project's. Each of its keys can only be made stricter.

A value in it replaces burn's default, even a stricter default. Some keys bring others with them, without which a user
could get round them: see `completed`.
"""

from collections.abc import Callable, Collection, Mapping
from copy import deepcopy
from typing import Any

import msgspec
from msgspec.structs import replace

from burnguard.policy import OFFLINE_USD, Administrator, Caps, Policy, System, SystemFile, Thresholds
from burnguard.policy.actions import ActionRule
from burnguard.policy.merging import LOWER_WINS, MergeRule, flatten, lower_caps, overlay
from burnguard.policy.stored import take_private
from burnguard.policy.team import RULES

_DEFAULTS = dict(flatten(msgspec.to_builtins(Policy())))
# These keys of `guards` forbid nothing.
_GUARD_OPTIONS = {"mode", "undo", "rememberApprovals", "unprotect", "disabledRules", "override"}
_NO_EXCEPTIONS = {"unprotect": [], "disabledRules": [], "override": False, "injectionMode": "scan"}


def completed(written: dict[str, Any]) -> dict[str, Any]:
    """The keys that the administrator's file sets, and those that they bring with them.

    A level or a rule is enforced unless the file names another mode, and a level keeps its window.
    A mode that is written as "enforce" fixes all that it enforces, at burn's defaults where the file is silent.
    """
    keys = deepcopy(written)
    keys.pop("administrator", None)
    enforces_all = written.get("mode") == "enforce"
    for name, defaults in msgspec.to_builtins(Thresholds()).items():
        levels = written.get("thresholds", {}).get(name, {})
        if enforces_all or any(key.startswith("stop") and level for key, level in levels.items()):
            left_to_user = ("warn",) if enforces_all else ("warn", "stop")
            implied = {key: value for key, value in defaults.items() if not key.startswith(left_to_user)}
            keys.setdefault("thresholds", {})[name] = implied | levels
            keys.setdefault("mode", "enforce")
    guards = written.get("guards", {})
    if guards.get("mode") == "enforce":
        keys["guards"] = _NO_EXCEPTIONS | guards
    elif guards.keys() - _GUARD_OPTIONS:
        keys["guards"] = {"mode": "enforce"} | guards
        if "injectionPatterns" in guards:
            keys["guards"].setdefault("injectionMode", "scan")
    return keys


def describe(written: dict[str, Any], stop_keys: Mapping[str, Collection[str]], invalid_since: int = 0) -> System:
    """`stop_keys` has, for each limit, the keys at which it stops."""
    file, keys = msgspec.convert(written, SystemFile), completed(written)
    levels = dict(flatten(keys))
    has_budget, enforces = bool(keys.get("budget")), keys.get("mode") == "enforce"

    def is_fixed(key: str) -> bool:
        is_set = has_budget if key.startswith("budget.") else enforces and levels.get(key) is not None
        return is_set and not _may_be_lifted(key, file.administrator)

    public = deepcopy(written)
    names_database = "team.database" in take_private(public)
    take_private(keys)
    guards_mode = keys.get("guards", {}).get("mode")
    return System(
        written=public,
        alone=msgspec.convert(keys, Policy),
        administrator=file.administrator,
        fixed_limits=tuple(name for name, its_keys in stop_keys.items() if any(map(is_fixed, its_keys))),
        fixed_guards="" if guards_mode != "enforce" else "all" if "mode" in written["guards"] else "written",
        names_database=names_database,
        invalid_since=invalid_since,
        on_stop=file.on_stop,
        on_warn=file.on_warn,
    )


def apply(
    policy: Policy,
    own_keys: Collection[str] | None,
    written: dict[str, Any],
    system: System,
    limit_rules: Mapping[str, MergeRule],
) -> Policy:
    """`own_keys` are those that the user's file sets. With None, every value of `policy` counts as chosen."""
    keys = completed(written)
    theirs = msgspec.convert(keys, Policy)

    def combine(key: str, mine: Any, wanted: Any) -> Any:
        if special := _SPECIAL_RULES.get(key):
            return special(mine, wanted)
        if key in ("guards.unprotect", "guards.disabledRules"):
            return wanted if system.fixed_guards == "all" else RULES[key].trusted(mine, wanted)
        if own_keys is not None and key not in own_keys and mine == _DEFAULTS[key]:
            return wanted
        return (RULES.get(key) or limit_rules[key]).tighter(mine, wanted)

    merged = overlay(policy, theirs, keys, combine)
    if theirs.team.database or any("Usd" in key and value for key, value in flatten(keys) if _is_a_limit(key)):
        merged = replace(merged, prices=theirs.prices)  # A price of 0 would get round any limit in dollars.
    if theirs.team.database and theirs.team.offline_usd is None and merged.team.offline_usd:
        merged = replace(merged, team=replace(merged.team, offline_usd=min(merged.team.offline_usd, OFFLINE_USD)))
    return replace(merged, system=system)


def _is_a_limit(key: str) -> bool:
    return key.startswith(("budget.", "thresholds.")) and not key.rpartition(".")[2].startswith("warn")


def _may_be_lifted(key: str, administrator: Administrator) -> bool:
    allowed = administrator.may_lift
    return allowed if isinstance(allowed, bool) else any(f"{key}.".startswith(f"{each}.") for each in allowed)


def _lower_of_each(mine: dict[str, Caps], wanted: dict[str, Caps]) -> dict[str, Caps]:
    return mine | {name: lower_caps(mine.get(name, caps), caps) for name, caps in wanted.items()}


def _with_rules(mine: tuple[ActionRule, ...], wanted: tuple[ActionRule, ...]) -> tuple[ActionRule, ...]:
    """Its rules are matched apart. Those that allow also follow the user's, so they can allow what would be held."""
    allowing = (rule for rule in wanted if rule.decision == "allow" and rule not in mine)
    return (*(rule for rule in mine if not rule.system), *allowing, *(replace(rule, system=True) for rule in wanted))


_SPECIAL_RULES: dict[str, Callable[[Any, Any], Any]] = {
    "prices": lambda mine, wanted: mine | wanted,
    "budget.projects": _lower_of_each,
    "budget.hosts": _lower_of_each,
    "guards.actions": _with_rules,
    "guards.undo": lambda _, wanted: wanted,
    "team.database": lambda mine, wanted: wanted or mine,
    "team.offlineUsd": LOWER_WINS.tighter,
    # Where both have a command, both run: `System` keeps the administrator's.
    "onStop": lambda mine, wanted: mine or wanted,
    "onWarn": lambda mine, wanted: mine or wanted,
}
