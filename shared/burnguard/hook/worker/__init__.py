"""The warm process that hooks relay to. It holds no truth, so it can be stopped at any time.

A worker lives while it holds `workers/NAME.lock`, and leaves when `workers/NAME.sock` is no longer its own.
"""

import time
from contextlib import suppress
from pathlib import Path


def running(home: Path) -> list[int]:
    """The process ids of the workers of a state directory: one for each installed copy of burn that is in use."""
    return [int(lock.read_bytes().partition(b" ")[0] or 0) for lock in _held(home)]


def stop(home: Path, patience: float = 5.0) -> bool:
    """Ask the workers to leave, and return whether they all did. The next hook starts a new one."""
    deadline = time.monotonic() + patience
    while locks := _held(home):
        if time.monotonic() > deadline:
            return False
        for lock in locks:
            with suppress(OSError):
                lock.with_suffix(".sock").unlink()
        time.sleep(0.02)
    return True


def _held(home: Path) -> list[Path]:
    return [lock for lock in (home / "workers").glob("*.lock") if _is_held(lock)]


def _is_held(lock: Path) -> bool:
    import fcntl  # Windows has neither this nor a worker.

    try:
        with lock.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
