import json

import pytest
from click.testing import CliRunner

from burnguard.commands.conformance import command
from burnguard.hook.contract import Reply
from burnguard.hook.transcripts import SessionTranscripts
from burnguard.hosts.claude import hook as claude
from burnguard.setup import conformance
from tests.helpers import burn, write_policy

STEPS = {"storm": (24, 41), "burst": (8, 16), "depth": (None, 3), "grind": (14, 21), "mixed": (24, 41)}


@pytest.mark.slow
def test_every_door_gives_the_same_steps_whatever_the_users_policy(home):
    write_policy(home, thresholds={"depth": {"stop": 1}})
    (home.parent / "burn-policy.json").write_text('{"thresholds": {"depth": {"stop": 1}}}')
    results = json.loads(burn("conformance", "--json").stdout)["results"]
    seen = {(r["door"], r["runaway"]): r["seen"] and (r["seen"]["warn"], r["seen"]["stop"]) for r in results}
    for door in ("claude", "codex", "cursor", "proxy", "api"):
        assert {name: seen[door, name] for name in STEPS} == STEPS | ({"grind": None} if door == "cursor" else {})
    later = {"dollars": (5, 11), "repeat": (5, 10), "compact": (3, 5), "sessions": (10, 20), "plan": (80, 95)}
    assert {name: seen["codex", name] for name in later} == later
    assert [path.name for path in home.iterdir()] == ["burn-policy.json"]


@pytest.mark.parametrize(
    ("broken", "wrong"),
    [
        ((claude, "reply", lambda event, answer: Reply()), {"burst", "grind"}),
        ((SessionTranscripts, "read_new", lambda self: None), {"grind"}),
    ],
)
def test_a_broken_door_fails(broken, wrong, monkeypatch):
    monkeypatch.setattr(*broken)
    monkeypatch.setattr(conformance, "RUNAWAYS", [r for r in conformance.RUNAWAYS if r.name in ("burst", "grind")])
    done = CliRunner().invoke(command, ["claude"])
    assert done.exit_code == 1
    assert {line.split()[1] for line in done.stdout.splitlines() if line.startswith("WRONG")} == wrong
