"""The relay that JavaScript plugins share, under Node."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from burnguard import hook_scripts
from burnguard.hosts._shared.plugin_wiring import plugin
from burnguard.setup.wiring.contract import Scope
from tests.helpers import BIN, box_env

DRIVER = """
WIRING.argv = ["/bin/sh", "-c", process.argv[2], process.argv[1]];
const hooks = await burn({ client: {}, directory: "/" });
const call = hooks["tool.execute.before"]({ tool: "bash", sessionID: "s" }, { args: { command: "x".repeat(1e6) } });
console.log(JSON.stringify(await call.then(() => false, (error) => error.message)));
"""


@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize(
    ("command", "cause"),
    [("exec sleep 60", "no answer in time"), ("exit 3", "its hook failed"), ("echo nonsense", "not understood")],
)
def test_a_hook_that_fails_blocks_only_when_closed(tmp_path, closed, command, cause):
    file = tmp_path / "plugin.mjs"
    file.write_text(plugin("opencode", Scope(tmp_path, closed=closed), file, timeout=1).text + DRIVER)
    done = subprocess.run(["node", file, command, "run"], env=box_env(), capture_output=True, text=True, timeout=20)
    assert bool(json.loads(done.stdout)) == closed
    assert cause in done.stderr


def refusal_and_notice(tmp_path, scope, **env):
    """Of a call that burn denies."""
    driver = DRIVER.replace('"x".repeat(1e6)', '"git push --force"').split("\n", 2)[2]
    (file := tmp_path / "plugin.mjs").write_text(plugin("opencode", scope, file).text + driver)
    env = box_env(BURN_NO_WORKER="1", **env)
    done = subprocess.run([shutil.which("node"), file, "run"], env=env, capture_output=True, text=True, timeout=60)
    return json.loads(done.stdout), done.stderr


def test_a_committed_plugin_guards_with_burn_and_is_silent_without(tmp_path):
    scope = Scope(tmp_path, project=True, closed=True)
    assert refusal_and_notice(tmp_path, scope, PATH="/nowhere") == (False, "")
    assert "burn DENY" in refusal_and_notice(tmp_path, scope, PATH=str(BIN))[0]
    (folder := Path.home() / ".local/bin").mkdir(parents=True)
    (folder / "burn").write_text(f'#!/bin/sh\nexec {BIN}/burn "$@"\n')  # As a version manager's shim does.
    (folder / "burn").chmod(0o755)
    assert "burn DENY" in refusal_and_notice(tmp_path, scope, PATH="/nowhere")[0]


@pytest.mark.parametrize("closed", [False, True])
def test_a_burn_that_has_moved_says_so_and_refuses_only_when_closed(tmp_path, monkeypatch, closed):
    monkeypatch.setattr(hook_scripts, "argv", lambda name: [sys.executable, "/gone/hook.py"])
    refusal, notice = refusal_and_notice(tmp_path, Scope(tmp_path, closed=closed))
    assert bool(refusal) == closed and "burn has moved" in notice
