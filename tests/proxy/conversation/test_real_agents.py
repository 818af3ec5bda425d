"""What real agents sent while a scripted model kept them in a loop. Long texts and the tools' schemas are cut.

The versions are those of `tests/real`, and mini-swe-agent 2.4.6. In aider-chat, a person typed each message.
"""

import json

import pytest

from tests.helpers import CAPTURES


def refusals(world, name):
    world.policy(thresholds={"repeat": {"warn": None, "stop": 3}})
    requests = (CAPTURES / "conversations" / f"{name}.jsonl").read_text().splitlines()
    return [world.ask(json.loads(request)) for request in requests]


@pytest.mark.parametrize(
    ("name", "passed", "repeated"),
    [
        ("claude", 3, "Bash"),
        ("codex", 3, "exec"),
        ("gemini", 3, "run_shell_command"),
        ("opencode", 3, "bash"),
        ("copilot", 3, "bash"),
        ("mini-swe-agent", 3, "bash"),
        ("mini-swe-agent-text", 3, "command"),
        ("aider-failed-edits", 3, "code"),
        ("aider-failed-tests", 4, "code"),  # One request asks for a commit message.
    ],
)
def test_the_third_equal_step_is_refused(world, name, passed, repeated):
    found = refusals(world, name)
    assert not any(found[:passed]) and f"repeated call ({repeated}, same result): 3 " in found[passed]


def test_a_person_at_aider_is_not(world):
    assert refusals(world, "aider-chat") == [""] * 5
