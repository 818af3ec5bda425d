"""A state directory as the first release wrote it. Every later one must open it, so never change these figures."""

import json
import shutil
from pathlib import Path

import pytest

from burnguard import events
from burnguard.breaker.state import Piece
from burnguard.gateway.prune import prune
from burnguard.reports.budget import standings
from burnguard.store.holds import Hold
from burnguard.store.journal import Header
from tests.driver import Driver
from tests.helpers import Clock, burn, burn_json, write_policy

SAMPLE = Path(__file__).parent / "version-1"
FIGURES = [3, 1, 6234, 70, 1.5, "app"]
KINDS = """Joined SessionStart SessionEnd Prompt Spawn SpawnRefused AgentStart AgentStop Tool ToolResult Call Usage
           CallEnd Gap Compaction PlanUsage Override Allowance PolicySet"""


@pytest.fixture
def run(home):
    shutil.copytree(SAMPLE / "state", home)
    return Driver(home, "pruned", Clock(1_790_777_700_000))


def figures():
    keys = ("spawns", "depth", "tokens", "estimatedTokens", "usd", "project")
    return {session["id"]: [session[key] for key in keys] for session in burn_json("status")["sessions"]}


def test_it_opens_whole(run):
    assert run.gateway.journal.verify() == (35, [])
    assert {type(record.event).__name__ for record in run.gateway.journal.records()} == set(KINDS.split())
    assert figures() == {"pruned": FIGURES, "recent": FIGURES}
    assert burn_json("replay") == {"records": 27, "decisions": 11, "differences": [], "damage": []}
    tokens = {row["key"]: row["tokens"] for row in burn_json("usage", "--by", "session")["rows"]}
    assert tokens == {"pruned": 6234, "recent": 6234, "claude-session": 20_100, "codex-session": 3050}


def test_every_class_and_field_keeps_its_stored_name():
    classes = {piece.KIND: piece for piece in Piece.__subclasses__()} | vars(events) | {"Hold": Hold, "Header": Header}
    for line in (SAMPLE / "names.txt").read_text().splitlines():
        kind, _, fields = line.partition(":")
        assert set(fields.split()) <= set(classes[kind].__struct_encode_fields__), kind


def test_its_export_verifies_with_its_public_key_alone():
    assert burn_json("receipts", "verify", SAMPLE / "receipts.jsonl", "--key", SAMPLE / "burn.pub")["receipts"] == 16


def test_what_it_pruned_counts_toward_a_new_kind_of_budget(run, home):
    write_policy(home, budget={"monthTokens": 1, "hosts": {"claude": {"weekTokens": 1}}})
    month, _ = standings(run.gateway, run.gateway.policy().budget)
    assert month.spent == sum(month.by_host.values()) == 2 * (6234 + 70)


def test_work_goes_on_from_it(run):
    assert run.other("recent").spawn().blocked and run.spawn().blocked
    prune(run.gateway, 0)
    assert figures()["recent"] == FIGURES
    assert burn("receipts", "key").stdout == (SAMPLE / "burn.pub").read_text()
    assert burn_json("receipts", "verify")["receipts"] == 18


def test_replay_under_a_tighter_policy_gives_the_findings_of_the_first_release(run):
    printed = burn("replay", "--json", "--policy", SAMPLE / "tight-policy.json", TZ="UTC").stdout
    replayed = json.loads(printed, object_pairs_hook=lambda pairs: dict(p for p in pairs if p != ("assumedUsd", 0)))
    assert replayed == json.loads((SAMPLE / "tight-replay.json").read_text())
