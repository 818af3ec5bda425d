import json

import pytest

from burnguard.policy import Policy
from burnguard.reports.past.events import read_history
from burnguard.reports.past.replay import replay_history
from tests.helpers import burn, burn_json
from tests.histories import CAPTURED, START, VARIABLES, Claude, Codex, captured

DOLLAR = {"input_tokens": 200_000, "cache_creation_input_tokens": 0, "cache_read_input_tokens": 0, "output": 0}


def replayed(**options):
    return replay_history(read_history(Policy(), **options), Policy())


def stopped_by():
    return [line.stop.limit for line in replayed().sessions if line.stop]


@pytest.mark.parametrize("truth", CAPTURED, ids=lambda path: f"{path.parts[-4]}-{path.parts[-2]}")
def test_captured_sessions_have_their_true_tokens_and_spawns(truth):
    host, total, tokens = captured(truth)
    past = replayed(env={VARIABLES[host]: str(truth.parent)})
    assert sum(line.tokens for line in past.sessions) == total
    assert {t.id: t.spawns for t in past.sessions} == {id: len(agents.keys() - {""}) for id, agents in tokens.items()}


@pytest.mark.parametrize(
    ("text", "marks", "stops"),
    [
        ("go on", {}, False),
        ([{"type": "text", "text": "go on"}], {"origin": {"kind": "human"}}, False),
        ("<task-notification>done", {}, True),
        ([{"type": "text", "text": "\n<scheduled-task>"}], {}, True),
        ("go on", {"isMeta": True}, True),
        ("go on", {"origin": {"kind": "task-notification"}}, True),
        ("go on", {"isCompactSummary": True}, True),
    ],
)
def test_only_a_person_clears_unattended_spend(text, marks, stops):
    root = Claude(model="claude-opus-4-6")
    for number in range(80):
        if number % 20 == 0:
            root.line("user", message={"role": "user", "content": text}, **marks)
        root.turn(**DOLLAR)
    past = replayed()
    assert (past.stopped, past.after_stop.usd, past.usd) == (stops, 30 * stops, 80)


def test_what_a_person_types_during_a_turn_counts():
    root = Claude(model="claude-opus-4-6")
    for _ in range(80):
        root.line("attachment", attachment={"type": "queued_command", "prompt": "also this", "commandMode": "prompt"})
        root.turn(**DOLLAR)
    assert stopped_by() == []


def test_spawns_and_depth():
    wide, deep = Claude("wide"), Claude("deep", at=START + 10**7)
    wide.turn()
    for number in range(20):
        wide.wait(5)
        wide.child(f"a{number}").turn()
    deep.turn()
    for depth in (1, 2, 3):
        deep.child(f"d{depth}", spawnDepth=depth).turn()
    assert [(t.id, t.stop.limit, t.stop.spawns) for t in replayed().sessions] == [
        ("wide", "spawnRate", 15),
        ("deep", "depth", 2),
    ]


@pytest.mark.parametrize(
    ("command", "result", "between", "expected"),
    [
        ("npm test", "1 failed in {n}.2s", None, ["repeat"]),
        ("npm test", "failed {n}", None, []),
        ("sleep 30; gh run view", "pending", None, []),
        ("npm test", "failed", ("Edit", "file_path", "/work/app/{n}.js"), []),
        ("npm test", "failed", ("Bash", "command", "sed -i s/a/{n}/ app.js"), []),
        ("npm test", "failed", ("Bash", "command", "grep {n} app.js"), ["repeat"]),
    ],
)
def test_loops(command, result, between, expected):
    root = Claude()
    for n in range(10):
        root.tool("Bash", result.format(n=n), command=command, description=f"try {n}")
        if between:
            root.tool(between[0], "ok", **{between[1]: between[2].format(n=n)})
    assert stopped_by() == expected


def test_depth_from_the_results_where_the_host_left_no_notes():
    parent = Claude()
    for agent in "abc":
        parent.tool("Agent", "done", echo={"agentId": agent})
        parent = parent.child(agent)
    parent.turn()
    assert stopped_by() == ["depth"]


def test_a_loop_in_codex():
    log = Codex()
    for n in range(10):
        log.tool("npm test", [{"text": json.dumps({"chunk_id": n, "output": "failed"}, separators=(",", ":"))}])
    assert stopped_by() == ["repeat"]


def test_compactions():
    root = Claude()
    for n in range(6):
        root.line("system", subtype="compact_boundary")
        root.line("user", message={"role": "user", "content": "summary"}, isCompactSummary=True)
        root.tool("Bash", "ok", command=f"echo {n}")
    assert stopped_by() == ["compaction"]


def test_a_storm_of_sessions():
    for number in range(22):
        Claude(f"s{number}", at=START + number * 1000).turn()
    assert stopped_by() == ["sessions"] * 3


def test_a_glance_takes_the_newest_sessions_that_fit():
    logs = [Claude(f"s{number}") for number in range(3)]
    for log in logs:
        log.turn()
    assert read_history(Policy(), most_bytes=logs[0].path.stat().st_size * 2).left_out == 1


def test_the_command_takes_another_policy(tmp_path, home):
    Claude(model="claude-opus-4-6").tool("Bash", "secret-result", command="ls")
    (tmp_path / "p.json").write_text('{"thresholds": {"sustained": {"warnTokens": null, "stopTokens": 5}}}')
    assert burn_json("replay", "--history")["stopped"] == 0
    text = burn("replay", "--history", "--policy", tmp_path / "p.json").stdout
    assert "1 would have been stopped" in text and "localCompute" in text and not (home / "journal").exists()
