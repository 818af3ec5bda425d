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
from burnguard.store import hurry
from burnguard.store.home import make_dir, open_private

PATIENCE = 3.0  # Seconds to wait for one holder.
LONGEST_WAIT = 20.0  # Seconds that a hook waits in a queue that moves. Hosts give it 30.
_LONGEST_UNHURRIED_WAIT = 300.0
_LEAST_PATIENCE = 0.5  # For a hook that has used up its time.
_WORK_UNDER_LOCK = 0.03  # Processor seconds that are enough for any decision.
_REBUILD_SHOWS_FOR = 5.0  # Seconds after its last sign of progress.
FORMAT_SUFFIX = "-2"  # It ends the name of a `Presence`, which tells it from one of an older release.


class Busy(BurnError):
    def __init__(self, reason: str = "another process holds burn's lock and does not let go") -> None:
        super().__init__(reason)


class Rebuilding(Busy):
    def __init__(self) -> None:
        super().__init__("burn is rebuilding its index, and until that ends its limits see only the latest spending")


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
    wait = Wait(path, patience)
    try:
        while not _try_lock(fd):
            # Hundreds of waiters that all poll at 2 ms would starve the holder.
            time.sleep(min(0.002 + wait.check() / 20, 0.05))
    finally:
        wait.end()
    show_progress(path)


class Wait:
    """One wait for a lock. It lasts while holders show progress, and for `patience` seconds after the last sign."""

    def __init__(self, path: Path, patience: float) -> None:
        self._path, self._patience = path, min(patience, hurry.left(_LEAST_PATIENCE))
        self._began = self._progress_at = time.monotonic()
        self._stamp = last_progress(path)

    def check(self) -> float:
        """Return the seconds waited so far, or raise Busy if it is time to give up."""
        waited = time.monotonic() - self._began
        if waited >= hurry.left() and is_rebuilding(self._path.parent):
            raise Rebuilding
        if self.patience_left() <= 0 and self._patience >= _LEAST_PATIENCE:
            _let_the_holder_run()
        if self.patience_left() <= 0 or waited >= (LONGEST_WAIT if hurry.is_on() else _LONGEST_UNHURRIED_WAIT):
            raise Busy
        return waited

    def patience_left(self) -> float:
        now = time.monotonic()
        if (stamp := last_progress(self._path)) != self._stamp:
            self._stamp, self._progress_at = stamp, now
        return self._patience - (time.monotonic() - self._progress_at)

    def end(self) -> None:
        hurry.spend(time.monotonic() - self._began)


def _let_the_holder_run() -> None:
    """Among hundreds of busy processes, a holder can wait seconds for the processor, and is not stuck for all that.

    The scheduler is fair, so by the time that this thread has had enough of the processor, the holder has had it too.
    """
    until = time.thread_time() + _WORK_UNDER_LOCK
    while time.thread_time() < until:
        pass


def note_rebuilding(home: Path, is_under_way: bool) -> None:
    """Tell hooks that the holder of the lock has much to do, so that they do not wait for it."""
    with suppress(OSError):
        (home / "rebuilding").touch(0o600) if is_under_way else (home / "rebuilding").unlink()


def is_rebuilding(home: Path) -> bool:
    return abs(time.time() - last_progress(home / "rebuilding") / 1e9) < _REBUILD_SHOWS_FOR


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
