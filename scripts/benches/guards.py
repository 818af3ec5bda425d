"""A verdict of the guards: warm, as the worker gives it, and first in a process, as a hook without a worker does."""

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from burnguard import syntax_trees
from burnguard.guards.action import ActionContext, Edit, Read, Replacement, Shell
from burnguard.guards.judge import judge
from burnguard.policy import Policy
from scripts.benches.measure import Row, medians
from tests.guards.world import World
from tests.helpers import CAPTURES, box_env

_FIRST = """
import sys, time
from burnguard.guards.action import ActionContext, Shell
from burnguard.policy import Policy
start = time.process_time()
from burnguard.guards.judge import judge
place = ActionContext(sys.argv[1] + "/project", "state", {"HOME": sys.argv[1]})
judge(Shell("git add -A && git commit -m x > out.txt"), place, Policy())
print((time.process_time() - start) * 1000)
"""


def run() -> Iterator[Row]:
    world = World(Path(os.environ["HOME"], "guarded"))
    place = ActionContext(str(world.project), str(world.home / ".burn"), world.env)

    def verdict(action):
        return partial(judge, action, place, Policy())

    commands = [json.loads(line)["command"] for line in (CAPTURES / "shell-dev.jsonl").read_text().splitlines()]
    times = medians(*(verdict(Shell(command)) for command in commands), rounds=15)
    parses = medians(*(partial(syntax_trees.parse, command, "bash") for command in commands), rounds=15)
    yield Row("Shell verdict, median of 106 commands", statistics.median(times), "ms", at_most=0.5)
    yield Row("Shell verdicts, all 106", sum(times), "ms", "parsing them alone", sum(parses))
    yield Row("Shell verdict, slowest of 106", max(times), "ms", at_most=1)

    small, large = (Shell("cat > a.md <<'E'\n" + "a line of a long document\n" * n + "E") for n in (4_000, 40_000))
    one, ten = medians(verdict(small), verdict(large), rounds=9)
    yield Row("Shell verdict, 1 MB here-document", ten, "ms", "100 kB", one, at_most=12)
    hostile = ("a|" * 2990, "a=(" * 2990, "a;" * 60_000, "for a in 1 2 3 4 5 6; do " * 4800)
    worst = max(medians(*(verdict(Shell(text)) for text in hostile), rounds=1))
    yield Row("Shell verdict, slowest hostile input, judged in a child process", worst, "ms", at_most=2000)

    bump = Edit("package.json", (Replacement("1.0.0", "1.0.1"),))
    for what, action in (("Read", Read("src/app.ts")), ("Edit", Edit("README.md")), ("Manifest edit", bump)):
        yield Row(f"{what} verdict", medians(verdict(action), rounds=200)[0], "ms", at_most=1)

    first = [sys.executable, "-c", _FIRST, str(world.home)]
    firsts = [float(subprocess.check_output(first, env=box_env(), cwd=world.project)) for _ in range(9)]
    yield Row("First shell verdict of a process, with imports (CPU)", statistics.median(firsts), "ms", at_most=20)
