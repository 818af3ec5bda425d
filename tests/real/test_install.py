"""burn as a new user gets it: installed from git into a path with a space, and run away from the checkout."""

import json
import subprocess
import sys

from burnguard.hook_scripts import QUICK_START
from tests.helpers import ROOT, box_env
from tests.real.network import for_installing
from tests.real.programs import run


def test_an_install_from_git_works_outside_the_checkout(tmp_path):
    venv = tmp_path / "my tools"
    with for_installing():
        run(sys.executable, "-m", "venv", venv)
        run(venv / "bin/python", "-m", "pip", "install", "--quiet", f"git+{ROOT.as_uri()}")

    def burn(*args):
        env = box_env(PATH=f"{venv}/bin:/usr/bin:/bin")
        done = subprocess.run([venv / "bin/burn", *args], cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    assert "burn STOP" in burn("demo")
    assert str(ROOT) not in burn("init", "claude")
    assert (venv / QUICK_START).is_file()
    burn("init", "claude", "--write")
    burn("doctor", "claude")  # It sends a denial through the installed command.
    assert json.loads(burn("pricing", "claude-sonnet-4-5", "--json"))
    burn("conformance")
