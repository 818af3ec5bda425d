"""Read JSON Lines files that another program is still writing. No host's reader opens a transcript in another way.

A host may replace `NAME.jsonl` by `NAME.jsonl.zst`, and back. The transcript keeps its plain name in burn, and the
plain file is read if there are both.
"""

import os
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BufferedIOBase, BufferedReader, FileIO
from zlib import crc32

import msgspec

from burnguard.usage.records import Cursor, Extract, Stamp

type _File = BufferedReader[FileIO]
type _Skip = Callable[[bytes], object] | None

COMPRESSED = ".zst"
LONGEST_LINE = 256 << 20
_PIECE_BYTES = 1 << 20  # A longer line is read whole only if it is wanted.
_CHECKSUM_BYTES = 1024
_DAMAGED = "its compressed data is damaged"
_NEWLINE = ord("\n")
_ANY_JSON = msgspec.json.Decoder(msgspec.Raw)


def file_stamp(path: str) -> Stamp:
    try:
        return _stamp(os.stat(path))
    except FileNotFoundError:
        return _stamp(os.stat(path + COMPRESSED))


def on_disk(path: str) -> str:
    """The file that holds a transcript."""
    return path + COMPRESSED if not os.path.lexists(path) and os.path.lexists(path + COMPRESSED) else path


def changed_at(path: str) -> int:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return 0


def describe_error(path: str, error: OSError) -> str:
    return f"{path}: {error.strerror}" if error.strerror else str(error)


def first_line(path: str, limit: int = _PIECE_BYTES) -> bytes:
    with _open(path) as file:
        if not _is_compressed(file):
            return file.readline(limit)
        with _unpacked(file) as text:
            return text.readline(limit)


def read_document(path: str) -> bytes:
    """A transcript that is one JSON value."""
    with _open(path) as file:
        if os.fstat(file.fileno()).st_size > LONGEST_LINE:
            raise OSError(f"{path}: it is larger than {LONGEST_LINE >> 20} MB")
        return file.read()


def read_small_file(path: str, limit: int = _PIECE_BYTES) -> bytes:
    with _open(path) as file:
        return file.read(min(limit, os.fstat(file.fileno()).st_size))


@contextmanager
def new_lines(path: str, cursor: Cursor, extract: Extract, limit: int, skip: _Skip = None) -> Iterator[Iterator[bytes]]:
    """The whole lines after the cursor, up to about `limit` bytes. The cursor moves once they have all been taken.

    `skip` is given the start of each line, and says whether the reader can do without that line. If the file was cut
    or replaced, the cursor is reset before the block runs. Reading twice is harmless, because responses have ids.
    """
    with _open(path) as file:
        status = os.fstat(file.fileno())
        if _is_compressed(file):
            # Such a file never grows, so its stamp takes the place of a checksum of its content.
            if cursor.checksum != (checksum := crc32(repr(_stamp(status)).encode())):
                cursor.start_again()
            cursor.checksum = checksum
            yield _compressed_lines(file, status, cursor, extract, limit, skip)
            return
        if cursor.offset and _was_rewritten(file, _stamp(status), cursor):
            cursor.start_again()
        yield _lines(file, status, cursor, extract, limit, skip)


def cursor_near_end(path: str, look_back: int) -> Cursor:
    """A cursor at the first line that starts within a file's last `look_back` bytes."""
    with _open(path) as file:
        offset = os.fstat(file.fileno()).st_size - look_back
        if offset <= 0 or _is_compressed(file):
            return Cursor()
        file.seek(offset)
        _skip_rest_of_line(file)
        return Cursor(offset=file.tell(), checksum=_checksum(file, file.tell()))


def decode[T](line: bytes, decoder: msgspec.json.Decoder[T]) -> T:
    """Raises ValueError. For valid JSON of another shape, that is its subclass ValidationError."""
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


def _open(path: str) -> _File:
    """This refuses a pipe or a device, which could block or never end."""
    flags = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)
    try:
        fd = os.open(path, flags)
    except FileNotFoundError:
        fd = os.open(path := on_disk(path), flags)
    if not stat.S_ISREG(os.fstat(fd).st_mode):
        os.close(fd)
        raise OSError(f"{path} is not a regular file")
    raw = FileIO(fd)
    raw.name = path
    return BufferedReader(raw, 256 << 10)


def _is_compressed(file: _File) -> bool:
    return str(file.name).endswith(COMPRESSED)


