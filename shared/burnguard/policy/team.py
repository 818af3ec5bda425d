"""Apply a team's policy to the user's. Until the user trusts it, each key can only make the policy stricter."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from burnguard.policy import Policy
from burnguard.policy.guards import PYTHON_CALLS
from burnguard.policy.merging import LOWER_WINS, MergeRule, overlay
from burnguard.policy.section import Section


class Ignored(Section, frozen=True):
    """A value in a team's policy that is not in force."""

    key: str
    value: Any
    reason: str


class Merged(NamedTuple):
    policy: Policy
    ignored: list[Ignored]


def _keep_users(user: Any, _: Any) -> Any:
    return user


def _union(user: tuple[Any, ...], team: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(dict.fromkeys(user + team))


def _marked_as_team(team: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(replace(rule, team=True) for rule in team)


def _prefer(*order: object) -> Callable[[Any, Any], Any]:
    return lambda user, team: next((value for value in order if value in (user, team)), user)


def _presets(user: Any, team: Any) -> Any:
    names = _union(*((each,) if isinstance(each, str) else each or () for each in (user, team)))
    return "strict" if "strict" in names else names if len(names) > 1 else next(iter(names), None)


def _calls(value: tuple[str, ...] | bool | None) -> tuple[str, ...]:
    return value if isinstance(value, tuple) else () if value is False else PYTHON_CALLS


def _more_calls(user: Any, team: Any) -> Any:
    return user if set(_calls(team)) <= set(_calls(user)) else _union(_calls(user), _calls(team))


_SWITCH = MergeRule(_prefer(True), "it would switch a rule off")
_ADDS = MergeRule(_union, "", _union)
_EXEMPTS = MergeRule(_keep_users, "it would make an exception", _union)

_SWITCHES = """
    noDirectEval noNewFunction rustForbidUnsafe goForbidPanic swiftForbidForceTry kotlinForbidBangBang
    cppForbidUnsafeC javaForbidRuntimeExec dartForbidMirrors requireErrorBoundary
"""
# Every key is named, here or by its limit, so that a new one cannot fall under a rule that does not fit it.
RULES: dict[str, MergeRule] = {
    "mode": MergeRule(_prefer("enforce"), "it would stop enforcing"),
    "failureMode": MergeRule(_prefer("closed"), "it would let calls through on a fault"),
    **{f"advisories.{key}": LOWER_WINS for key in ("contextTokens", "rewriteUsd")},
    # A low price would loosen every dollar limit, and a high one would use up the day's budget of other projects.
    "prices": MergeRule(_keep_users, "prices count toward all your projects", lambda user, team: user | team),
    **dict.fromkeys(
        ("onStop", "onWarn"), MergeRule(_keep_users, "only your own policy can run a command", _keep_users)
    ),
    **dict.fromkeys(
        ("team.database", "team.offlineUsd"),
        MergeRule(_keep_users, "a repository has no say in the budget that machines share", _keep_users),
    ),
    "guards.mode": MergeRule(_prefer("enforce", "shadow"), "it would weaken the guards"),
    "guards.preset": MergeRule(_presets, "it would drop your preset", _presets),
    "guards.undo": MergeRule(_keep_users, "only you decide whether your work is saved"),
    "guards.rememberApprovals": MergeRule(_prefer(False), "it would let remembered approvals pass"),
    "guards.rulebooks": _ADDS,
    "guards.protectedFiles": _ADDS,
    "guards.protectedDirectories": _ADDS,
    "guards.forbiddenBashPatterns": _ADDS,
    "guards.unprotect": _EXEMPTS,
    "guards.disabledRules": _EXEMPTS,
    "guards.override": MergeRule(_prefer(False), "it would drop the default protection"),
    "guards.lockManifests": _SWITCH,
    **{f"guards.astRules.{key}": _SWITCH for key in _SWITCHES.split()},
    "guards.astRules.pythonForbiddenCalls": MergeRule(_more_calls, "it would allow calls that you forbid"),
    "guards.injectionMode": MergeRule(_prefer("scan"), "it would switch the scan off"),
    "guards.injectionPatterns": _ADDS,
    # A trusted team's rules also follow the user's, so they can allow what would be held, but not what the user denies.
    "guards.actions": MergeRule(
        lambda user, team: user + _marked_as_team(team),
        "",
        lambda user, team: _union(user, team) + _marked_as_team(team),
    ),
}
_UNKNOWN = MergeRule(_keep_users, "a team cannot set this", _keep_users)


def merge(
    user: Policy, written: dict[str, Any], limit_rules: Mapping[str, MergeRule], *, trusted: bool = False
) -> Merged:
    """`written` has only the keys that the team's file sets, so a key that it leaves out keeps the user's value.

    `limit_rules` has the rules for the keys of `thresholds` and `budget`, which each limit declares for itself.
    """
    team = msgspec.convert(written, Policy)
    ignored: list[Ignored] = []

    def combine(key: str, mine: Any, wanted: Any) -> Any:
        rule = RULES.get(key) or limit_rules.get(key, _UNKNOWN)
        result = (rule.trusted if trusted else rule.tighter)(mine, wanted)
        if rule.reason:
            ignored.extend(Ignored(key, value, rule.reason) for value in _not_in_force(key, wanted, result))
        return result

    policy = overlay(user, team, written, combine)
    # If the team protects a name, the user's exception for that same name no longer applies.
    protected = team.guards.protected_files + team.guards.protected_directories
    unprotect = tuple(name for name in policy.guards.unprotect if name not in protected)
    return Merged(replace(policy, guards=replace(policy.guards, unprotect=unprotect)), ignored)


def _not_in_force(key: str, wanted: Any, result: Any) -> Iterator[Any]:
    """The part of the team's value that is not in force."""
    if key.endswith("pythonForbiddenCalls"):
        if not _calls(wanted) and _calls(result):
            yield wanted
    elif key == "team.database":
        if wanted != result:
            yield wanted and "(hidden, since it may hold a password)"
    elif key == "guards.preset":
        if wanted is None and result is not None:
            yield wanted
    elif isinstance(wanted, tuple):
        if missing := [each for each in wanted if each not in result]:
            yield missing
    elif isinstance(wanted, dict):
        if unused := {name: value for name, value in wanted.items() if result.get(name) != value}:
            yield unused
    elif wanted != result:
        yield wanted
