import pytest

from burnguard.proxy.callers import Caller, Callers

CODEX = {"session-id": "root", "thread-id": "child"}


@pytest.mark.parametrize(
    ("headers", "in_path", "expected"),
    [
        ({}, "", Caller()),
        ({"x-session-id": "some other program's"}, "", Caller()),
        ({"x-burn-session": "a%20b", "x-agentguard-session": "b"}, "c", Caller(session="a b", hosts_session="")),
        ({"x-claude-code-session-id": "own"}, "c", Caller("claude", "c", tree=True, hosts_session="own")),
        ({"user-agent": "GeminiCLI-tui/0.72.0"}, "", Caller("gemini")),
        ({"x-interaction-type": "conversation-subagent", "x-initiator": "agent"}, "", Caller("copilot", relayed=True)),
        ({"session_id": "old", "originator": "codex_cli_rs"}, "", Caller("codex", "old")),
    ],
)
def test_identify(headers, in_path, expected):
    assert Callers().identify(headers, in_path) == expected


def test_codexs_own_helpers_are_no_spawns():
    assert not Callers().identify(CODEX | {"x-openai-subagent": "guardian"}, "").spawned


def test_damaged_codex_metadata_leaves_the_depth_to_the_parent():
    caller = Callers().identify(CODEX | {"x-codex-parent-thread-id": "other", "x-codex-turn-metadata": "{"}, "")
    assert (caller.parent, caller.depth, caller.spawned) == ("other", None, True)
