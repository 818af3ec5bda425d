"""Links, modes and open files, where Windows handles them otherwise than Linux and macOS do."""

import errno
import os
import shutil
import stat
import sys
from typing import NamedTuple

from burnguard.platforms import files


class Status(NamedTuple):
    mode: int
    size: int


def _copy_into_place(draft: str, path: str) -> None:
    beside = os.path.join(os.path.dirname(path), f".burn-{os.urandom(4).hex()}.tmp")
    try:
        shutil.copy(draft, beside, follow_symlinks=False)
        os.replace(beside, path)
    finally:
        if os.path.lexists(beside):
            _remove(beside)


def _rename_into_place(draft: str, path: str) -> None:
    """A rename replaces a link, and never writes through it."""
    try:
        os.replace(draft, path)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        _copy_into_place(draft, path)


if sys.platform == "win32":
    import _winapi

    _DELETE_ACCESS, _SHARING_VIOLATION, _ENTRY_ITSELF = 0x10000, 32, 0x00200000

    def status_of(path: str) -> Status:
        """A junction counts as a link. A link's size is that of its target's name, as it is elsewhere."""
        found = os.lstat(path)
        if found.st_reparse_tag in (stat.IO_REPARSE_TAG_MOUNT_POINT, stat.IO_REPARSE_TAG_SYMLINK):
            return Status(stat.S_IFLNK | 0o777, len(os.fsencode(os.readlink(path))))
        return Status(found.st_mode, found.st_size)

    def make_link(target: str, draft: str, *, meant_for: str) -> None:
        """Most users may not make a symbolic link, but anyone may make a junction to a folder."""
        found = os.path.join(os.path.dirname(meant_for), target)
        try:
            os.symlink(target, draft, target_is_directory=os.path.isdir(found))
        except OSError:
            if not os.path.isdir(found):
                raise
            _winapi.CreateJunction(os.path.realpath(found), draft)

    def is_held_open(path: str) -> bool:
        """Windows does not replace a file that any program has open."""
        try:
            _winapi.CloseHandle(_winapi.CreateFile(path, _DELETE_ACCESS, 0, 0, _winapi.OPEN_EXISTING, _ENTRY_ITSELF, 0))
        except OSError as error:
            return error.winerror == _SHARING_VIOLATION
        return False

    def put_in_place(draft: str, path: str) -> None:
        """A renamed file would keep the private access list of the folder of drafts, so it is copied."""
        if os.path.lexists(path) and stat.S_ISLNK(status_of(path).mode):
            os.unlink(path)
        elif os.path.lexists(path):
            os.chmod(path, stat.S_IWRITE)  # Nothing can replace a read-only file.
        (_rename_into_place if stat.S_ISLNK(status_of(draft).mode) else _copy_into_place)(draft, path)

    def _remove(path: str) -> None:
        os.chmod(path, stat.S_IWRITE, follow_symlinks=False)
        files.remove(path)

    def remove_tree(folder: str) -> None:
        shutil.rmtree(folder, onexc=lambda _, path, error: _remove(path))

else:

    def status_of(path: str) -> Status:
        """Of the entry itself, and not of what a link leads to."""
        found = os.lstat(path)
        return Status(found.st_mode, found.st_size)

    def make_link(target: str, draft: str, *, meant_for: str) -> None:
        os.symlink(target, draft)

    def is_held_open(path: str) -> bool:
        """Whether another program keeps the file from being replaced."""
        return False

    put_in_place, _remove, remove_tree = _rename_into_place, files.remove, shutil.rmtree
