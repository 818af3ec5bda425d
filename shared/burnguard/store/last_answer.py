"""A command's last output, which is printed again for as long as none of the files behind it has changed.

Status bars ask for the same report every few seconds. This spares them most of burn's imports, so it has few itself.
"""

import marshal
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from zlib import crc32

from burnguard.errors import BurnError
from burnguard.store.home import open_private, state_dir

type _Stamp = tuple[int, ...] | None  # None for a file that is not there.

# A second change within one tick of a file system's clock leaves the same time stamp.
_TICK_NS, _COARSE_TICK_NS = 20 * 10**6, 2 * 10**9


class Sources:
    """How each file and folder stood just before it was read."""

    def __init__(self) -> None:
        self.stamps: dict[str, _Stamp] = {}
        self.are_settled = True
        self.question = _question()  # It is taken first, since the day may end while the report is made.

    def note(self, path: str, status: os.stat_result | None, *, may_be_new: bool) -> None:
        self.stamps.setdefault(path, status and _stamp(status))
        if status and not may_be_new:
            tick = _TICK_NS if status.st_ctime_ns % 10**9 else _COARSE_TICK_NS
            self.are_settled &= time.time_ns() - status.st_ctime_ns > tick


_sources: Sources | None = None


def stat(path: str, *, may_be_new: bool = False) -> os.stat_result:
    """`os.stat`, for a file or a folder on which a report depends. `may_be_new` is for one that it has just written."""
    status = None
    try:
        return (status := os.stat(path))
    finally:
        if _sources:
            _sources.note(path, status, may_be_new=may_be_new)


def watch(*paths: str | Path, may_be_new: bool = False) -> None:
    """Say that the report depends on these, whether or not they exist. Call it before reading them."""
    for path in paths if _sources else ():
        with suppress(OSError):
            stat(os.fspath(path), may_be_new=may_be_new)


@contextmanager
def watching() -> Iterator[Sources]:
    global _sources
    _sources = Sources()
    try:
        watch(__file__)  # An upgrade of burn replaces it.
        yield _sources
    finally:
        _sources = None


def save(home: Path, sources: Sources, output: bytes) -> None:
    if sources.are_settled:
        data = marshal.dumps((sources.question, sources.stamps, output))
        # Waiting for the disk would slow every report. The checksum shows a file that is not whole.
        with suppress(OSError), open(_file(home), "wb", opener=open_private) as file:
            file.write(crc32(data).to_bytes(4) + data)


def load() -> bytes | None:
    """The saved output, if it still holds for this command line."""
    with suppress(OSError, ValueError, EOFError, BurnError):
        data = _file(state_dir()).read_bytes()
        if crc32(data[4:]).to_bytes(4) == data[:4]:
            question, stamps, output = marshal.loads(data[4:])
            if question == _question() and all(_stamp_now(path) == stamp for path, stamp in stamps.items()):
                return bytes(output)
    return None


def _file(home: Path) -> Path:
    return home / "cache" / "answer"


def _question() -> int:
    """A checksum of all that an answer depends on, other than files."""
    day_and_zone = time.localtime()[:3], time.tzname, time.timezone
    return crc32(ascii((sys.argv[1:], sorted(os.environ.items()), day_and_zone, __file__)).encode())


def _stamp(status: os.stat_result) -> _Stamp:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _stamp_now(path: str) -> _Stamp:
    try:
        return _stamp(os.stat(path))
    except (FileNotFoundError, NotADirectoryError):
        return None