@contextmanager
def _unpacked(file: _File) -> Iterator[BufferedIOBase]:
    """The text in a compressed file. Damage raises an OSError that has no error number."""
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    try:
        with zstd.ZstdFile(file) as text:
            yield text
    except (zstd.ZstdError, EOFError):
        raise OSError(f"{file.name}: {_DAMAGED}") from None


def _stamp(status: os.stat_result) -> Stamp:
    return status.st_ino, status.st_size, status.st_mtime_ns


def _was_rewritten(file: _File, stamp: Stamp, cursor: Cursor) -> bool:
    if cursor.stamp:
        (inode, size, changed), (old_inode, old_size, old_changed) = stamp, cursor.stamp
        if inode != old_inode or size < old_size or (size == old_size and changed != old_changed):
            return True
    return _checksum(file, cursor.offset) != cursor.checksum


def _lines(
    file: _File, status: os.stat_result, cursor: Cursor, extract: Extract, limit: int, skip: _Skip
) -> Iterator[bytes]:
    start = offset = file.seek(cursor.offset)
    end, readline = min(status.st_size, start + limit), file.readline
    while offset < end:
        line = readline(_PIECE_BYTES)
        wanted = not (skip and skip(line))
        if line and line[-1] == _NEWLINE:
            offset += len(line)
        else:
            has_newline = len(line) == _PIECE_BYTES and _skip_rest_of_line(file)
            size = file.tell() - offset
            if wanted and size > LONGEST_LINE:
                wanted, extract.gaps = False, extract.gaps + has_newline
            elif wanted and size > len(line):
                # The reader still holds the previous line, which may be huge too. An empty object makes it let go.
                yield b"{}"
                file.seek(offset)
                line = file.read(size)
            if not has_newline and not (wanted and _is_whole_object(line)):
                end = status.st_size  # The line is half-written, so there is no more to read until the file changes.
                break
            offset += size
        if not wanted:
            cursor.skipped = True
        elif not line.isspace():
            yield line
    extract.size += offset - start
    cursor.offset, cursor.checksum = offset, _checksum(file, offset)
    cursor.stamp = _stamp(status) if max(offset, end) >= status.st_size else None


def _compressed_lines(
    file: _File, status: os.stat_result, cursor: Cursor, extract: Extract, limit: int, skip: _Skip
) -> Iterator[bytes]:
    # Each step must unpack all that comes before it. Steps that double in size keep that to twice the file in all.
    end, has_ended = cursor.offset + max(limit, cursor.offset), False
    try:
        with _unpacked(file) as text:
            text.seek(cursor.offset)
            while cursor.offset < end and not has_ended:
                line = text.readline(_PIECE_BYTES)
                wanted, has_ended = not (skip and skip(line)), not line
                if len(line) == _PIECE_BYTES and line[-1] != _NEWLINE:
                    line += text.readline(LONGEST_LINE) if wanted else b""
                    if line[-1] != _NEWLINE and _skip_rest_of_line(text) and wanted:
                        wanted, extract.gaps = False, extract.gaps + 1
                cursor.offset = text.tell()
                if not wanted:
                    cursor.skipped = True
                elif line and not line.isspace():
                    yield line
    except OSError as error:
        if error.errno or not cursor.offset:
            raise
        extract.gaps, has_ended = extract.gaps + 1, True  # What came before the damage still counts.
    cursor.stamp = _stamp(status) if has_ended else None
    extract.size += status.st_size if has_ended else 0  # Callers measure progress against the size on disk.


def _is_whole_object(line: bytes) -> bool:
    """Whether a file's last line lacks nothing but its newline."""
    try:
        return line[-8:].rstrip().endswith(b"}") and bool(decode(line, _ANY_JSON))
    except ValueError:
        return False


def _skip_rest_of_line(file: BufferedIOBase) -> bool:
    """Returns False if the file ends before the line does."""
    while piece := file.readline(_PIECE_BYTES):
        if piece.endswith(b"\n"):
            return True
    return False


def _checksum(file: _File, offset: int) -> int:
    """Of the file's first bytes and of those just before the offset."""
    size, checksum = min(offset, _CHECKSUM_BYTES), 0
    position = file.raw.tell()  # Reading past the buffer saves filling it twice.
    for start in (0, offset - size):
        file.raw.seek(start)
        checksum = crc32(file.raw.read(size) or b"", checksum)
    file.raw.seek(position)
    return checksum
