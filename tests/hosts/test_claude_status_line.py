import json
import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from burnguard.hosts.claude.wiring import status_line_command
from burnguard.setup.wiring.command import users_command
from tests.helpers import box_env, burn

OURS = "burn 0/min · rewrites $0.00 · no hooks seen\n"


def shown(command):
    payload = '{"session_id": "s", "cwd": "a\\\\nb"}'
    return subprocess.run(command, shell=True, input=payload, env=box_env(), capture_output=True, text=True).stdout


@given(st.text(), st.booleans())
def test_the_users_command_comes_back_whole(own, windows):
    assert users_command({"command": status_line_command(own, windows=windows)}) == own


@pytest.mark.parametrize(
    ("own", "theirs"),
    [
        (None, ""),
        ("cat; exit 3 # it's mine", '{"session_id": "s", "cwd": "a\\\\nb"}\n'),
        ("printf '%s' \"a  b\"", "a  b\n"),
        ("true", ""),
    ],
)
@pytest.mark.slow
def test_init_keeps_the_users_line_and_uninstall_undoes_it(own, theirs):
    file = Path.home() / ".claude/settings.json"
    file.parent.mkdir()
    setting = {"statusLine": {"type": "command", "command": own, "padding": 2}} if own else {}
    file.write_text(before := json.dumps({"model": "opus"} | setting, indent=4))
    burn("init", "claude", "--statusline", "--write")
    wired = file.read_text()
    assert shown(json.loads(wired)["statusLine"]["command"]) == theirs + OURS
    for again in ((), ("--statusline",)):
        burn("init", "claude", "--write", *again)
        assert file.read_text() == wired
    assert "fail" not in burn("doctor", "--json").stdout
    burn("uninstall")
    assert file.read_text() == before


def test_the_users_line_outlives_burn():
    assert shown(status_line_command("echo mine").replace("statusline.py", "gone.py")) == "mine\n"


@pytest.mark.parametrize("args", [("codex",), ("claude", "--project")])
def test_it_is_only_for_the_users_own_claude_code(args, tmp_path):
    assert "--statusline is for" in burn("init", *args, "--statusline", "--write", check=False, cwd=tmp_path).stderr
