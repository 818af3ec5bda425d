"""Hundreds of hook processes at once, and real file systems that cannot be written."""

import os
import signal
import subprocess
from itertools import product

import pytest

from burnguard.hook import worker
from tests.helpers import burn_json, write_policy
from tests.hooking import CAP_OF_40, refused, run_hook, shell, storm

HOSTS = ["claude", "codex", "cursor", "gemini", "opencode", "copilot"]


# Without a worker a storm takes 15 s, and tests only the lock between processes, which is the same for every host.
@pytest.mark.parametrize(("host", "case"), [*product(HOSTS, ["cold", "warm", "killed"]), ("claude", "alone")])
@pytest.mark.exclusive
def test_240_spawns_at_once_admit_exactly_40(home, host, case):
    write_policy(home, **CAP_OF_40)
    if case in ("warm", "killed"):
        run_hook(host, shell(host, "ls"))
    kill = lambda: case == "killed" and os.kill(*worker.running(home), signal.SIGKILL)  # noqa: E731
    replies, _ = storm(host, 240, kill, BURN_NO_WORKER="1" if case == "alone" else "")
    assert sum(not refused(reply) for reply in replies) == 40
    assert [session["spawns"] for session in burn_json("status")["sessions"]] == [40]


@pytest.fixture
def small_disk(home):
    """The state directory on a file system of its own, which only this thread and its children see."""
    home.mkdir()
    try:
        os.unshare(os.CLONE_NEWNS)
        subprocess.run(["mount", "--make-rprivate", "/"], check=True)
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m,mode=700", "none", home], check=True)
    except (AttributeError, OSError, subprocess.CalledProcessError) as error:
        pytest.skip(f"no file system can be mounted here: {error}")
    yield
    assert worker.stop(home)
    subprocess.run(["umount", "--lazy", home], check=True)


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("mode", ["open", "closed"])
@pytest.mark.parametrize("fault", ["full", "read-only"])
def test_a_disk_that_cannot_be_written(home, small_disk, host, mode, fault):
    write_policy(home, failureMode=mode)
    if fault == "full":
        with pytest.raises(OSError, match="No space"):
            (home / "filler").write_bytes(bytes(2 << 20))
    else:
        subprocess.run(["mount", "-o", "remount,ro", home], check=True)
    replies = [run_hook(host, shell(host, command)) for command in ("git push --force", "ls")]
    assert [refused(reply) for reply in replies] == [True, mode == "closed"]
    assert all(b"burn doctor" in reply for reply in replies)
