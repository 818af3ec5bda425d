import json
from functools import reduce

import msgspec
import pytest

from burnguard.breaker.limits import MERGE_RULES
from burnguard.policy import Policy
from burnguard.policy.parse import settings
from burnguard.policy.team import RULES, merge
from burnguard.reports.policy import values

PRICE = {"m": {"input": 0, "output": 0}}
CALLS = "guards.astRules.pythonForbiddenCalls"


def written(key, value):
    keys = {} if value is ... else reduce(lambda inner, name: {name: inner}, reversed(key.split(".")), value)
    return settings(json.dumps(keys).encode(), "test")


def outcome(key, user, team, trusted=False):
    policy, ignored = merge(
        msgspec.convert(written(key, user), Policy), written(key, team), MERGE_RULES, trusted=trusted
    )
    return reduce(dict.get, key.split("."), json.loads(msgspec.json.encode(policy))), [each.key for each in ignored]


def test_every_key_of_the_policy_has_a_rule():
    assert set(RULES) | set(MERGE_RULES) == set(values(Policy()))


@pytest.mark.parametrize(
    ("key", "loose", "tight"),
    [
        ("mode", "shadow", "enforce"),
        ("failureMode", "open", "closed"),
        ("thresholds.fanout.stop", 100, 10),
        ("thresholds.depth.stop", None, 3),
        ("thresholds.spawnRate.windowActiveMinutes", 5, 30),
        ("thresholds.fanout.windowActiveMinutes", 500, None),
        ("thresholds.localCompute.windowMinutes", 1, 60),
        ("budget.dayUsd", None, 40),
        ("advisories.rewriteUsd", 5, 1),
        ("guards.mode", "off", "shadow"),
        ("guards.mode", "shadow", "enforce"),
        ("guards.override", True, False),
        ("guards.lockManifests", False, True),
        ("guards.lockManifests", None, True),
        ("guards.astRules.noDirectEval", False, True),
        ("guards.injectionMode", "off", "scan"),
    ],
)
def test_the_tighter_value_wins_until_the_team_is_trusted(key, loose, tight):
    assert outcome(key, loose, tight) == (tight, [])
    assert outcome(key, tight, loose) == (tight, [key])
    assert outcome(key, tight, loose, trusted=True) == (loose, [])


@pytest.mark.parametrize(
    ("key", "user", "team", "result", "ignored"),
    [
        ("thresholds.fanout.stop", 100, ..., 100, False),
        ("thresholds.fanout.stop", ..., 100, 41, True),
        ("prices", ..., PRICE, {}, True),
        ("onStop", ..., "echo hi", None, True),
        ("guards.protectedFiles", ["a"], ["b", "a"], ["a", "b"], False),
        ("guards.rulebooks", ["aws"], [], ["aws"], False),
        ("guards.disabledRules", ["a"], ["git"], ["a"], True),
        ("guards.unprotect", ["a", "b"], ["a"], ["a", "b"], False),
        ("guards.preset", ..., "python", "python", False),
        ("guards.preset", "frontend", "python", ["frontend", "python"], False),
        ("guards.preset", "strict", "python", "strict", False),
        ("guards.preset", "python", None, "python", True),
        ("guards.astRules.noDirectEval", ..., False, None, True),
        (CALLS, ..., ["os.system"], ["eval", "exec", "os.system"], False),
        (CALLS, False, True, ["eval", "exec"], False),
        (CALLS, ..., [], None, True),
    ],
)
def test_untrusted(key, user, team, result, ignored):
    assert outcome(key, user, team) == (result, [key] if ignored else [])


def test_trust_accepts_exceptions_and_prices_but_never_a_command():
    assert outcome("guards.disabledRules", ["a"], ["git"], trusted=True) == (["a", "git"], [])
    assert list(outcome("prices", ..., PRICE, trusted=True)[0]) == ["m"]
    assert outcome("onStop", "mine", "theirs", trusted=True) == ("mine", ["onStop"])


def test_a_name_that_the_team_protects_is_no_longer_excepted():
    user = msgspec.convert(written("guards.unprotect", ["a", "b"]), Policy)
    assert merge(user, written("guards.protectedFiles", ["a"]), MERGE_RULES).policy.guards.unprotect == ("b",)


def test_a_teams_action_rules_are_kept_apart():
    mine, theirs = ([{"action": "bash", "decision": decision}] for decision in ("deny", "allow"))
    assert outcome("guards.actions", mine, theirs)[0] == [*mine, theirs[0] | {"team": True}]
