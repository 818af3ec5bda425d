"""Random commands and real code. `World.judge` fails on any failure that the guards contain.

`FUZZ=20 pytest tests/guards/shell/test_fuzz.py` tries twenty times as many.
"""

import random
import sysconfig
from pathlib import Path

import pytest

from tests.faults.mutate import TIMES
from tests.guards.shell import grammars
from tests.helpers import ROOT


def assert_hides_nothing(world, text):
    assert {"git.push.force", "shell.unparsed"} & set(world.rules(f"git push -f\n{text}")), text


@pytest.mark.parametrize("generate", [grammars.random_line, grammars.changed_example])
def test_command_lines(world, generate):
    chance = random.Random(TIMES)
    for _ in range(400 * TIMES):
        text = generate(chance)
        assert world.judge(text, preset="strict", rulebooks=["aws", "k8s", "terraform"]).faults == ()
        assert_hides_nothing(world, text)


@pytest.mark.parametrize("interpreter", grammars.SCRIPTS)
def test_inline_scripts(world, interpreter):
    chance = random.Random(TIMES)
    for _ in range(300 * TIMES):
        assert_hides_nothing(world, grammars.one_liner(chance, interpreter))


@pytest.mark.parametrize(
    ("interpreter", "folder", "glob"),
    [("python3 -c", sysconfig.get_path("stdlib"), "*.py"), ("node -e", ROOT / "shared", "**/*.js")],
    ids=["python", "javascript"],
)
def test_pieces_of_real_code(world, interpreter, folder, glob):
    chance, files = random.Random(TIMES), sorted(Path(folder).glob(glob))
    for _ in range(100 * TIMES):
        lines = chance.choice(files).read_text(encoding="utf-8").splitlines()
        start = chance.randrange(len(lines))
        assert_hides_nothing(world, grammars.running(interpreter, "\n".join(lines[start : start + 40]), chance))
