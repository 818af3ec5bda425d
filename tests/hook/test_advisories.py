import pytest

from tests.histories import Claude
from tests.hooking import Hooks

REWRITE = {"cache_creation_input_tokens": 300_000, "cache_read_input_tokens": 0}


def start(home, **policy):
    hooks = Hooks("claude", home, **policy)
    root = Claude("s", at=hooks.clock.now - 60_000)
    root.prompt()

    def say(event="Stop", **fields):
        reply = hooks.event(event, transcript_path=str(root.path), **fields)
        assert reply.keys() <= {"systemMessage"} or event == "SessionStart"
        return reply.get("systemMessage", "")

    return root, say


def test_a_large_context_is_said_once_each_time_it_grows_past_the_level(home):
    root, say = start(home)
    heard = []
    for context in (400_000, 510_000, 600_000, 20_000, 520_000):
        root.turn(cache_read_input_tokens=context, cache_creation_input_tokens=0)
        heard.append(say().partition(" tokens")[0][-4:])
    assert heard == ["", "510K", "", "", "520K"]


def test_a_rewrite_is_said_once_however_often_it_is_read(home):
    root, say = start(home)
    root.turn(**REWRITE)
    assert say() == ""  # The first write lost nothing.
    root.turn(id="msg_1", **REWRITE)
    assert say().startswith("burn: a turn rewrote 300K tokens of the prompt cache, $")
    root.turn(id="msg_1", **REWRITE, output=90)
    assert say() == ""


def test_what_a_sub_agents_hook_reads_waits_for_the_person(home):
    root, say = start(home)
    for agent in ("a1", "a2"):
        (child := root.child(agent)).turn(**REWRITE)
        child.turn(**REWRITE)
        assert say("SubagentStop", agent_id=agent) == ""
    assert "2 turns rewrote 600K" in (said := say()) and "(prefix change)" in said


@pytest.mark.parametrize(
    "levels", [{"contextTokens": None, "rewriteUsd": None}, {"contextTokens": 10**6, "rewriteUsd": 99}]
)
def test_the_levels_are_the_policys(home, levels):
    root, say = start(home, advisories=levels)
    for _ in range(2):
        root.turn(cache_creation_input_tokens=600_000, cache_read_input_tokens=0)
    assert say() == "" and not (home / "advice").exists()


def test_a_resumed_sessions_old_rewrites_are_not_news(home):
    root, say = start(home)
    for _ in range(2):
        root.turn(**REWRITE)
    assert say("SessionStart", source="resume") == say() == ""
