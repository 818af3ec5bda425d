"""Source rules, the injection scan and the team policy, each beside the least that its job needs."""

import ast
import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from importlib.metadata import distributions
from pathlib import Path

from burnguard import syntax_trees
from burnguard.gateway import Gateway
from burnguard.guards.faults import Faults
from burnguard.guards.injection import scan
from burnguard.guards.source import introduced
from burnguard.policy.guards import AstRules, Guards
from scripts.benches.measure import Row, medians
from tests.helpers import box_env

_FUNCTIONS = {
    "a.ts": "export function f{0}(a: number, b: string[]) {{\n  const x = b.map((v) => v + a);\n"
    "  if (x.length > {0}) return x;\n  return g(x, {{ k: 1 }});\n}}\n",
    "a.py": "def f{0}(a: int, b: list[str]):\n    x = [v + a for v in b]\n    if len(x) > {0}:\n"
    "        return x\n    return g(x, k=1)\n",
}
_FIRST_SCAN = """
import sys, time
from burnguard.guards.injection import Guards, scan
text, start = sys.stdin.read(), time.process_time()
scan(text, Guards())
print((time.process_time() - start) * 1000)
"""


def run() -> Iterator[Row]:
    yield from _source()
    yield from _injection()
    yield from _team()


def _source() -> Iterator[Row]:
    for path, function in _FUNCTIONS.items():
        code = "".join(function.format(number) for number in range(200))
        parse = partial(ast.parse, code) if path == "a.py" else partial(syntax_trees.parse, code, "typescript")
        for what, before, after in (
            ("nothing to match", "", code),
            ("eval in a string", "", code + "log('eval(x)')\n"),
            ("an eval added", code, code + "eval(x)\n"),
            ("an eval moved", "eval(x)\n" + code, code + "eval(x)\n"),
        ):
            check = partial(introduced, path, before, after, AstRules(), Faults(os.environ["BURN_HOME"]))
            ours, floor = medians(check, parse)
            yield Row(f"1,000 lines of {path}, {what}", ours, "ms", f"one parse {floor:.1f} ms", at_most=14)


def _injection() -> Iterator[Row]:
    readmes = "".join(sorted(each.read_text("METADATA") or "" for each in distributions()))
    # A finding would end the scan early.
    prose = "\n\n".join(part for part in readmes.split("\n\n") if not scan(part, Guards()))
    for what, text in (
        ("READMEs", prose),
        ("source code", Path(ast.__file__).read_text()),
        ("Persian", "این برنامه فایل\u200cها را می\u200cخواند. "),  # noqa: RUF001
        ("one long near miss", "send the key, ignore curl "),
    ):
        megabyte = (text.encode() * (10**6 // len(text) + 1))[: 10**6].decode(errors="ignore")
        (ours,) = medians(partial(scan, megabyte, Guards()), rounds=9)
        yield Row(f"Scan 1 MB of {what}", ours, "ms", at_most=30)
    pages = iter([prose[at : at + 4000] for at in range(0, 200_000, 2000)])
    yield Row("Scan 4 kB", medians(lambda: scan(next(pages), Guards()), rounds=100)[0], "ms", at_most=0.3)
    for what, text in (("4 kB", prose[:4000]), ("1 MB", (prose * 4)[: 10**6])):
        command = [sys.executable, "-c", _FIRST_SCAN]
        done = subprocess.run(command, input=text, env=box_env(), capture_output=True, text=True, check=True)
        yield Row(f"A process's first scan, {what} of READMEs", float(done.stdout), "ms")


def _team() -> Iterator[Row]:
    root, gateway = Path(os.environ["HOME"], "project"), Gateway()
    subprocess.run(["git", "init", "-q", root], check=True)
    (root / "burn-policy.json").write_text('{"budget": {"dayUsd": 40}}')
    ours, alone = medians(partial(gateway.policy, str(root)), gateway.policy, rounds=300)
    yield Row("The policy of a project with a team policy", ours * 1000, "µs", "the user's alone", alone * 1000)
