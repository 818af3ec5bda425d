import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from burnguard.hook_scripts import MARK
from burnguard.hosts.claude.hook import EVENTS
from burnguard.setup.wiring import scripts
from burnguard.setup.wiring.launch import Launch
from tests.helpers import BIN, ROOT, box_env
from tests.hooking import refused, shell

PLUGIN = json.loads((ROOT / ".claude-plugin/plugin.json").read_text())
PYTHON_WITHOUT_BURN = Path(sys.executable).resolve()
STORE_STUB = "echo Python was not found >&2; exit 49"


def expected_command(event):
    """PowerShell, which runs it on a Windows without Git Bash, looks for `burn` as a project's hook does."""
    script, starts = '"$CLAUDE_PLUGIN_ROOT/.claude-plugin/hook.sh"', event == "SessionStart"
    in_sh = f"{MARK} [ -f {script} ] || exit 0; {'starts_session=yes; ' * starts}. {script}"
    notice = {"systemMessage": "burn is not installed, so nothing is checked. Its README says how to install it."}
    in_powershell = scripts.powershell(Launch("claude", [], if_missing=json.dumps(notice) * starts), piped=True)
    return scripts.KEEP_PAYLOAD + scripts.with_powershell(in_sh, in_powershell)


def command(event):
    return PLUGIN["hooks"][event][0]["hooks"][0]["command"]


def program(path, code):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{code}\n")
    path.chmod(0o755)


@pytest.fixture
def run(tmp_path):
    def run(*folders, event="PreToolUse"):
        plugin = {"CLAUDE_PLUGIN_ROOT": str(ROOT), "CLAUDE_PLUGIN_DATA": str(tmp_path)}
        env = box_env(PATH=":".join(str(tmp_path / each) for each in folders), BURN_NO_WORKER="1", **plugin)
        given = shell("claude", "git push --force")
        done = subprocess.run(["/bin/sh", "-c", command(event)], input=given, env=env, capture_output=True, timeout=60)
        assert (done.returncode, done.stderr) == (0, b"")
        return done.stdout

    return run


def test_the_plugin_keeps_up_with_the_package():
    assert tuple(PLUGIN["hooks"]) == EVENTS
    assert [command(event) for event in EVENTS] == [expected_command(event) for event in EVENTS]
    assert PLUGIN["version"] == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]


@pytest.mark.parametrize(
    ("python", "said"),
    [(f'exec {PYTHON_WITHOUT_BURN} "$@"', "not installed"), (STORE_STUB, "no Python"), ("exit 0", "no Python")],
)
def test_it_says_what_is_missing_once_and_at_the_start_of_each_session(run, tmp_path, python, said):
    program(tmp_path / "bin/python3", python)
    assert said in json.loads(run("bin"))["systemMessage"]
    assert not run("bin")
    assert said in json.loads(run("bin", event="SessionStart"))["systemMessage"]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "real"), [("python", sys.executable), ("burn", BIN / "burn")])
def test_a_stub_does_not_hide_a_working_install(run, tmp_path, name, real):
    program(tmp_path / "stubs/python3", STORE_STUB)
    program(tmp_path / "real" / name, f'exec {real} "$@"')
    assert refused(run("stubs", "real")) and refused(run("stubs", BIN))


@pytest.mark.parametrize("has_tools", [False, True])
def test_apples_python_is_started_only_if_the_developer_tools_are_there(run, tmp_path, has_tools):
    program(tmp_path / "bin/python3", f": > {tmp_path}/started; exit 1")
    (tmp_path / "bin/python").symlink_to("python3")
    program(tmp_path / "bin/xcode-select", f"echo {tmp_path}" if has_tools else "exit 2")
    assert b"no Python" in run("bin")
    assert (tmp_path / "started").exists() == has_tools
