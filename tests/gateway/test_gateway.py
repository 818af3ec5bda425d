import errno
import gc
import json
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from burnguard import events as e
from burnguard.gateway import Gateway
from burnguard.reports.replay import replay
from burnguard.store.index import index_path
from burnguard.store.lock import is_held, locked
from tests.driver import Driver
from tests.helpers import box_env, burn, burn_json, has_ended, logged_errors, running, wait_until, write_policy

CAP_OF_40 = {"mode": "enforce", "thresholds": {"spawnRate": {"stop": None}}}
DENIAL = (e.Finding("some.rule", "STOP", enforced=True),)


def python(code):
    done = subprocess.run([sys.executable, "-c", code], env=box_env(), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr[-1000:]
    return done.stdout


def race(processes):
    """Fork processes that each ask for one spawn at the same moment, and count those admitted."""
    return int(
        python(f"""
import gc
import os
from burnguard import Guard
Guard("s").status()
gate, opener = os.pipe()
for _ in range({processes}):
    if not os.fork():
        os.close(opener), os.read(gate, 1)
        lease = Guard("s").before_spawn(0)
        print(lease.decision.fault, end="", flush=True)
        os._exit(2 if lease.decision.fault else lease.blocked)
os.close(opener)
codes = [os.waitstatus_to_exitcode(os.wait()[1]) for _ in range({processes})]
assert 2 not in codes
print(codes.count(0))
""")
    )


@pytest.mark.exclusive
def test_240_processes_race_for_40_spawns_and_20_for_one_override(home):
    write_policy(home, **CAP_OF_40)
    assert race(240) == 40
    burn("resume", "--once")
    assert race(20) == 1
    assert burn_json("receipts", "verify")["receipts"] == 44  # Each run of refusals has one.
    assert burn_json("replay")["differences"] == []


def test_threads_race_for_40_spawns(home):
    run = Driver(home, **CAP_OF_40)
    with ThreadPoolExecutor(24) as pool:
        assert sum(not decision.blocked for decision in pool.map(lambda _: run.spawn(), range(240))) == 40


@pytest.mark.slow
def test_kill_9_loses_no_acknowledged_record_and_leaves_no_lock(home):
    code = """
import gc
import os
from burnguard import Guard
guard = Guard("s")
while True:
    os.write(1, guard.before_spawn(0).id.encode() + b"\\n")
"""
    rng, acknowledged = random.Random(1), set()
    for _ in range(8):
        with running(
            [sys.executable, "-c", code], env=box_env(), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as child:
            acknowledged.update(child.stdout.readline().strip().decode() for _ in range(rng.randint(1, 200)))
            child.kill()
            acknowledged.update(child.stdout.read().decode().split())
    gateway = Gateway(home)
    assert gateway.try_submit([]) is not None
    assert acknowledged <= {record.event.id for record in gateway.journal.records()}
    assert (replay(gateway.journal).differences, burn_json("journal", "verify")["damage"]) == ([], [])


def test_a_call_whose_process_died_is_no_longer_in_flight(home):
    write_policy(home, mode="enforce", thresholds={"localCompute": {"stopConcurrent": 2}})
    code = """
import signal
from burnguard.events import Call
from burnguard.gateway import Gateway
gateway = Gateway()
print(gateway.submit([Call(session="s", id="c", source="proxy", upstream="u")]), flush=True)
signal.pause()
"""
    gateway = Gateway(home)
    with running([sys.executable, "-c", code], env=box_env(), stdout=subprocess.PIPE) as child:
        child.stdout.readline()
        assert gateway.submit([e.Call(session="t", id="1", source="proxy", upstream="u")]).blocked
        child.send_signal(signal.SIGKILL)
        wait_until(lambda: has_ended(child.pid))  # A zombie still has its process id.
        assert not gateway.submit([e.Call(session="t", id="2", source="proxy", upstream="u")]).blocked
    assert replay(gateway.journal).differences == []


def test_a_gateway_that_is_dropped_lets_go_of_its_files(home):
    gateway = Gateway(home)
    gateway.submit([e.Call(session="s", id="c", source="proxy", upstream="u")])
    (presence,) = (home / "owners").iterdir()
    assert is_held(presence)
    del gateway
    gc.collect()
    assert not is_held(presence)


@pytest.fixture(params=["lock", "disk"])
def fault(request, home, monkeypatch):
    """A context in which nothing can be recorded."""

    @contextmanager
    def full_disk():
        def write(fd, data, write=os.write):
            write(fd, data[:5])
            raise OSError(errno.ENOSPC, "No space left on device")

        with monkeypatch.context() as patch:
            patch.setattr(os, "write", write)
            yield

    return full_disk if request.param == "disk" else lambda: locked(home / "lock")


def test_a_fault_lets_calls_through_visibly_but_never_a_denial(home, fault):
    run = Driver(home, budget={"sessionTokens": 10})
    run.use(10)
    run.lift("once", "sessionTokens")
    with fault():
        asks = [e.Tool(session="t"), e.Tool(session="t", rulings=DENIAL), e.Tool(session="s")]
        decisions = [run.gateway.submit([ask], patience=0.02) for ask in asks]
    assert [(d.blocked, d.speak, bool(d.fault)) for d in decisions] == [(False, True, True), *[(True, True, True)] * 2]
    assert not run.tool().blocked  # The override was not spent.
    assert burn_json("journal", "verify")["ok"]


def test_closed_mode_refuses_on_a_fault(home, fault):
    run = Driver(home, failureMode="closed")
    run.tool()
    with fault():
        assert run.gateway.submit([e.Tool(session="s")], patience=0.02).blocked


def test_usage_that_met_a_fault_counts_at_once_and_is_recorded_later(home, fault):
    run = Driver(home, budget={"sessionTokens": 10})
    run.send(e.Call, id="c", source="proxy")
    with fault():
        assert run.gateway.submit(
            [e.Usage(session="s", id="c", source="proxy", tokens=e.Tokens(10))], patience=0.02
        ).fault
        assert run.gateway.submit([e.Tool(session="s")], patience=0.02).blocked
    run.tool()
    assert (run.other("s").status().tokens, run.status().calls_in_flight) == (10, 0)


@pytest.mark.parametrize(("mode", "blocked"), [("enforce", True), ("shadow", False)])
def test_a_spawn_that_cannot_get_the_lock(home, mode, blocked):
    run = Driver(home, mode=mode)
    with locked(home / "lock"):
        assert run.gateway.try_submit([e.Spawn(session="s")]) is None
        assert run.gateway.submit([e.Spawn(session="s")], patience=0.02).blocked == blocked


def test_policy_edits_apply_at_once_and_an_invalid_one_leaves_the_last_valid(home):
    run = Driver(home, mode="shadow")
    assert not run.spawn(depth=3).blocked
    write_policy(home, mode="enforce")
    assert run.spawn(depth=3).blocked
    (home / "burn-policy.json").write_text("")
    for process in (run, run.other("t")):
        decision = process.spawn(depth=3)
        assert (decision.blocked, "the file is empty" in decision.warning) == (True, True)
    assert replay(run.gateway.journal).differences == []


@pytest.mark.parametrize("harm", ["delete", "garbage", "cut"])
def test_a_harmed_index_changes_no_answer(home, harm):
    run = Driver(home)
    for _ in range(300):
        run.use(1)
    path = index_path(home)
    size = path.stat().st_size
    if harm == "delete":
        path.unlink()
    else:
        path.write_bytes(b"x" * size if harm == "garbage" else path.read_bytes()[: size // 2])
    run.use(1)
    run.other("s").use(1)
    assert run.status().tokens == 302


def test_an_index_ahead_of_a_cut_journal_is_not_believed(home):
    run = Driver(home)
    run.use(1)
    segment = Path(run.gateway.journal.path(1))
    short = segment.read_bytes()
    for _ in range(200):
        run.use(1)
    segment.write_bytes(short)
    run.use(1)
    assert run.other("s").status().tokens == 2


def test_a_deleted_state_directory_starts_anew(home):
    run = Driver(home)
    run.send(e.Call, id="c", estimate=5)
    before = run.gateway.store_id
    shutil.rmtree(home)
    run.send(e.Call, id="d", estimate=7)
    assert (run.other("s").status().estimated_tokens, run.gateway.store_id != before) == (7, True)


def test_the_state_is_private_under_any_umask(home):
    python("import os; os.umask(0)\nfrom burnguard import Guard; Guard('s').before_spawn(0); Guard('s').before_call(1)")
    assert {path.stat().st_mode & 0o777 for path in [home, *home.rglob("*")]} == {0o700, 0o600}


def test_on_stop_gets_each_stop_once_without_delaying_it(home, tmp_path):
    gate, log = tmp_path / "gate", tmp_path / "log"
    run = Driver(home, budget={"sessionUsd": 1}, onStop=f"until [ -e {gate} ]; do sleep 0.05; done; cat >> {log}")
    run.use(1, nanos=1_500_000_000)
    refusals = [run.tool() for _ in range(3)]
    waiting = [thread for thread in threading.enumerate() if "wait" in thread.name]
    gate.touch()
    wait_until(lambda: not any(thread.is_alive() for thread in waiting))
    told = json.loads(log.read_text())
    assert (told["id"], told["limit"], told["value"], told["threshold"]) == (refusals[0].id, "sessionUsd", 1.5, 1)


def test_readers_never_keep_a_new_process_from_recording(home, monkeypatch):
    write_policy(home, **CAP_OF_40)
    monkeypatch.setattr("burnguard.gateway.view.delete_index", lambda path: None)  # As if readers met the next one too.
    Gateway(home).submit([e.Spawn(session="s")])
    assert Gateway(home).read(lambda state: Gateway(home).submit([e.Spawn(session="s")])) == e.Decision()


def test_an_index_that_keeps_failing_lets_no_enforced_spawn_through(home, monkeypatch):
    def locked_out(self):
        raise sqlite3.OperationalError("database is locked")

    write_policy(home, **CAP_OF_40)
    monkeypatch.setattr("burnguard.store.index.Index.position", locked_out)
    assert Gateway(home).submit([e.Spawn(session="s")]).blocked
    assert ["sqlite3.OperationalError" in entry for entry in logged_errors(home)] == [True]
