"""The administrator's guard rules hold whatever the user's policy says, and nobody lifts them."""

import json
import re

import pytest

from burnguard.errors import BurnError
from tests.person import Work, printed_line, type_in

FILES = {"tsconfig.json": '{"compilerOptions": {"strict": true}}', "terms.md": "Terms\n", "a.py": ""}
FORCE = "git push --force origin feature"
RULES = [
    ({"mode": "enforce"}, FORCE),
    ({"forbiddenBashPatterns": ["npm\\s+publish"]}, "npm publish"),
    ({"protectedFiles": ["terms.md"]}, "echo a >> terms.md"),
    ({"protectedFiles": ["tsconfig.json"]}, "sed -i s/true/false/ tsconfig.json"),
    ({"preset": "security-hard"}, "npm install --force a"),
    ({"astRules": {"pythonForbiddenCalls": ["open"]}}, "echo 'open(a)' > a.py"),
    ({"actions": [{"action": "bash", "decision": "deny"}]}, "ls"),
]
LOOSE = {
    "mode": "off",
    "disabledRules": ["*"],
    "unprotect": ["*"],
    "override": True,
    "actions": [{"action": "*", "decision": "allow"}],
}


def refusal_id(work):
    return re.search(r"\b[bcdfghjkmnpqrstvwxz]{7}\b", type_in("burn audit --json"))[0]


@pytest.mark.parametrize("users", [{}, LOOSE])
@pytest.mark.parametrize(("guards", "command"), RULES)
def test_it_is_denied_and_no_resume_lifts_it(home, system, guards, command, users):
    system(guards=guards, administrator={"contact": "it@example.com"})
    work = Work(home, FILES, guards=users)
    work.event("UserPromptSubmit", prompt="go")
    reply = work.ask(command)
    assert reply.verdict == "deny"
    assert "ask it@example.com" in reply.person
    assert "run this yourself" not in reply.person
    for option in ("--once", "--always", "--for 1h"):
        with pytest.raises(BurnError, match=r"ask it@example\.com"):
            type_in(f"burn resume {refusal_id(work)} {option}")
    assert "still holds" in type_in("burn resume --all --for 1000d")
    assert work.ask(command).verdict == "deny"
    assert work.replays()


def test_an_approval_from_before_does_not_count(home, system):
    path = system()
    work = Work(home, FILES)
    work.mode = "bypassPermissions"
    type_in(f"burn resume {work.ask(FORCE).id} --always")
    assert work.ask(FORCE).verdict == "allow"
    path.write_text('{"guards": {"mode": "enforce"}}')
    assert work.ask(FORCE).verdict == "deny"


@pytest.mark.parametrize(
    "policy",
    [
        {"guards": {"forbiddenBashPatterns": ["npm publish"]}},
        {"guards": {"mode": "enforce"}, "administrator": {"mayLift": ["git.push"]}},
        {"guards": {"mode": "enforce"}, "administrator": {"mayLift": ["guards"]}},
        {"guards": {"mode": "enforce"}, "administrator": {"mayLift": True}},
    ],
)
def test_other_rules_are_the_users_to_lift(home, system, policy):
    system(**policy)
    work = Work(home, FILES)
    work.mode = "bypassPermissions"
    type_in(printed_line(work.ask(FORCE).person))
    assert [work.ask(FORCE).verdict for _ in range(2)] == ["allow", "deny"]


def test_the_user_can_still_switch_off_a_rule_that_the_administrator_has_not_set(home, system):
    system(guards={"forbiddenBashPatterns": ["npm publish"]})
    assert Work(home, FILES, guards={"disabledRules": ["git"]}).ask(FORCE).verdict == "allow"


def test_the_administrators_rulebook_is_not_the_users_to_replace(home, system):
    folder = system(guards={"rulebooks": ["ours"]}).parent
    work = Work(home, FILES)
    for place, program in ((folder, "deploy"), (home, "other")):
        (place / "rulebooks").mkdir()
        rule = {"id": "ours.deploy", "programs": [program], "reason": "It is live.", "wayForward": "Ask."}
        (place / "rulebooks/ours.json").write_text(json.dumps({"description": "Ours", "rules": [rule]}))
    assert "ask your administrator" in work.ask("deploy now").person


def test_the_administrators_hold_can_be_approved(home, system):
    system(guards={"actions": [{"action": "bash", "decision": "hold"}]})
    work = Work(home, FILES)
    type_in(printed_line(work.ask("ls").person))
    assert work.ask("ls").verdict == "allow"


@pytest.mark.parametrize(
    "command",
    [
        "echo {} | sudo tee /etc/burn/burn-policy.json",
        "sudo rm -r /etc/burn",
        "sudo mv /etc/burn /tmp/old",
        "sudo chmod 000 /etc/burn",
        "cd /etc/burn && sudo sed -i s/5/500/ burn-policy.json",
        "sudo rm /etc/claude-code/managed-settings.d/50-burn.json",
        "echo '' > /etc/codex/requirements.toml",
    ],
)
def test_an_agent_cannot_change_the_administrators_files(home, system, command):
    system(budget={"dayUsd": 5}, administrator={"mayLift": True})
    work = Work(home, FILES, guards=LOOSE)
    type_in("burn resume --all --for 1h")
    assert work.ask(command).verdict == "deny"
    assert work.tool("Write", file_path="/etc/burn/burn-policy.json", content="{}").verdict == "deny"
    assert work.ask("cat /etc/burn/burn-policy.json").verdict == "allow"
