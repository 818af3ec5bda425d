"""The pool of workers, in a process of its own, so that it can be forked, interrupted and killed."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import box_env, running, wait_until
from tests.histories import history

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only forked workers share the patches")

PROGRAM = """
import os, signal, sys, threading
from burnguard.reports.usage import usage
from burnguard.store.home import state_dir
from burnguard.usage import scan, workers

workers.PARALLEL_BYTES, workers._BATCH_BYTES, os.sched_getaffinity = 0, 500_000, lambda _: {{0, 1}}
read, parent = scan._read, os.getpid()

def read_and_say_where(job):
    if os.getpid() != parent:
        os.write(1, b"%d\\n" % os.getpid())
        {in_worker}
    return read(job)

scan._read = read_and_say_where
if __name__ == "__main__":
    {at_start}
    try:
        print("total", usage(state_dir()).total.tokens)
    except KeyboardInterrupt:
        print("interrupted")
"""


def scanning(folder, in_worker="pass", at_start="pass"):
    (folder / "scanning.py").write_text(PROGRAM.format(in_worker=in_worker, at_start=at_start))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return running([sys.executable, folder / "scanning.py"], env=box_env(), text=True, start_new_session=True, **pipes)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.mark.parametrize(
    ("trouble", "workers_read"),
    [
        ({}, True),
        ({"in_worker": "job.size < 200_000 and os._exit(1)"}, True),
        ({"at_start": "os.fork = lambda: open('/no/processes')"}, False),
    ],
    ids=["healthy", "a worker dies", "no worker can start"],
)
def test_the_count_is_exact_whatever_happens_to_the_workers(tmp_path, trouble, workers_read):
    _, total = history(None, 6_000_000)
    with scanning(tmp_path, **trouble) as process:
        output, errors = process.communicate(timeout=60)
    *reads, last = output.splitlines()
    assert (last, errors, bool(reads)) == (f"total {total}", "", workers_read)


def test_a_process_with_threads_starts_fresh_workers(tmp_path):
    _, total = history(None, 2_000_000)
    thread = "threading.Thread(target=threading.Event().wait, daemon=True).start()"
    with scanning(tmp_path, at_start=thread) as process:
        assert process.communicate(timeout=60) == (f"total {total}\n", "")


@pytest.mark.parametrize("how", ["Ctrl-C", "kill"])
def test_no_worker_outlives_the_command(tmp_path, how):
    history(None, 6_000_000)
    with scanning(tmp_path, in_worker="signal.pause()") as process:
        workers = {int(process.stdout.readline()) for _ in range(2)}
        os.killpg(process.pid, signal.SIGINT) if how == "Ctrl-C" else process.kill()
        wait_until(lambda: not any(map(is_running, workers)))
        assert process.communicate(timeout=60) == ("interrupted\n" if how == "Ctrl-C" else "", "")
