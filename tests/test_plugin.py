import json
import shutil
import subprocess
import tomllib

import pytest

from burnguard.hosts.claude.hook import EVENTS
from tests.helpers import ROOT, box_env

PLUGIN = json.loads((ROOT / ".claude-plugin/plugin.json").read_text())


def test_the_plugin_keeps_up_with_the_package():
    assert tuple(PLUGIN["hooks"]) == EVENTS
    assert PLUGIN["version"] == tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]


@pytest.mark.parametrize("python", [False, True])
def test_it_says_once_that_burn_is_missing(python, tmp_path):
    if python:
        if not (system := shutil.which("python3", path="/usr/bin:/bin")):
            pytest.skip("there is no Python without burn")
        (tmp_path / "python3").symlink_to(system)
    env = box_env(PATH=str(tmp_path), CLAUDE_PLUGIN_ROOT=str(ROOT), CLAUDE_PLUGIN_DATA=str(tmp_path))
    command = ["/bin/sh", "-c", PLUGIN["hooks"]["PreToolUse"][0]["hooks"][0]["command"]]
    first, second = (subprocess.run(command, input=b"{}", env=env, capture_output=True, check=True) for _ in range(2))
    assert "how to install it" in json.loads(first.stdout)["systemMessage"]
    assert not second.stdout + second.stderr
