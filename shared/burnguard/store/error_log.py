"""A trace of unexpected errors: their types and stack frames, and never a message, an argument or a path.

Each distinct error is one small file in `errors/`, and a repeat only renews that file's time. So repeats push nothing
out, and processes need no lock.
"""

import errno
import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from zlib import crc32

from burnguard.errors import BurnError
from burnguard.store.home import write_atomic

MAX_ENTRIES = 50
MAX_FRAMES = 40  # For each error in a chain of causes.
MAX_CAUSES = 3
_MAX_LINE = 160


def folder(home: Path) -> Path:
    return home / "errors"


def record(home: Path, error: BaseException, where: str) -> Path | None:
    """Log an error, and return its file. This never raises.

    `where` names the part of burn that caught it, and must be fixed text. A BurnError is not logged: it is expected,
    and its message already tells the person what to do.
    """
    if isinstance(error, BurnError):
        return None
    try:
        path = folder(home) / _file_name(error)
        try:
            os.utime(path)
        except FileNotFoundError:
            write_atomic(path, _entry(error, where).encode(errors="replace"))
            for _, oldest in entries(home)[MAX_ENTRIES:]:
                oldest.unlink(missing_ok=True)
    except Exception:  # A full disk, most likely. The caller is already handling a failure.
        return None
    return path


class contained:
    """Like `suppress(Exception)`, but the error is logged."""

    def __init__(self, home: Path, where: str) -> None:
        self._home, self._where = home, where

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, Exception):
            record(self._home, error, self._where)
        return isinstance(error, Exception)


def watch_logger(home: Path, name: str, where: str) -> None:
    """Also log the errors that a library catches and reports through `logging`."""
    import logging

    class Handler(logging.Handler):
        def emit(self, report: logging.LogRecord) -> None:
            if report.exc_info and report.exc_info[1]:
                record(home, report.exc_info[1], where)

    logging.getLogger(name).addHandler(Handler(logging.ERROR))


def entries(home: Path) -> list[tuple[float, Path]]:
    """Each entry's file and when its error last happened, in seconds, the newest first."""
    found = []
    for path in folder(home).glob("*.log"):
        with suppress(OSError):  # Another process has just dropped it.
            found.append((path.stat().st_mtime, path))
    return sorted(found, reverse=True)


def _file_name(error: BaseException) -> str:
    """Errors of one type from one line of burn are the same error, by whichever calls that line was reached."""
    frames = _frames(error)
    origin = next((frame for frame in reversed(frames) if frame.startswith("burnguard.")), "".join(frames[-1:]))
    return f"{crc32(ascii((_type_name(error), origin)).encode()):08x}.log"


def _entry(error: BaseException, where: str) -> str:
    lines = [f"First seen {time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime())} in {where}", _versions()]
    for number, each in enumerate(_with_causes(error)):
        frames = _frames(each)
        if (left_out := len(frames) - MAX_FRAMES) > 0:
            frames[MAX_FRAMES // 2 : -MAX_FRAMES // 2] = [f"... {left_out} more frames"]
        lines += [f"{'Caused by ' if number else ''}{_type_name(each)}", *(f"  {frame}" for frame in frames)]
    return "".join(f"{line[:_MAX_LINE]}\n" for line in lines)


def _with_causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(1 + MAX_CAUSES):
        if error is None:
            return
        yield error
        error = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__ or error.__context__


def _frames(error: BaseException) -> list[str]:
    """Outermost first. They name modules, since a file's path would name the user and their projects."""
    from traceback import walk_tb

    return [
        f"{frame.f_globals.get('__name__')}:{line} in {frame.f_code.co_qualname}"
        for frame, line in walk_tb(error.__traceback__)
    ]


def _type_name(error: BaseException) -> str:
    name = f"{type(error).__module__}.{type(error).__qualname__}".removeprefix("builtins.")
    code = errno.errorcode.get(error.errno or 0) if isinstance(error, OSError) else None
    return f"{name} ({code})" if code else name


def _versions() -> str:
    from importlib.metadata import PackageNotFoundError, version

    burn = "(not installed)"
    with suppress(PackageNotFoundError):
        burn = version("burnguard")
    return f"burn {burn}, Python {sys.version.split()[0]}, {sys.platform}"
