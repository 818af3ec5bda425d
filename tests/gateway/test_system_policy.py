"""The administrator's policy: how it combines with the others, and what happens while it is invalid."""

import json
import subprocess
import time

import pytest

from burnguard import cards
from burnguard import events as e
from burnguard.errors import BurnError
from burnguard.gateway import Gateway, leases
from burnguard.gateway.readiness import require_ready
from burnguard.hook.handler import handle
from burnguard.reports.policy import values
from burnguard.reports.replay import replay
from burnguard.store.team import trust
from tests.driver import USD, Driver
from tests.helpers import Clock, wait_until, write_policy
from tests.hooking import payload, refused
from tests.policy.test_team import written

FREE = {"m": {"input": 0, "output": 0}}


@pytest.mark.parametrize(
    ("key", "administrators", "users", "in_force"),
    [
        ("budget.dayUsd", 20, ..., 20),
        ("budget.dayUsd", 20, 50, 20),
        ("budget.dayUsd", 20, None, 20),
        ("budget.dayUsd", 20, 5, 5),
        ("budget.hosts.codex.dayUsd", 20, 50, 20),
        ("budget.hosts.codex.dayUsd", 20, 5, 5),
        ("mode", "enforce", "shadow", "enforce"),
        ("mode", "shadow", "enforce", "enforce"),
        ("failureMode", "closed", "open", "closed"),
        ("thresholds.fanout.stop", 100, ..., 100),
        ("thresholds.fanout.stop", 100, 41, 41),
        ("thresholds.fanout.stop", 100, None, 100),
        ("guards.mode", "enforce", "off", "enforce"),
        ("guards.mode", "shadow", ..., "shadow"),
        ("guards.protectedFiles", ["a"], ["b"], ("b", "a")),
        ("guards.disabledRules", ["a"], ["b"], ("b", "a")),
        ("guards.rememberApprovals", False, True, False),
        ("team.database", "host=a", "host=b", "host=a"),
        ("team.offlineUsd", 2, 50, 2),
        ("team.offlineUsd", 2, 0, 0),
        ("team.offlineUsd", 20, ..., 20),
    ],
)
def test_a_user_can_only_tighten_a_key(home, system, key, administrators, users, in_force):
    system(**written(key, administrators))
    write_policy(home, **written(key, users))
    assert values(Gateway(home).policy())[key] == in_force


@pytest.mark.parametrize(
    ("administrators", "key", "users", "in_force"),
    [
        ({"thresholds": {"fanout": {"stop": 9}}}, "mode", "shadow", "enforce"),
        ({"thresholds": {"fanout": {"stop": 9}}, "mode": "shadow"}, "mode", "shadow", "shadow"),
        ({"thresholds": {"fanout": {"stop": 9}}}, "thresholds.fanout.windowActiveMinutes", 0.01, 120),
        ({"thresholds": {"fanout": {"stop": 9}}}, "thresholds.depth.stop", None, None),
        ({"mode": "enforce"}, "thresholds.depth.stop", None, 3),
        ({"mode": "enforce"}, "thresholds.fanout.warn", None, None),
        ({"guards": {"forbiddenBashPatterns": ["x"]}}, "guards.mode", "off", "enforce"),
        ({"guards": {"mode": "enforce"}}, "guards.disabledRules", ["git"], ()),
        ({"guards": {"mode": "enforce"}}, "guards.override", True, False),
        ({"budget": {"dayUsd": 5}}, "prices", FREE, {}),
        ({"budget": {"dayUsd": 5}}, "mode", "shadow", "shadow"),
        ({"budget": {"dayTokens": 5}}, "prices.m.input", ..., None),
        ({"team": {"database": "host=a"}}, "prices", FREE, {}),
        ({"team": {"database": "host=a"}}, "team.offlineUsd", 500, 5),
    ],
)
def test_a_key_brings_with_it_those_that_would_get_round_it(home, system, administrators, key, users, in_force):
    system(**administrators)
    write_policy(home, **written(key, users))
    assert values(Gateway(home).policy()).get(key) == in_force


def test_a_trusted_repository_loosens_the_users_policy_only_as_far_as_the_administrators(home, system, tmp_path):
    system(budget={"dayUsd": 20}, guards={"mode": "enforce"})
    write_policy(home, budget={"dayUsd": 5, "sessionUsd": 1})
    write_policy(app := tmp_path / "app", budget={"dayUsd": 99, "sessionUsd": 9}, guards={"mode": "off"}, prices=FREE)
    subprocess.run(["git", "init", "-q", app], check=True)
    trust(home, str(app), str(app / "burn-policy.json"))
    policy = Gateway(home).policy(str(app))
    assert (policy.budget.day_usd, policy.budget.session_usd) == (20, 9)
    assert (policy.guards.mode, policy.prices) == ("enforce", {})


