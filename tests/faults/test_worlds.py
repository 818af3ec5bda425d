"""A hook gives the same answer with a worker as without one, whichever hook started the worker."""

import marshal
import socket
import threading
import time
from contextlib import chdir

import pytest

from burnguard import events as e
from burnguard import hook_scripts
from burnguard.gateway import Gateway
from burnguard.hook import worker
from tests.faults.mounts import OWN_MOUNTS, require_namespaces
from tests.helpers import wait_until, write_policy
from tests.histories import Claude
from tests.hooking import refused, run_hook, shell

pytestmark = pytest.mark.slow


def test_a_worker_in_a_sandbox_with_a_private_folder_does_not_answer_other_agents(home):
    require_namespaces()
    session = Claude("s")
    session.turn()
    write_policy(home, budget={"sessionTokens": 5})
    sandboxed = [*OWN_MOUNTS, "sh", "-c", 'mount -t tmpfs tmpfs ~/.claude && exec "$@"', "sh"]
    assert run_hook("claude", shell("claude", "ls", session="boxed"), [*sandboxed, *hook_scripts.argv("claude")]) == b""
    assert refused(run_hook("claude", shell("claude", "ls", transcript_path=str(session.path))))
    assert len(worker.running(home)) == 2


def test_each_hook_has_its_own_time_zone(home):
    write_policy(home, budget={"dayTokens": 5})
    for session, zone in (("east", "EAST-11"), ("west", "WEST+7")):
        run_hook("claude", shell("claude", "ls", session=session), TZ=zone)
    calls = [record for record in Gateway().journal.records() if isinstance(record.event, e.Tool)]
    assert [call.midnight % e.DAY // e.HOUR for call in calls] == [13, 7]


def test_each_hook_has_its_own_home(home, tmp_path):
    run_hook("claude", shell("claude", "ls"))
    assert refused(run_hook("claude", shell("claude", f"cat {tmp_path}/.ssh/id_rsa"), HOME=str(tmp_path)))


def test_on_stop_runs_in_the_environment_and_directory_of_the_hook_that_was_stopped(home, tmp_path):
    write_policy(
        home, onStop=f'echo "$CHANNEL $ONLY_FIRST $PWD" > {tmp_path}/draft; mv {tmp_path}/draft {tmp_path}/told'
    )
    run_hook("claude", shell("claude", "ls"), CHANNEL="first", ONLY_FIRST="secret")
    with chdir(tmp_path):
        run_hook("claude", shell("claude", "git push --force"), CHANNEL="second")
    wait_until((tmp_path / "told").exists)
    assert (tmp_path / "told").read_text() == f"second  {tmp_path}\n" and len(worker.running(home)) == 1


def test_a_sandbox_for_every_hook_does_not_fill_the_machine_with_workers(home):
    for number in range(12):
        assert refused(run_hook("claude", shell("claude", "git push --force"), TZ=f"ZONE+{number}"))
        assert len(worker.running(home)) <= 8
    wait_until(lambda: len(worker.running(home)) <= 4)


def test_a_hook_keeps_waiting_for_a_slow_worker_but_not_for_one_that_has_gone_silent(home):
    run_hook("claude", shell("claude", "ls"))
    (address,) = home.glob("workers/*.sock")
    assert worker.stop(home)
    address.with_suffix(".lock").unlink()

    def answer_slowly():
        with listener.accept()[0] as call:
            for _ in range(8):
                call.sendall(b"+")
                time.sleep(0.25)  # This is the slowness under test.
            while call.recv(1 << 16):
                pass
            call.sendall(marshal.dumps((b"slow", b"", 0)))
        held.append(listener.accept()[0])
        held[0].sendall(b"+")

    held = []
    with chdir(address.parent):
        listener = socket.create_server(address.name, family=socket.AF_UNIX)
    with listener:
        threading.Thread(target=answer_slowly, daemon=True).start()
        assert run_hook("claude", shell("claude", "ls")) == b"slow"
        assert refused(run_hook("claude", shell("claude", "git push --force")))
        held[0].close()
