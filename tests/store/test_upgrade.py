"""The upgrade from format 1. The sample was written by the first release, under five policies with an `onStop`."""

import os
import shutil
from contextlib import ExitStack

import pytest

from burnguard import events as e
from burnguard.gateway import Gateway
from burnguard.gateway.prune import prune
from burnguard.gateway.receipt_export import export
from burnguard.reports.replay import replay
from burnguard.store import keys, receipts
from burnguard.store.lock import locked
from tests.driver import Driver
from tests.helpers import ROOT, Clock, burn, burn_json

SAMPLE = ROOT / "tests/faults/version-1/with-commands"
NOW = 1_790_900_000_000


def with_a_token(home):
    files = (path for path in home.rglob("*") if path.is_file() and path.name != "burn-policy.json")
    return sorted(path.name for path in files if b"TOKEN" in path.read_bytes())


def assert_whole(home):
    run = Driver(home, clock=Clock(NOW))
    assert run.spawn().blocked and (run.status().tokens, run.status().spawns) == (124, 2)
    assert (with_a_token(home), run.gateway.journal.verify()[1]) == ([], [])
    assert (replay(run.gateway.journal).differences, replay(run.gateway.journal).decisions) == ([], 3)
    assert receipts.verify(keys.signing_key(home).public_key(), export(run.gateway)) >= 4
    return run


def test_the_commands_are_erased_everywhere_and_nothing_else_is_lost(home):
    shutil.copytree(SAMPLE, home)
    assert len(with_a_token(home)) == 5
    (home / "pruning").mkdir()
    for left in ("pruning/index", "journal/.00000009.segment.0a1b2c3d.tmp", "cache/index.sqlite-wal"):
        (home / left).write_bytes(b"TOKEN")
    before = [record for record in Gateway(home).journal.records() if not isinstance(record.event, e.PolicySet)]
    run = assert_whole(home)
    assert [r for r in run.gateway.journal.records() if not isinstance(r.event, e.PolicySet)][: len(before)] == before
    assert [run.gateway.journal.header(number).format for number in (2, 3, 4)] == [1, 1, 2]
    prune(run.gateway, 0)
    assert (with_a_token(home), run.status().tokens) == ([], 124)


@pytest.mark.parametrize("command", ["status", "doctor"])
def test_looking_at_the_state_upgrades_it_too(home, command):
    shutil.copytree(SAMPLE, home)
    assert "TOKEN" not in burn("journal", "dump").stdout
    burn(command, check=False)
    assert with_a_token(home) == []


def test_a_command_in_a_torn_record_is_erased(home):
    shutil.copytree(SAMPLE, home)
    segment = home / "journal/00000003.segment"
    os.truncate(segment, segment.read_bytes().index(b"TOKEN") + 5)
    Gateway(home, Clock(NOW)).record()
    assert (with_a_token(home), Gateway(home).journal.verify()[1]) == ([], [])


@pytest.mark.slow
def test_an_upgrade_that_dies_at_any_step_is_finished_by_the_next_process(tmp_path):
    for step in range(100):
        shutil.copytree(SAMPLE, home := tmp_path / str(step))
        if not (child := os.fork()):
            left = iter(range(step))
            for name in ("replace", "unlink", "fsync"):
                setattr(os, name, dying(getattr(os, name), left))
            Gateway(home, Clock(NOW)).submit([])
            os._exit(0)
        died = os.waitpid(child, 0)[1]
        assert_whole(home)
        if not died:
            break
    assert 15 < step < 99


def dying(call, steps_left):
    return lambda *args, **options: os._exit(9) if next(steps_left, None) is None else call(*args, **options)


def test_a_new_command_is_stored_nowhere(home):
    run = Driver(home, onStop="true TOKEN", budget={"sessionTokens": 100})
    for _ in range(200):
        run.use(1)
    assert run.tool().blocked and with_a_token(home) == []


def test_status_and_doctor_point_out_the_processes_of_the_older_release(home):
    Driver(home).send(e.Call, id="of this release")
    with ExitStack() as held:
        held.enter_context(locked(home / "owners/65f0a1b2c3d4e0a1b2c3d4e"))
        held.enter_context(locked(home / "workers/0-abc.lock"))
        (home / "workers/0-abc.lock").write_text("4321")
        (home / "workers/0-abc.sock").touch()
        assert "Restart it" in Driver(home).send(e.Prompt).warning
        proxy, worker = burn_json("status")["warnings"]
        assert "Restart it" in proxy and "process 4321" in worker
        checks = burn_json("doctor", check=False)["checks"]
        assert [c["state"] for c in checks if c["subject"] == "store"] == ["fail", "fail", "ok"]
    assert burn_json("status")["warnings"] == []


def test_the_upgrade_sends_the_older_worker_away(home):
    shutil.copytree(SAMPLE, home)
    with locked(home / "workers/0-abc.lock"):
        (home / "workers/0-abc.lock").write_text("4321")
        (home / "workers/0-abc.sock").touch()
        assert burn_json("status")["warnings"] == [] and not (home / "workers/0-abc.sock").exists()
