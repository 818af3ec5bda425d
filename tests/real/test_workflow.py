"""The GitHub Actions workflow, as actionlint sees it."""

import subprocess

from tests.helpers import ROOT, box_env
from tests.real.programs import conda

WORKFLOW = ROOT / ".github/workflows/platforms.yml"


def lint(text):
    command = [conda("actionlint=1.7.12") / "actionlint", "-"]
    done = subprocess.run(command, input=text, env=box_env(), capture_output=True, text=True, timeout=60)
    return done.returncode, done.stdout + done.stderr


def test_actionlint_accepts_the_workflow():
    assert lint(WORKFLOW.read_text()) == (0, "")


def test_actionlint_finds_a_mistake():
    code, said = lint(WORKFLOW.read_text().replace("matrix.os", "matrix.system"))
    assert code == 1 and '"system" is not defined' in said
