"""A stopped process and an upgrade, under real hooks and a real proxy."""

import os
import re
import shutil
import signal
import subprocess
import sys
import sysconfig
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from burnguard.hook import worker
from burnguard.store.lock import PATIENCE
from tests import hooking
from tests.helpers import ROOT, box_env, burn, burn_json, running, wait_until, write_policy
from tests.hooking import refused, run_hook, shell, spawn
from tests.proxy import rig

pytestmark = pytest.mark.slow
POLICY = {"mode": "enforce", "budget": {"sessionTokens": 200}}


def assert_clean():
    burn("journal", "verify")
    burn("receipts", "verify")
    assert burn_json("replay")["differences"] == []


_HOLDER = """
import os, signal
from burnguard.gateway import Gateway
with Gateway().exclusive() as view:
    view.index._db.execute("BEGIN EXCLUSIVE")
    os.kill(os.getpid(), signal.SIGSTOP)
"""


def test_a_stopped_process_that_holds_the_lock_and_the_index(home):
    write_policy(home, **POLICY)
    with rig.upstream() as upstream, rig.proxy(upstream.url) as proxy, ThreadPoolExecutor(8) as pool:
        assert [proxy.ask(session="spent").status for _ in range(3)] == [200, 200, 429]
        run_hook("claude", spawn("claude"))
        with running([sys.executable, "-c", _HOLDER]) as holder:
            os.waitpid(holder.pid, os.WUNTRACED)
            try:
                start = time.monotonic()
                calls = [pool.submit(proxy.ask, session=session) for session in ("spent", "new")]
                asked = [shell("claude", "ls"), shell("claude", "git push -f"), shell("claude", "ls", session="spent")]
                replies = list(pool.map(lambda given: run_hook("claude", given), [*asked, spawn("claude")]))
                assert [refused(reply) for reply in replies] == [False, True, True, True]
                assert b"holds burn's lock" in replies[0]
                assert [call.result().status for call in calls] == [429, 200]
                assert time.monotonic() - start < 8 * PATIENCE  # Hosts give a hook 30 s.
                assert burn_json("status", "spent")["sessions"][0]["tokens"] == 220
            finally:
                holder.send_signal(signal.SIGKILL)
        wait_until(lambda: rig.session("new").tokens == 110)
        assert run_hook("claude", spawn("claude")) == b""
    assert rig.session().spawns == 2
    assert_clean()


_DEBTOR = """
from burnguard import Guard
from burnguard.events import Tokens, Usage
from burnguard.store.lock import locked
guard = Guard("s")
with locked(guard.home / "lock"):
    assert guard.gateway.submit([Usage(session="s", tokens=Tokens(7))], patience=0).fault
"""


def test_usage_that_met_a_fault_is_recorded_when_its_process_ends():
    subprocess.run([sys.executable, "-c", _DEBTOR], check=True)
    assert rig.session().tokens == 7


def _wheel(folder, version):
    for name in ("shared", "hooks"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    project = (ROOT / "pyproject.toml").read_text()
    (folder / "pyproject.toml").write_text(re.sub(r'(?m)^version = ".*"', f'version = "{version}"', project, count=1))
    (folder / tomllib.loads(project)["project"]["readme"]).touch()
    if version == "2":  # As a release may, it adds a field to what is stored.
        events = folder / "shared/burnguard/events.py"
        events.write_text(events.read_text() + '    added: str = ""\n')
        batch = folder / "shared/burnguard/gateway/batch.py"
        batch.write_text(
            batch.read_text().replace("records.append(record)", 'records.append(replace(record, added="2"))')
        )
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=folder, check=True, capture_output=True
    )
    return next(folder.glob("dist/*.whl"))


def test_an_upgrade_under_a_worker_and_a_proxy(home, tmp_path, monkeypatch):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    python, packages = tmp_path / "venv/bin/python", next(tmp_path.glob("venv/lib/*/site-packages"))
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    old, new = (_wheel(tmp_path / version, version) for version in "12")

    def install(wheel):
        words = ["install", "--quiet", "--no-index", "--no-deps", "--no-compile", "--upgrade", wheel]
        subprocess.run([python, "-m", "pip", *words], check=True, capture_output=True, env=box_env())

    def hook(given):
        return run_hook("claude", given, [python, "-S", "-E", packages / "burnguard/hooks/claude.py"])

    install(old)
    write_policy(home, **hooking.CAP_OF_40, budget={"sessionTokens": 10**6})
    monkeypatch.setattr(rig, "BIN", python.parent)
    with rig.upstream() as upstream, rig.proxy(upstream.url) as proxy, ThreadPoolExecutor() as pool:
        before = [refused(hook(spawn("claude"))) for _ in range(20)]
        (first,) = worker.running(home)
        upgrade, calls = pool.submit(install, new), 0
        while not (upgrade.done() and calls):
            calls += 1
            assert proxy.ask(session="p", body={"model": "m", "n": calls}).status == 200
            wait([upgrade], timeout=0.05)
        upgrade.result()
        wait_until(lambda: first not in worker.running(home))
        after = []
        for number in range(25):  # The old proxy and the new worker take turns at one journal.
            after.append(refused(hook(spawn("claude"))))
            assert proxy.ask(session="p", body={"model": "m", "m": number}).status == 200
        burn("budget", "--session-tokens", 100)
        assert proxy.ask(session="p").status == 429
    assert ((before + after).count(False), rig.session("p").tokens) == (40, 110 * (calls + 25))
    assert b"\xa5added\xa12" in (home / "journal/00000001.segment").read_bytes()
    assert_clean()
