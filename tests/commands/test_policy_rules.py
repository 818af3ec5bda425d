import json

import pytest
from click.testing import CliRunner

from burnguard.commands._policy_rules import rulebook, rules
from burnguard.errors import BurnError
from tests.helpers import burn, write_policy

RULE = {"id": "db.drop", "programs": ["dropdb"], "reason": "it drops a database", "wayForward": "Ask."}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(command, *args):
    result = CliRunner().invoke(command, args, catch_exceptions=False)
    assert result.exit_code == 0
    return result.output


def test_rules_are_those_of_the_policy_or_a_preset(home):
    write_policy(home, guards={"disabledRules": ["disk"], "unprotect": ["go.sum"], "rulebooks": ["aws"]})
    plain, strict = (json.loads(run(rules, "--json", *more)) for more in ([], ["--preset", "strict"]))
    ids, strict_ids = ({each["id"] for each in report["rules"]} for report in (plain, strict))
    assert "aws.delete" in ids
    assert "disk.wipe" not in ids
    assert "go.sum" not in plain["protectedFiles"]
    assert strict_ids - ids == {"npm.force", "git.identity", "source.goForbidPanic", "source.requireErrorBoundary"}
    assert max(map(len, run(rules).splitlines())) <= 80


def test_a_source_rule_asks_unless_the_policy_switches_it_on(home):
    write_policy(home, guards={"astRules": {"noNewFunction": True}})
    answers = {each["id"]: each["answer"] for each in json.loads(run(rules, "--json"))["rules"]}
    assert (answers["source.noDirectEval"], answers["source.noNewFunction"]) == ("ask", "deny")


def test_an_added_rulebook_is_in_force(home, tmp_path):
    write_policy(home, mode="enforce")
    (tmp_path / "db.json").write_text(json.dumps({"description": "Databases", "rules": [RULE]}), encoding="utf-8-sig")
    for name in ("db.json", "k8s", "k8s"):
        run(rulebook, "add", name)
    assert json.loads((home / "burn-policy.json").read_text()) == {
        "mode": "enforce",
        "guards": {"rulebooks": ["db", "k8s"]},
    }
    books = json.loads(run(rulebook, "list", "--json"))["rulebooks"]
    assert {each["name"]: each["active"] for each in books} == {
        **dict.fromkeys(("database", "volume", "cloud", "secrets", "machine"), True),
        "aws": False,
        "db": True,
        "k8s": True,
        "terraform": False,
    }
    assert "db.drop" in burn("check", "--command", "sudo dropdb app", check=False).stdout


@pytest.mark.parametrize(
    ("name", "rule", "said"),
    [
        ("kubernetes", RULE, "aws, k8s, terraform"),
        ("aws.json", RULE, "rename it"),
        ("a.json", RULE | {"answer": "allow"}, "answer"),
    ],
)
def test_a_bad_rulebook_changes_nothing(home, tmp_path, name, rule, said):
    (tmp_path / name).write_text(json.dumps({"description": "", "rules": [rule]}))
    with pytest.raises(BurnError, match=said):
        run(rulebook, "add", name)
    assert not list(home.glob("**/*.json"))
