"""These payloads follow Cursor's documents. None was recorded from a running Cursor."""

import pytest

from tests.hooking import Hooks, payload, refused, spawn


@pytest.fixture
def hooks(home):
    return Hooks("cursor", home, mode="enforce")


def start(child, parent="s", call=""):
    return payload(
        "cursor", "SubagentStart", parent, subagent_id=child, parent_conversation_id=parent, tool_call_id=call
    )


@pytest.mark.parametrize("gates", ["first", "second", "both", "both, with other ids"])
def test_either_gate_refuses_the_16th_spawn(hooks, gates):
    verdicts = []
    for number in range(17):
        asks = [spawn("cursor", tool_use_id=f"c{number}")] if gates != "second" else []
        asks += [start(f"a{number}", call=f"c{number}" if gates == "both" else "x")] if gates != "first" else []
        verdicts.append({refused(hooks.send(ask)) for ask in asks})
    assert verdicts == [{False}] * 15 + [{True}] * 2
    assert hooks.status().spawns == 15


def test_a_chain_of_parents_gives_depth(hooks):
    assert [refused(hooks.send(start(*link))) for link in ("as", "ba", "cb")] == [False, False, True]


def test_usage_is_missing_until_a_turn_reports_it(hooks):
    hooks.event("Stop", generation_id="g0")
    hooks.call("ls")
    assert (hooks.status().tokens, hooks.status().coverage["usage"]) == (None, "missing")
    for _ in range(2):
        hooks.event("Stop", generation_id="g1", input_tokens=1000, cache_read_tokens=900, output_tokens=50)
    assert (hooks.status().tokens, hooks.status().coverage["usage"]) == (1050, "estimated")


@pytest.mark.parametrize(
    ("event", "fields"),
    [
        ("PreToolUse", {"tool_name": "Read", "tool_input": {"file_path": ".ssh/id_rsa"}}),
        ("PreToolUse", {"tool_name": "Write", "tool_input": '{"file_path": ".burn/burn-policy.json", "content": ""}'}),
        ("PreToolUse", {"tool_name": "Delete", "tool_input": {"file_path": ".burn/burn-policy.json"}}),
        ("BeforeShellExecution", {"command": "git push --force"}),
        ("BeforeReadFile", {"file_path": ".ssh/id_rsa"}),
    ],
)
def test_the_guards_see_each_kind_of_action(hooks, event, fields):
    assert hooks.event(event, **fields)["permission"] == "deny"
