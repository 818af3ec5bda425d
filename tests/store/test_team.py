import json
import os
import subprocess

import pytest

from burnguard.breaker.limits import MERGE_RULES
from burnguard.gateway import Gateway
from burnguard.policy import Policy
from burnguard.store.team import team_policy, trust
from tests.helpers import box_env, burn, burn_json, write_policy

TEAM = json.dumps({"budget": {"dayUsd": 5}, "guards": {"mode": "off"}}, indent=1)


def git(root, *words):
    identity = ["-c", "user.name=t", "-c", "user.email=t@example.com"]
    subprocess.run(["git", *identity, *map(str, words)], cwd=root, env=box_env(), check=True, capture_output=True)


def commit(root):
    git(root, "add", "-A")
    git(root, "commit", "-m", "policy")


@pytest.fixture
def file(tmp_path):
    root = tmp_path / "project"
    git(tmp_path, "init", root)
    (root / "burn-policy.json").write_text(TEAM)
    commit(root)
    return root / "burn-policy.json"


def state(home, root):
    team = Gateway(home).team(str(root))
    return team.policy.budget.day_usd, team.policy.guards.mode, team.drift


def test_a_cloned_policy_tightens_and_cannot_switch_burn_off(home, file):
    assert state(home, file.parent) == (5, "enforce", None)
    assert not home.exists()


def test_trust_is_for_one_content_one_project_and_one_key(home, file, tmp_path):
    root = file.parent
    trust(home, str(root), str(file))
    assert state(home, root) == (5, "off", None)
    git(tmp_path, "clone", root, "other")
    assert state(home, tmp_path / "other") == (5, "enforce", None)
    file.write_text(TEAM + " ")
    assert state(home, root) == (5, "enforce", "modified")
    file.write_text(TEAM)
    (home / "secret.key").unlink()
    assert state(home, root) == (5, "enforce", None)


@pytest.mark.parametrize(
    ("change", "day", "drift", "invalid"),
    [
        (lambda file: file.write_text('{"budget": {"dayUsd": 500}}'), 5, "modified", False),
        (lambda file: file.write_text('{"budget": {"dayUsd": 2}}'), 2, "modified", False),
        (lambda file: file.write_bytes(TEAM.replace("\n", "\r\n").encode()), 5, None, False),
        (lambda file: file.unlink(), 5, "deleted", False),
        (lambda file: git(file.parent, "rm", file.name), 5, "deleted", False),
        (lambda file: file.write_text("{"), 5, "modified", True),
        (lambda file: file.write_text(" " * 2_000_000 + "{}"), 5, "modified", True),
        (lambda file: (file.unlink(), os.mkfifo(file)), 5, "modified", True),
        (lambda file: (file.unlink(), file.symlink_to("/dev/zero")), 5, "modified", True),
    ],
)
def test_no_change_to_the_file_takes_a_committed_rule_away(home, file, change, day, drift, invalid):
    state(home, file.parent)
    change(file)
    assert state(home, file.parent) == (day, "enforce", drift)
    team = team_policy(home, str(file.parent), Policy(), MERGE_RULES)
    assert (bool(team.warning), bool(team.problems)) == (invalid, bool(drift))


def test_a_commit_or_trust_makes_an_edit_count(home, file):
    file.write_text('{"budget": {"dayUsd": 50}}')
    assert state(home, file.parent)[0] == 5
    commit(file.parent)
    assert state(home, file.parent) == (50, "enforce", None)
    file.write_text('{"budget": {"dayUsd": 70}}')
    trust(home, str(file.parent), str(file))
    assert state(home, file.parent) == (70, "enforce", "modified")


def test_linked_worktrees_share_the_policy_and_the_trust(home, file, tmp_path):
    linked = tmp_path / "linked"
    git(file.parent, "worktree", "add", linked)
    trust(home, str(file.parent), str(file))
    assert state(home, linked) == (5, "off", None)
    (linked / file.name).write_text('{"budget": {"dayUsd": 1}}')
    commit(linked)
    assert state(home, linked) == (1, "enforce", None)
    (linked / file.name).unlink()
    commit(linked)
    assert state(home, linked)[0] == 5


def test_outside_a_repository_and_before_the_first_commit(home, tmp_path):
    assert Gateway(home).team(str(tmp_path)).file is None
    (tmp_path / "burn-policy.json").write_text(TEAM)
    assert state(home, tmp_path) == (5, "enforce", None)
    git(tmp_path, "init")
    assert state(home, tmp_path) == (5, "enforce", "uncommitted")


def test_the_users_own_file_is_no_team_policy(home):
    write_policy(home, onStop="true")
    assert Gateway(home).team(str(home)).file is None


def test_the_commands(home, file):
    below = file.parent / "src"
    below.mkdir()
    shown = burn_json("policy", cwd=below)
    assert shown["sources"]["budget.dayUsd"] == "team"
    assert [(each["key"], each["value"]) for each in shown["ignored"]] == [("guards.mode", "off")]
    assert "it would weaken the guards" in burn("policy", cwd=below).stdout
    assert 'guards.mode is now "off"' in burn("policy", "trust", cwd=below).stdout
    assert burn_json("status", cwd=below)["blocking"] == ["budget"]
    burn("policy", "trust", "--revoke", cwd=below)
    assert burn_json("status", cwd=below)["blocking"] == ["budget", "guards"]
    file.write_text("{")
    assert "drift" in burn("status", cwd=below).stdout
    assert burn_json("status", cwd=below)["teamPolicy"]["drift"] == "modified"
    assert "line 1" in burn("policy", "trust", cwd=below, check=False).stderr
    assert "no team policy" in burn("policy", "trust", check=False).stderr


def test_a_hook_applies_the_teams_rules(home, file):
    file.write_text('{"guards": {"mode": "off", "astRules": {"goForbidPanic": true}}}')
    commit(file.parent)
    call = {"file_path": str(file.parent / "a.go"), "content": "package a\nfunc f() { panic(1) }"}
    payload = {"session_id": "s", "cwd": str(file.parent), "hook_event_name": "PreToolUse", "tool_name": "Write"}
    done = burn("hook", "claude", input=json.dumps(payload | {"tool_input": call}), check=False, BURN_NO_WORKER="1")
    assert "source.goForbidPanic" in done.stdout + done.stderr


@pytest.mark.parametrize("how", ["commit", "another worktree", "packed"])
def test_a_repository_is_known_to_have_no_policy_only_until_head_moves(home, file, tmp_path, how):
    main, root = file.parent, tmp_path / "linked"
    git(main, "branch", "with")
    git(main, "rm", file.name)
    commit(main)
    git(main, "worktree", "add", "-b", "work", root)
    git(main, "pack-refs", "--all")
    Gateway(home).record()

    def caps_and_git():
        done = burn("status", "--json", cwd=root, PYTHONPROFILEIMPORTTIME="1")
        return len(json.loads(done.stdout)["caps"]), "burnguard.git\n" in done.stderr

    assert [caps_and_git(), caps_and_git()] == [(0, True), (0, False)]
    if how == "commit":
        git(root, "reset", "--soft", "with")
    else:
        git(main, "update-ref", "refs/heads/work", "with")
    if how == "packed":
        git(main, "pack-refs", "--all")
    assert caps_and_git() == (1, True)
