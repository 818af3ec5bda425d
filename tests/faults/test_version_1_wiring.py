"""The commands that the first release's `burn init` wrote into people's settings still work after an upgrade."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from burnguard.gateway import Gateway
from burnguard.gateway.status import session_status
from burnguard.hook.contract import load_host
from burnguard.setup.doctor.trial import trial
from tests.helpers import ROOT, box_env, burn
from tests.hooking import run_hook, spawn

WRITTEN = (Path(__file__).parent / "version-1/hook-commands.json").read_text()
COMMANDS = json.loads(WRITTEN.replace("@PYTHON@", sys.executable).replace("@HOOKS@", str(ROOT.resolve() / "hooks")))
STATUS_LINES = COMMANDS.pop("statusline")


@pytest.mark.slow
@pytest.mark.parametrize("host", COMMANDS)
def test_each_hook_passes_a_harmless_call_and_refuses_a_forbidden_one(host, monkeypatch):
    monkeypatch.setenv("PATH", box_env()["PATH"])
    assert trial(host, COMMANDS[host]) == ("ok", "the installed command refuses a would-be denial", "")


def test_a_spawn_that_two_equal_entries_deliver_counts_once(home):
    """Cursor's settings had the same command for every tool, and again for spawns."""
    (command, *_) = (each for each in COMMANDS["cursor"] if "burn has moved" in each)
    for given in (spawn("cursor") for _ in range(3)):
        for _ in range(2):
            run_hook("cursor", given, ["sh", "-c", command])
    assert session_status(Gateway(home), "s").spawns == 3


def test_the_status_line_is_shown_below_the_users_own():
    alone, wrapped = (
        subprocess.check_output(command, shell=True, input='{"session_id": "s"}', env=box_env(), text=True)
        for command in STATUS_LINES
    )
    assert (alone.startswith("burn 0/min"), wrapped) == (True, f"mine\n{alone}")


@pytest.mark.slow
@pytest.mark.parametrize(
    "host, file, since, addition",
    [
        ("copilot", ".copilot/hooks/burn.json", " waits", "hooks that can wait"),
        ("openclaw", ".openclaw/extensions/burn/index.mjs", "onPause", "a gate that can wait"),
        ("hermes", ".hermes/config.yaml", "plugins:\n  enabled:\n    - burn\n", "a plugin"),
    ],
)
def test_doctor_passes_wiring_that_cannot_pause_and_says_what_it_lacks(home, host, file, since, addition):
    burn("init", host, "--write")
    path = home.parent / file
    commands = json.dumps(COMMANDS[host]) if path.suffix == ".mjs" else ""  # A plugin held a command for each event.
    path.write_text(path.read_text().replace(since, "") + commands)
    assert f"would add {addition}" in " ".join(burn("doctor", host).stdout.split())
    burn("init", host, "--write")
    assert "would add" not in " ".join(burn("doctor", host).stdout.split())


@pytest.mark.slow
@pytest.mark.parametrize(("host", "file"), [("claude", ".claude/settings.json"), ("codex", ".codex/hooks.json")])
def test_a_projects_hooks_still_guard_and_are_replaced_or_removed(home, host, file):
    start, other = (command for command in COMMANDS[host] if "command -v" in command)
    hooks = {event: [{"hooks": [{"type": "command", "command": other}]}] for event in load_host(host).EVENTS}
    hooks["SessionStart"][0]["hooks"][0]["command"] = start
    project = home.parent / "project"
    (path := project / file).parent.mkdir(parents=True)

    def says():
        return " ".join(burn("doctor", host, cwd=project, check=False).stdout.split())

    path.write_text(json.dumps({"hooks": hooks}))
    assert "still guarded. Wiring again would add support for Windows" in (said := says())
    assert "refuses a would-be denial" in said
    burn("init", host, "--project", "--write", cwd=project)
    assert "export PATH" not in path.read_text() and "would add" not in says()
    path.write_text(json.dumps({"hooks": hooks}))
    burn("uninstall", host, "--project", cwd=project)
    assert not path.exists()
