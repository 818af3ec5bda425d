import subprocess
import sys

import pytest

from tests.helpers import box_env

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="burn forks only on Linux")


def run(program):
    """In a process of its own, since the test's may have threads."""
    start = "import os, signal\nfrom contextlib import ExitStack\nfrom burnguard.usage.forks import forked\n"
    done = subprocess.run([sys.executable, "-c", start + program], env=box_env(), capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout.decode().strip()


def test_items_of_any_size_arrive_whole_and_a_failure_loses_only_the_later_ones():
    program = """
def produce():
    yield from (b"x" * size for size in (0, 3, 300_000))
    raise ValueError
with forked(produce, 2) as items:
    print(sorted(map(len, items)))
"""
    assert run(program) == "[0, 0, 3, 3, 300000, 300000]"


def test_a_copy_ends_with_its_block_even_while_a_later_one_runs():
    program = """
with ExitStack() as later:
    with forked(signal.pause):
        later.enter_context(forked(signal.pause))
try:
    os.wait()
except ChildProcessError:
    print("none left")
"""
    assert run(program) == "none left"
