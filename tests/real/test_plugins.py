"""The relay that JavaScript plugins share, under Node, with a hook that misbehaves."""

import json
import subprocess

import pytest

from burnguard.hosts._shared.plugin_wiring import plugin
from burnguard.setup.wiring.contract import Scope
from tests.helpers import box_env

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
