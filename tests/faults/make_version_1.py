"""How version-1/ was made, once: `python -m tests.faults.make_version_1 FOLDER`.

Never make it again to get a test to pass. Its key is a throwaway, and signs nothing else.
"""

import os
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from burnguard import events as e
from burnguard.gateway.prune import prune
from tests.driver import USD, Driver
from tests.helpers import Clock, burn, write_policy
from tests.histories import Claude, Codex

START = 1_790_000_000_000


def work(run, job):
    """Every kind of event, with every verdict."""
    run.gateway.record(e.Allowance(id=job, nanos=50 * USD, tokens=10**6))
    run.gateway.record(e.Joined(session=run.session, host="test", project="app", job=job))
    run.send(e.SessionStart, id="start")
    run.send(e.Prompt, id="prompt")
    run.spawn(id="unwanted")
    run.send(e.SpawnRefused, id="unwanted")
    run.spawn(id="first", expires=True)
    run.send(e.AgentStart, agent="child", spawn="first")
    run.tool(id="tool", agent="child", name="Bash", digest="aa", exact=True)
    run.send(e.ToolResult, id="tool", agent="child", digest="aa", result="bb")
    run.send(e.AgentStop, agent="child")
    run.send(e.Call, id="call", source="proxy", estimate=900, model="m", upstream="127.0.0.1:11434", pair="lease")
    run.wait(2)
    run.send(e.Usage, id="call", source="proxy", tokens=e.Tokens(1000, 200, 30, 4), nanos=USD // 2, model="m")
    run.use(5000, "response", source="transcript", at=run.clock(), nanos=USD, model="m")
    run.send(e.Call, id="silent", estimate=70)
    run.send(e.CallEnd, id="silent")
    run.send(e.Gap)
    run.send(e.Compaction, id="compaction", via="a")
    run.send(e.PlanUsage, window="five_hour", percent=12.5)
    run.tool(id="denied", rulings=(e.Finding("git.force-push", "STOP", enforced=True, subject="git", digest="cc"),))
    run.spawn(id="second")
    run.spawn(id="third")
    run.lift("once", "fanout", reason="one more")
    run.spawn(id="fourth")
    run.send(e.SessionEnd, id="end")


def make(folder, user):
    os.environ.update(HOME=str(user), BURN_HOME=str(home := user / ".burn"))
    run = Driver(home, "pruned", Clock(START), mode="enforce", thresholds={"fanout": {"warn": 2, "stop": 3}})
    work(run, "job 1")
    run.wait(9 * 86400)
    run.session = "recent"
    write_policy(home, mode="enforce", thresholds={"fanout": {"warn": 2, "stop": 3}}, budget={"dayUsd": 100})
    work(run, "job 2")
    run.wait(60)
    prune(run.gateway, 7 * e.DAY)

    claude = Claude("claude-session", at=START, project="/home/user/app")
    claude.turn(id="msg_1")
    claude.child("a1").turn(id="msg_2")
    Codex("codex-session", at=START).turn(input=3000, cached=1000)
    burn("usage")

    shutil.copytree(home / "journal", folder / "state/journal")
    for name in ("burn-policy.json", "secret.key", "history.sqlite"):
        shutil.copy(home / name, folder / "state")
    with closing(sqlite3.connect(folder / "state/history.sqlite", isolation_level=None)) as ledger:
        # These name the scratch folder and the installed price table, so it stands as if both had gone.
        ledger.executescript("DELETE FROM files; UPDATE sessions SET prices = x''; VACUUM")
    (folder / "receipts.jsonl").write_text(burn("receipts", "export").stdout)
    (folder / "burn.pub").write_text(burn("receipts", "key").stdout)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        make(Path(sys.argv[1]).absolute(), Path(scratch))
