"""OS locks, which the kernel frees when their holder dies.

On POSIX this is `flock`, the call that filelock makes too. Importing filelock for it would add a sixth to the time of
a hook that has no worker.
"""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from burnguard.errors import BurnError
from burnguard.events import new_id
from burnguard.store.home import make_dir, open_private

PATIENCE = 3.0  # Seconds to wait for one holder.
LONGEST_WAIT = 20.0  # Seconds to wait in a queue that moves. Hosts give a hook 30.
FORMAT_SUFFIX = "-2"  # It ends the name of a `Presence`, which tells it from one of an older release.


class Busy(BurnError):
    def __init__(self) -> None:
        super().__init__("another process holds burn's lock and does not let go")


if sys.platform == "win32":
    from filelock import lock_descriptor
    from filelock import unlock_descriptor as _unlock

    def _try_lock(fd: int) -> bool:
        return lock_descriptor(fd, blocking=False)

else:
    import fcntl

    def _try_lock(fd: int) -> bool:
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):  # Some file systems report a held lock as EACCES.
            return False
        return True

    def _unlock(fd: int) -> None:
        fcntl.flock(fd, fcntl.LOCK_UN)


@contextmanager
def locked(path: Path, patience: float = PATIENCE) -> Iterator[None]:
    try:
        fd = open_private(path, os.O_RDWR | os.O_CREAT)
    except FileNotFoundError:
        make_dir(path.parent)
        fd = open_private(path, os.O_RDWR | os.O_CREAT)
    try:
        if not _try_lock(fd):
            _wait_for_lock(path, fd, patience)
        try:
            yield
        finally:
            _unlock(fd)  # Closing is not enough: a forked child may share the descriptor.
    finally:
        os.close(fd)


def _wait_for_lock(path: Path, fd: int, patience: float) -> None:
    start = progress_at = time.monotonic()
    stamp = os.fstat(fd).st_mtime_ns
    while not _try_lock(fd):
        now = time.monotonic()
        if stamp != (stamp := os.fstat(fd).st_mtime_ns):
            progress_at = now
        if now - progress_at >= patience or now - start >= LONGEST_WAIT:
            raise Busy
        # Hundreds of waiters that all poll at 2 ms would starve the holder.
        time.sleep(min(0.002 + (now - start) / 20, 0.05))
    show_progress(path)


def show_progress(path: Path) -> None:
    """Tell those who wait for a lock that the queue moves, or that its holder is at work."""
    with suppress(OSError):
        os.utime(path)


def last_progress(path: Path) -> int:
    with suppress(OSError):
        return os.stat(path).st_mtime_ns
    return 0


class Presence:
    """A lock that shows this process to be alive. A process id would mislead for zombies, reused ids and sandboxes."""

    def __init__(self, home: Path) -> None:
        from filelock import lock_descriptor

        self.name = f"{new_id()}{FORMAT_SUFFIX}"
        self._path = make_dir(home / "owners") / self.name
        self._fd = open_private(self._path, os.O_RDWR | os.O_CREAT)
        lock_descriptor(self._fd)

    def intact(self) -> bool:
        return os.access(self._path, os.F_OK)

    def close(self) -> None:
        os.close(self._fd)


def is_alive(home: Path, owner: str) -> bool:
    """Whether a Presence is still held; if not, delete it. Like making one, this needs the state's lock."""
    path = home / "owners" / owner
    if is_held(path):
        return True
    with suppress(OSError):
        path.unlink()
    return False


def is_held(path: Path) -> bool:
    try:
        fd = open_private(path, os.O_RDWR)
    except OSError:
        return False
    try:
        if is_free := _try_lock(fd):
            _unlock(fd)
        return not is_free
    finally:
        os.close(fd)
