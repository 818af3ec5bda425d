"""Which prompts the hooks take for headless ones. tests/real/test_headless.py asks the hosts themselves."""

import json
import os
from pathlib import Path

import pytest

from burnguard import events as e
from burnguard.gateway import Gateway
from burnguard.hook.handler import handle
from burnguard.store.journal import Position
from tests.helpers import box_env
from tests.hooking import payload

SCRIPTED = {"CLAUDE_CODE_ENTRYPOINT": "sdk-cli"}


def recorded(host, given, **env):
    handle(host, given if isinstance(given, bytes) else json.dumps(given).encode(), box_env(**env), os.getcwd())
    records = [item for _, item in Gateway().journal.read(Position()) if isinstance(item, e.Record)]
    return [record.event for record in records if isinstance(record.event, e.Prompt)][-1]


def claude(text, folder=".", **env):
    return recorded("claude", payload("claude", "UserPromptSubmit", e.new_id(), prompt=text, cwd=folder), **env)


def test_a_prompt_is_known_by_its_text_and_its_projects_path_and_the_text_is_not_stored(home):
    for folder in ("a/shop/.git", "a/shop/src", "b/shop/.git"):
        Path(folder).mkdir(parents=True)
    first = claude("a secret task", "a/shop", **SCRIPTED)
    again = claude("a secret task\n", "a/shop/src", **SCRIPTED)
    assert first.headless and (first.project, first.headless) == (again.project, again.headless)
    assert claude("another task", "a/shop", **SCRIPTED).headless != first.headless
    assert claude("a secret task", "b/shop", **SCRIPTED).project != first.project
    typed = claude("a secret task", "a/shop")
    assert (typed.project, typed.headless) == (first.project, "")
    assert not any(b"secret task" in path.read_bytes() for path in home.rglob("*") if path.is_file())


@pytest.mark.parametrize(("source", "is_headless"), [("exec", True), ("cli", False), ({"subagent": "review"}, False)])
def test_where_codex_itself_is_not_found_its_rollout_tells(source, is_headless):
    rollout = Path("rollout-s.jsonl").absolute()
    rollout.write_text(json.dumps({"type": "session_meta", "payload": {"id": "s", "source": source}}) + "\n")
    given = payload("codex", "UserPromptSubmit", prompt="go", transcript_path=str(rollout))
    assert bool(recorded("codex", given).headless) == is_headless


@pytest.mark.parametrize("event", [{"headless": True, "prompt": "go"}, {}])
def test_openclaws_plugin_says_so(event):
    given = {"hook_event_name": "before_agent_run", "session": {"key": "s"}, "trigger": "user", "event": event}
    assert bool(recorded("openclaw", given).headless) == bool(event)


@pytest.mark.parametrize("platform", ["cron", "telegram"])
def test_a_cron_job_of_hermes_is_headless(platform):
    given = {
        "hook_event_name": "pre_llm_call",
        "session_id": "s",
        "extra": {"platform": platform, "user_message": "go"},
    }
    assert bool(recorded("hermes", given).headless) == (platform == "cron")
