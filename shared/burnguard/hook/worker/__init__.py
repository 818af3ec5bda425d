"""The warm process that hooks relay to. It holds no truth, so it can be stopped at any time.

A worker lives while it holds `workers/NAME.lock`, and leaves when `workers/NAME.sock` is no longer its own.
On Windows the lock is `workers/NAME.PID.lock`, since a hung worker's could not be deleted to make way for the next.
"""

import os
import time
from contextlib import suppress
from pathlib import Path

from burnguard.platforms.locks import is_held


def is_switched_off() -> bool:
    return os.environ.get("BURN_NO_WORKER", "") not in ("", "0")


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
                lock.with_name(f"{lock.name.partition('.')[0]}.sock").unlink()
        time.sleep(0.02)
    return True


def _held(home: Path) -> list[Path]:
    return [lock for lock in (home / "workers").glob("*.lock") if is_held(lock)]