def test_a_process_that_stays_alive_notices_each_change(home, system):
    run = Driver(home)
    run.use(1, nanos=3 * USD)
    assert not run.tool().blocked
    path = system(budget={"dayUsd": 2})
    assert run.tool().blocked
    system(budget={"dayUsd": 9})
    assert not run.tool().blocked
    system(budget={"dayUsd": 1})
    assert run.tool().blocked
    path.unlink()
    assert not run.tool().blocked
    assert replay(run.gateway.journal).differences == []


@pytest.mark.parametrize("text", ["{", '{"budget": {"dayUsd": "lots"}}', '{"budget": {"dayUsd": 5}, "mdoe": 1}'])
def test_while_it_is_invalid_new_sessions_are_refused_and_running_ones_keep_their_cap(home, system, text):
    system(budget={"dayUsd": 5})
    running = Driver(home, clock=Clock(time.time_ns() // 10**6 - 60_000))
    assert not running.send(e.Prompt).blocked
    path = system(text)
    running.wait(3600)
    running.lift("for", session="")
    for kind in (e.Prompt, e.Tool, e.Call):
        refusal = running.other(kind.__name__).send(kind, id="one")
        assert refusal.blocked
        assert str(path) in cards.card(refusal)
        assert "ask your administrator" in cards.card(refusal)
    with pytest.raises(BurnError, match="will not start"):
        require_ready(running.gateway)
    assert not running.other("s").send(e.Prompt).blocked
    running.use(1, nanos=6 * USD)
    assert [finding.limit for finding in running.other("s").tool().findings if finding.refuses] == ["dayUsd"]
    system(budget={"dayUsd": 50})
    assert not running.other("Tool").tool().blocked
    assert replay(running.gateway.journal).differences == []


def test_an_invalid_file_of_the_users_takes_nothing_away(home, system):
    system(budget={"dayUsd": 5}, guards={"actions": [{"action": "bash", "decision": "deny"}]})
    run = Driver(home, budget={"sessionUsd": 9})
    run.tool()
    (home / "burn-policy.json").write_text("{")
    policy = Gateway(home).policy()
    assert (policy.budget.day_usd, policy.budget.session_usd, len(policy.guards.actions)) == (5, 9, 1)


@pytest.mark.parametrize("key", ["system", "administrator"])
def test_no_other_file_has_the_administrators_keys(home, key):
    write_policy(home, **{key: {"mayLift": True}})
    policy, warning = Gateway(home).user_policy()
    assert not policy.system
    assert key in warning


def test_both_commands_hear_of_a_stop_and_neither_is_stored(home, system, tmp_path):
    told = [tmp_path / "administrator", tmp_path / "user"]
    system(budget={"sessionUsd": 1}, onStop=f"cat > {told[0]} # s3cret")
    run = Driver(home, onStop=f"cat > {told[1]} # s3cret")
    run.use(1, nanos=USD)
    run.tool()
    wait_until(lambda: all(path.exists() and path.read_text() for path in told))
    assert [json.loads(path.read_text())["resume"] for path in told] == [None, None]
    stored = [path for path in home.rglob("*") if path.is_file() and path.name != "burn-policy.json"]
    assert not any(b"s3cret" in path.read_bytes() for path in stored)


def test_the_database_is_marked_as_the_administrators_and_not_stored(home, system):
    system(team={"database": "host=s3cret"})
    write_policy(home)
    gateway = Gateway(home)
    assert gateway.policy().system.names_database
    assert "s3cret" not in repr(gateway.policy().system)


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ('{"team": {"database": "host=old"', "host=old"),
        ('{"team": {"database": "host=new"', "(unknown until the administrator's policy is corrected)"),
        ('{"team": {"databse": "host=new"}}', "(unknown until the administrator's policy is corrected)"),
        ('{"team": {"database": "host=new"}, "mode": 5}', "host=new"),
        ('{"mode": 5}', "host=users"),
    ],
)
def test_a_mistake_in_it_takes_no_running_session_out_of_the_team(home, system, monkeypatch, text, address):
    system(team={"database": "host=old"})
    Driver(home).tool()
    system(text)
    monkeypatch.setenv("BURN_TEAM_DATABASE", "host=users")
    assert leases.database_of(Gateway(home).policy()) == address


@pytest.mark.parametrize(("failure_mode", "is_refused"), [({}, True), ({"failureMode": "open"}, False)])
@pytest.mark.parametrize("event", ["UserPromptSubmit", "PreToolUse"])
def test_a_state_directory_that_cannot_be_used_is_no_way_round_it(system, tmp_path, event, failure_mode, is_refused):
    system(budget={"dayUsd": 5}, **failure_mode)
    (tmp_path / "file").touch()
    given = payload("claude", event, prompt="go", tool_name="Bash", tool_input={"command": "ls"})
    reply = handle("claude", given, {"BURN_HOME": str(tmp_path / "file" / "state")}, str(tmp_path))
    assert refused(reply.stdout) == is_refused


def test_its_last_valid_values_outlast_a_save_that_removes_the_file(home, system):
    path = system(budget={"dayUsd": 5})
    run = Driver(home)
    run.tool()
    path.unlink()
    run.tool()
    system("{")
    assert Gateway(home).policy().budget.day_usd == 5
