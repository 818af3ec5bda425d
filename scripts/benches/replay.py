"""The commands that go through a whole journal or history, beside the first release. HISTORY_MB sets the size."""

import json
import os
import subprocess
import sys
import tarfile
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path

from scripts.benches.history import SIZE
from scripts.benches.measure import Row, cpu_and_wall, process
from tests.helpers import box_env
from tests.histories import history

RELEASE = "7953c55"
RECORDS = 100_000
_FILL = "import pathlib, sys, scripts.benches.core as core; core.fill(pathlib.Path(sys.argv[1]), 100, int(sys.argv[2]))"


def run() -> Iterator[Row]:
    release, store = Path.home() / "release", Path.home() / "store"
    archive = subprocess.run(["git", "archive", RELEASE], stdout=subprocess.PIPE, check=True).stdout
    with tarfile.open(fileobj=BytesIO(archive)) as files:
        files.extractall(release, filter="data")
    # The release writes the journal, since it cannot read a later one.
    environment = box_env(PYTHONPATH=str(release / "shared"))
    subprocess.run([sys.executable, "-c", _FILL, store, str(RECORDS)], cwd=release, env=environment, check=True)

    def compare(line: str, what: str, home: Path, cpu_at_most: float) -> Iterator[Row]:
        ours, theirs = (
            process(sys.executable, "-m", "burnguard", *line.split(), BURN_HOME=str(home), PYTHONPATH=str(source))
            for source in (Path.cwd() / "shared", release / "shared")
        )
        (cpu, wall), (their_cpu, their_wall) = cpu_and_wall(ours, theirs, rounds=3)
        yield Row(f"`burn {line}` on {what}, CPU", cpu, "ms", RELEASE, their_cpu, at_most=cpu_at_most)
        yield Row(f"The same by the clock, on {os.cpu_count()} cores", wall, "ms", RELEASE, their_wall, at_most=1 / 3)

    yield from compare("blocks all", f"{RECORDS:,} records", store, 0.4)
    yield from compare("replay", f"{RECORDS:,} records", store, 0.7)

    _, tokens = history(Path.home() / ".claude", SIZE * 10**6)
    report = json.loads(process(sys.executable, "-m", "burnguard", "replay", "--history", "--json")().stdout)
    replayed = sum(line["tokens"] for line in report["sessions"])
    yield Row(f"Tokens miscounted by `replay --history` in {SIZE} MB", abs(replayed - tokens), "", at_most=0)
    for line in ("replay --history", "policy calibrate"):
        yield from compare(line, f"{SIZE} MB", Path(os.environ["BURN_HOME"]), 0.75)
