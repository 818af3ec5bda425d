"""A copy of burn gets the host in made_up/, an entry script and a row in the table. Nothing else may be needed."""

import json
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from tests.helpers import ROOT, box_env
from tests.histories import Claude

PROXY = """
from mitmproxy.http import Request
from burnguard.events import Decision
from burnguard.proxy.callers import Callers
from burnguard.proxy.refusals import refusal

caller = Callers().identify({"user-agent": "acme/2.0", "x-acme-session": "s"}, "")
answer = refusal(Decision("STOP", True, fault="a test"), "openai", caller, Request.make("POST", "http://localhost"))
print(caller.client, caller.session, answer.status_code)
"""


@pytest.fixture
def python(tmp_path):
    """Runs a Python in which that copy is installed."""
    package = shutil.copytree(ROOT / "shared/burnguard", tmp_path / "site/burnguard")
    shutil.copytree(ROOT / "hooks", package / "hooks")
    shutil.copytree(Path(__file__).with_name("made_up"), package / "hosts/acme2")
    (package / "hooks/acme2.py").write_text('import relay\n\nrelay.main("acme2")\n')
    table = package / "hosts/__init__.py"
    table.write_text(table.read_text().replace('",\n)', '",\n    "acme2",\n)', 1))

    venv.create(tmp_path / "venv", symlinks=True)
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "burn.pth").write_text("\n".join([str(package.parent), *(p for p in sys.path if "site-packages" in p)]))

    def run(*args, **env):
        command = [tmp_path / "venv/bin/python", *args]
        done = subprocess.run(command, env=box_env(**env), input="", capture_output=True, text=True)
        return done.stdout + done.stderr

    return run


@pytest.mark.slow
def test_a_new_host_needs_only_its_folder_its_entry_script_and_a_row(python, home, tmp_path):
    def burn(*args, **env):
        return python("-m", "burnguard", *args, **env)

    def is_refused(*commands):
        call = json.dumps({"hook_event_name": "BeforeTool", "task": "s", "commands": commands})
        return "cancel" in subprocess.check_output([hook], input=call, env=box_env(), text=True)

    hook = home.parent / ".acme/hooks/BeforeTool"
    hook.parent.parent.mkdir()
    (tmp_path / "acme-version-1").touch(0o755)
    assert "found no coding agent" in burn("init", "--write", PATH=str(tmp_path))
    assert "Acme 2: wired in ~/.acme/hooks/BeforeTool" in burn("init", "--write", PATH="/nowhere")

    assert not is_refused("ls", "acme --version", "echo > ~/.acme/notes.md")
    for command in (
        "git push --force",
        f"rm {hook}",
        "echo > ~/.opencode/acme.json",
        "echo > ~/.opencode/plugins/burn.js",
        "echo > /etc/acme/settings.json",
        "cat ~/.acme/token",
        "acme --no-hooks",
        "ACME_HOME=/elsewhere acme",
        "ACME_NO_HOOKS=1 acme",
    ):
        assert is_refused("ls", command), command

    assert json.loads(burn("doctor", "acme2", "--json"))["ok"]
    assert "ACME_NO_HOOKS is set" in burn("doctor", "acme2", ACME_NO_HOOKS="1")
    assert json.loads(burn("conformance", "acme2", "--json"))["ok"]
    assert "Shell commands." in burn("hosts", "acme2")
    assert python("-c", PROXY) == "acme2 s 403\n"

    transcript = Claude(folder=home.parent / ".acme/data")
    transcript.turn()
    (row,) = json.loads(burn("usage", "--by", "host", "--json"))["rows"]
    assert {"acme2", transcript.total} <= {value for value in row.values() if isinstance(value, str | int)}

    hook.chmod(0o600)
    assert "is out of date" in burn("doctor", "acme2", "--json")
    assert "taken out of" in burn("uninstall")
    assert not hook.parent.exists()
