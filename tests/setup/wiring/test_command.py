import json
import subprocess
import sys

import pytest

from burnguard import hook_scripts
from burnguard.hook.contract import load_host
from burnguard.hosts import HOSTS
from burnguard.setup import wiring
from burnguard.setup.wiring.command import hook_command
from burnguard.setup.wiring.contract import Scope
from tests.helpers import box_env
from tests.hooking import refused


def sh(command, **env):
    return subprocess.run(["sh", "-c", command], input="{}", env=box_env(**env), capture_output=True, text=True)


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize("argv", [["/gone/python", __file__], [sys.executable, "/gone/hook.py"]])
def test_a_hook_that_has_gone_blocks_only_on_purpose(host, closed, argv, tmp_path, monkeypatch):
    monkeypatch.setattr(hook_scripts, "argv", lambda name: argv)
    module = load_host(host)
    shows_notices = host not in ("hermes", "cline")  # Nothing that a hook prints reaches their screens.
    for event in module.EVENTS:
        done, gate = sh(hook_command(host, event, Scope(tmp_path, closed=closed))), event in module.GATES
        assert done.returncode == (2 if gate and closed else 0)
        assert (f"burn init {host} --write" in done.stdout + done.stderr) == (gate and (closed or shows_notices))
        if done.returncode == 0 and done.stdout.startswith("{"):
            assert not refused(done.stdout)
        if done.returncode == 0 and host == "cursor":  # Its `failClosed` refuses an empty reply.
            assert isinstance(json.loads(done.stdout), dict)


def test_any_path_stays_one_word(tmp_path, monkeypatch):
    script = tmp_path / 'it\'s a $HOME; `x` "é".py'
    script.write_text("import sys; print(sys.stdin.read(), sys.argv[1])")
    monkeypatch.setattr(hook_scripts, "argv", lambda name: [sys.executable, str(script)])
    assert sh(hook_command("claude", "Stop", Scope(tmp_path), "an event")).stdout == "{} an event\n"


def test_a_teammate_without_burn_is_told_at_the_start_and_never_blocked(tmp_path):
    for event in load_host("claude").EVENTS:
        done = sh(hook_command("claude", event, Scope(tmp_path, project=True, closed=True)), PATH="/usr/bin:/bin")
        assert (done.returncode, "is not installed" in done.stdout) == (0, event == "SessionStart")


@pytest.mark.parametrize(
    ("host", "closed", "expected"),
    [
        ("claude", False, []),
        ("claude", True, ["UserPromptSubmit", "PreToolUse"]),
        ("codex", True, ["UserPromptSubmit", "PreToolUse"]),
        ("cursor", False, ["preToolUse ^Task$", "subagentStart"]),
        ("cursor", True, ["beforeSubmitPrompt", "preToolUse", "beforeMCPExecution", "subagentStart"]),
    ],
)
def test_the_hosts_own_fail_closed_switch(host, closed, expected, tmp_path):
    (file,) = wiring.load(host).files(Scope(tmp_path, closed=closed))
    switched = [
        f"{event} {group.get('matcher', '')}".strip()
        for event, groups in file.settings["hooks"].items()
        for group in groups
        if group.get("failClosed") or group.get("hooks", [{}])[0].get("onFailure") == "block"
    ]
    assert switched == expected
