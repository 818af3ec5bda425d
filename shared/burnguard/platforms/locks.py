"""Locks on files, which the kernel frees when their holder dies.

Importing filelock for these calls would add a sixth to the time of a hook that has no worker.
"""

import os
import sys
from pathlib import Path

if sys.platform == "win32":
    import msvcrt

    _LOCKED_BYTE = 1 << 30  # Others cannot read a locked byte, so this one lies far past any content.

    def try_lock(fd: int, *, shared: bool = False) -> bool:
        """Windows's C library has no shared locks."""
        try:
            _set(fd, msvcrt.LK_NBLCK)
        except OSError:  # Windows says EACCES, and Wine gives no number.
            return False
        return True

    def unlock(fd: int) -> None:
        _set(fd, msvcrt.LK_UNLCK)

    def _set(fd: int, mode: int) -> None:
        os.lseek(fd, _LOCKED_BYTE, os.SEEK_SET)
        try:
            msvcrt.locking(fd, mode, 1)
        finally:
            os.lseek(fd, 0, os.SEEK_SET)

else:
    import fcntl

    def try_lock(fd: int, *, shared: bool = False) -> bool:
        try:
            fcntl.flock(fd, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):  # Some file systems report a held lock as EACCES.
            return False
        return True

    def unlock(fd: int) -> None:
        fcntl.flock(fd, fcntl.LOCK_UN)


def is_held(path: Path) -> bool:
    try:
        fd = os.open(path, os.O_RDONLY)
    except OSError:
        return False
    try:
        if is_free := try_lock(fd, shared=True):
            unlock(fd)
        return not is_free
    finally:
        os.close(fd)
