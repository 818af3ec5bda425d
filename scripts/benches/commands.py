"""The commands that no other area times, on a small journal and a larger one, beside the cost of starting burn."""

import os
from collections.abc import Iterator
from pathlib import Path

from scripts.benches.core import fill
from scripts.benches.measure import Row, medians, process
from tests.helpers import BIN

RECORDS = 100_000
QUICK = ["policy", "budget", "shadow", "enforce --yes", "resume --all --for 0s", "holds", "hosts", "pricing gpt-4o"]
QUICK += ["check --command ls", "status --json"]
QUICK += ["blocks all", "replay"]  # The area `replay` has them on a large journal.
WHOLE_JOURNAL = ["audit --summary", "journal verify", "journal dump", "receipts verify"]


def run() -> Iterator[Row]:
    small, large = (Path(os.environ["HOME"], name) for name in ("small", "large"))
    fill(small, 4, 100)
    fill(large, 100, RECORDS)

    def time(home: Path, lines: list[str], rounds: int) -> dict[str, float]:
        jobs = (process(BIN / "burn", *line.split(), BURN_HOME=str(home)) for line in lines)
        return dict(zip(lines, medians(*jobs, rounds=rounds), strict=True))

    times = time(small, ["--help", *QUICK, *WHOLE_JOURNAL], 7)
    start = times.pop("--help")
    for line, took in times.items():
        yield Row(f"`burn {line}`", took, "ms", "`burn --help`", start)
    for line, took in time(large, ["status --json", *WHOLE_JOURNAL], 1).items():
        yield Row(f"`burn {line}`, {RECORDS:,} records", took, "ms", "100 records", times[line])
    for line, took in time(small, ["demo", "conformance"], 1).items():
        yield Row(f"`burn {line}`", took / 1000, "s", at_most=10 if line == "demo" else None)
