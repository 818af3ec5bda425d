"""Reading JSON Lines files that another program is still writing."""

import os
import stat
import sys
from collections.abc import Callable, Iterator
from io import BufferedReader, FileIO
from zlib import crc32

import msgspec

from burnguard.usage.records import Cursor, Extract

type File = BufferedReader[FileIO]

ALL = sys.maxsize
LONGEST_LINE = 256 << 20
_PIECE = 1 << 20
_MARKED = 1024


def stamp_of(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns


def file_stamp(path: str) -> tuple[int, int, int]:
    return stamp_of(os.stat(path))


def changed_at(path: str) -> int:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return 0


def open_file(path: str) -> File:
    """Refuse a pipe or a device, which could block or never end."""
    fd = os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0))
    if not stat.S_ISREG(os.fstat(fd).st_mode):
        os.close(fd)
        raise OSError(f"{path} is not a regular file")
    return BufferedReader(FileIO(fd), 256 << 10)


def resume(file: File, cursor: Cursor) -> None:
    """Start again if the file was cut or replaced. Reading twice is harmless, since responses have ids."""
    inode, size, changed = stamp_of(os.fstat(file.fileno()))
    old = cursor.stamp
    rewritten = old is not None and (inode != old[0] or size < old[1] or (size == old[1] and changed != old[2]))
    if cursor.offset and (rewritten or _mark(file, cursor.offset) != cursor.mark):
        cursor.offset, cursor.last, cursor.compacted, cursor.notes = 0, None, False, b""


def skip_to(file: File, offset: int) -> Cursor:
    """A cursor at the first line that starts after an offset, or at the file's start."""
    if offset <= 0:
        return Cursor()
    file.seek(offset)
    _pass_line(file)
    start = file.tell()
    return Cursor(offset=start, mark=_mark(file, start))


def lines(
    file: File, cursor: Cursor, extract: Extract, limit: int, needless: Callable[[bytes], object] | None
) -> Iterator[bytes]:
    """The whole lines after the cursor, up to about `limit` bytes, less those whose start shows them `needless`."""
    status = os.fstat(file.fileno())
    start = offset = file.seek(cursor.offset)
    end, readline = min(status.st_size, start + limit), file.readline
    while offset < end:
        line = readline(_PIECE)
        wanted = not (needless and needless(line))
        if line.endswith(b"\n"):
            offset += len(line)
        else:
            whole = _pass_line(file) if len(line) == _PIECE else False
            size = file.tell() - offset
            if wanted and size > LONGEST_LINE:
                wanted, extract.gaps = False, extract.gaps + whole
            elif wanted and size > len(line):  # A huge line is held in memory once, and only if it matters.
                yield b"{}"  # Says nothing, and makes the caller let go of the line before, which may be huge too.
                file.seek(offset)
                line = file.read(size)
            if not whole and not (wanted and _complete(line)):
                end = status.st_size  # Half-written: there is nothing more to read until the file changes.
                break
            offset += size
        if wanted and not line.isspace():
            yield line
    extract.size += offset - start
    cursor.offset, cursor.mark = offset, _mark(file, offset)
    cursor.stamp = stamp_of(status) if max(offset, end) >= status.st_size else None


def decode[T](line: bytes, decoder: msgspec.json.Decoder[T]) -> T:
    """Raises ValueError, and its subclass ValidationError for JSON of another shape."""
    try:
        return decoder.decode(line)
    except msgspec.ValidationError:
        raise
    except (ValueError, RecursionError):
        import json

    # Hosts cut strings inside a character, and msgspec accepts neither half a surrogate pair nor a BOM.
    try:
        value = json.loads(line.decode("utf-8-sig", "replace"), strict=False)
        return decoder.decode(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    except RecursionError:
        raise ValueError("nested too deeply") from None


def walk(top: str, enter: Callable[[str], bool] | None = None) -> tuple[list[str], list[str]]:
    """A folder with those below it, and their JSON Lines files. A linked folder is entered once."""
    folders, files, linked = [top], [], set()
    for folder in folders:
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if entry.name.endswith(".jsonl"):
                        files.append(entry.path)
                    elif entry.is_dir() and (enter is None or enter(entry.path)):
                        if entry.is_symlink():
                            if (target := os.path.realpath(entry.path)) in linked:
                                continue
                            linked.add(target)
                        folders.append(entry.path)
        except OSError:
            continue
    return folders, files


_ANY = msgspec.json.Decoder(msgspec.Raw)


def _complete(line: bytes) -> bool:
    """A last line that lacks only its newline counts."""
    try:
        return line[-8:].rstrip().endswith(b"}") and bool(decode(line, _ANY))
    except ValueError:
        return False


def _pass_line(file: File) -> bool:
    while piece := file.readline(_PIECE):
        if piece.endswith(b"\n"):
            return True
    return False


def _mark(file: File, offset: int) -> int:
    size, mark = min(offset, _MARKED), 0
    position = file.raw.tell()  # Going round the buffer spares two refills of it.
    for start in (0, offset - size):
        file.raw.seek(start)
        mark = crc32(file.raw.read(size) or b"", mark)
    file.raw.seek(position)
    return mark
