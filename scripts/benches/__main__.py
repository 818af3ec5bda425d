"""Run each area's benchmark in a scratch home, and print its rows as a Markdown table."""

import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import tests.real.programs  # noqa: F401  It keeps the installers' environment before HOME changes.

AREAS = sorted(path.stem for path in Path(__file__).parent.glob("[a-z]*.py") if path.stem != "measure")

if unknown := set(sys.argv[1:]) - set(AREAS):
    sys.exit(f"no such area: {', '.join(unknown)}; use any of {', '.join(AREAS)}")
missed = 0
for area in sys.argv[1:] or AREAS:
    print(f"\n## {area}\n\n| What | burn | Beside | Ratio | Bound |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory(prefix="burn-bench-") as scratch:
        os.environ.update(HOME=scratch, BURN_HOME=f"{scratch}/.burn")
        for row in import_module(f"scripts.benches.{area}").run():
            print(row, flush=True)
            missed += not row.holds
sys.exit(f"\n{missed} bound(s) missed" if missed else 0)
