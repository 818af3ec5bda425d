"""The status line and the advisories. HISTORY_MB sets the size."""

import json
import os
import random
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from burnguard import hook_scripts
from burnguard.gateway import Gateway
from burnguard.hook import worker
from burnguard.hook.advisories import Advisor
from burnguard.hosts.claude.wiring import status_line_command
from scripts.benches.history import SIZE
from scripts.benches.measure import Row, medians, process
from tests.helpers import wait_until
from tests.histories import Claude, history, work
from tests.hooking import shell


def run() -> Iterator[Row]:
    home = Path(os.environ["BURN_HOME"])
    try:
        yield _status_line("small", 10**5, 0, "a 0.1 MB history")
        history(Path.home() / ".claude", SIZE * 10**6)
        yield _status_line("large", 100 * 10**6, 200, f"100 MB and 200 sub-agents, beside {SIZE} MB more")
    finally:
        worker.stop(home)
    gateway = Gateway(home)
    (idle,) = medians(lambda: Advisor(gateway, "small").take(), rounds=500)
    yield Row("A hook's look for advisories, with nothing new", idle, "ms", at_most=0.1)


def _status_line(name: str, size: int, agents: int, what: str) -> Row:
    root = Claude(name, project="/work/live")
    work(root, size, random.Random(1))
    for agent in range(agents):
        root.child(f"a{agent}").turn()
    limits = {"five_hour": {"used_percentage": 12, "resets_at": time.time() + 9000}}
    given = {"session_id": name, "transcript_path": str(root.path), "rate_limits": limits}
    wired = process("sh", "-c", status_line_command(), stdin=json.dumps(given).encode())
    process(*hook_scripts.argv("claude"), stdin=shell("claude", "ls", session=name))()
    wait_until(lambda: not {"+", "…"} & set(wired().stdout.decode()), 120)

    def append() -> None:
        root.at = time.time_ns() // 10**6 - 5000
        root.turn()

    _, ours, bare = medians(append, wired, process(sys.executable, "-I", "-S", "-c", "pass"), rounds=60)
    return Row(f"The wired status line after an append: {what}", ours, "ms", "bare Python", bare, at_most=1.5)
