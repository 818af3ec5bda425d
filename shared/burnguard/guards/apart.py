"""Run a check in a process that can be ended.

The parsers hold the GIL and cannot be interrupted, and their error recovery is far from linear: 16 kB of unclosed C
comments take many seconds. In the worker, that would hold up every other hook.
"""

import faulthandler
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import cast

SECONDS = 4.0
MEMORY = 768 << 20  # A syntax tree can take 400 times the size of its text.


def run[T](check: Callable[[], T]) -> T | None:
    """None if it did not finish. The check and its result must pickle."""
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-m", __name__],
            input=pickle.dumps(check),
            env={"PYTHONPATH": os.pathsep.join(filter(os.path.isabs, sys.path))},
            cwd=os.sep,
            capture_output=True,
            check=True,
            timeout=SECONDS,
        )
    except (subprocess.SubprocessError, OSError):
        return None
    return cast(T, pickle.loads(done.stdout))


if __name__ == "__main__":
    with suppress(ImportError, ValueError, OSError):
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
    faulthandler.dump_traceback_later(SECONDS, exit=True)  # Its parent may be ended first. This needs no GIL.
    pickle.dump(pickle.load(sys.stdin.buffer)(), sys.stdout.buffer)
