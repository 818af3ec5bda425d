"""The journal: numbered segments of records, after at most one checkpoint. It is the only truth.

Anyone may read at any time. Appending and dropping need the lock.
"""

import os
from collections.abc import Iterable, Iterator
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import NamedTuple

import msgspec

from burnguard.errors import BurnError
from burnguard.events import DAY, Record, new_id
from burnguard.store.frames import HEAD_SIZE, frame, frames
from burnguard.store.home import open_private, write_atomic

FORMAT = 1
SEGMENT_BYTES = 8 << 20


class Header(msgspec.Struct):
    """The first frame of every file."""

    format: int
    store: str
    created: int


class Row(NamedTuple):
    """One piece of folded state, as a checkpoint and the index hold it."""

    kind: str
    session: str
    name: str
    value: bytes


class Damage(NamedTuple):
    file: str
    start: int
    end: int

    def __str__(self) -> str:
        return f"{self.file}: bytes {self.start} to {self.end} are damaged" if self.end else f"{self.file} is missing"


class Position(NamedTuple):
    """The end of a frame. `mark` is that frame's head: it shows whether the file is still the same up to here."""

    segment: int = 0
    end: int = 0
    start: int = 0
    mark: bytes = b""


_encode = msgspec.msgpack.Encoder().encode
_decode_header = msgspec.msgpack.Decoder(Header).decode
_decode = msgspec.msgpack.Decoder(Record | Row).decode


class Journal:
    def __init__(self, home: Path) -> None:
        self.folder = home / "journal"
        self._prefix = f"{self.folder}{os.sep}"
        self._created: dict[int, int] = {}

    def path(self, number: int, suffix: str = "segment") -> str:
        return f"{self._prefix}{number:08}.{suffix}"

    def numbers(self, suffix: str = "segment") -> list[int]:
        return sorted(int(path.stem) for path in self.folder.glob(f"{'[0-9]' * 8}.{suffix}"))

    def layout(self) -> tuple[int, list[int]]:
        """The checkpoint's number (0 for none), and the segments after it."""
        checkpoint = max(self.numbers("checkpoint"), default=0)
        return checkpoint, [number for number in self.numbers() if number > checkpoint]

    def header(self, number: int) -> Header | None:
        with open(self.path(number), "rb") as file:
            first = next(frames(file.read(256)), None)
        return _header(first.payload, file.name) if first and first.payload else None

    def store_id(self) -> str:
        """Changes when the journal is deleted and begun again."""
        headers = (self.header(number) for number in reversed(self.numbers()))
        return next((header.store for header in headers if header), "")

    def holds(self, position: Position) -> bool:
        try:
            with open(self.path(position.segment), "rb", buffering=0) as file:
                file.seek(position.start)
                return file.read(len(position.mark)) == position.mark and file.seek(0, os.SEEK_END) >= position.end
        except FileNotFoundError:
            return False

    def ends_at(self, position: Position) -> bool:
        try:
            size = os.stat(self.path(position.segment)).st_size
        except FileNotFoundError:
            return False
        return size == position.end and not os.access(self.path(position.segment + 1), os.F_OK)

    def read(self, after: Position, last: int | None = None) -> Iterator[tuple[Position, Record | Damage | None]]:
        """Walk the segments from a position. Damage does not move the position; a header does, and is None."""
        position = after
        if after.end and not os.access(self.path(after.segment + 1), os.F_OK):
            numbers = [after.segment]  # The usual case needs no listing.
        else:
            numbers = [number for number in self.layout()[1] if number >= after.segment]
        for number in numbers:
            if last is not None and number > last:
                return
            base = after.end if number == after.segment else 0
            path = self.path(number)
            with open(path, "rb") as file:
                file.seek(base)
                data = file.read()
            if not base:
                position = Position(number)
            for start, end, item in _items(data, base, path):
                if not isinstance(item, Damage):
                    position = Position(number, base + end, base + start, data[start : start + HEAD_SIZE])
                yield position, None if isinstance(item, Header | Row) else item

    def checkpoint(self) -> Iterator[Row | Record | Damage]:
        """The folded state, and the old records that were kept for their receipts. Those are not folded again."""
        if number := self.layout()[0]:
            with (
                open(self.path(number, "checkpoint"), "rb") as file,
                mmap(file.fileno(), 0, access=ACCESS_READ) as data,
            ):
                yield from (item for _, _, item in _items(data, 0, file.name) if not isinstance(item, Header))

    def items(self) -> Iterator[Record | Damage]:
        """Every record that is still stored, oldest first, and all damage."""
        checkpoint, numbers = self.layout()
        for number in sorted(
            set(range(checkpoint + 1, max(numbers, default=checkpoint + bool(checkpoint)) + 1)) - {*numbers}
        ):
            yield Damage(os.path.basename(self.path(number)), 0, 0)
        yield from (item for item in self.checkpoint() if not isinstance(item, Row))
        yield from (item for _, item in self.read(Position()) if item is not None)

    def verify(self) -> tuple[int, list[str]]:
        """How many records are intact, and each place that is not."""
        records, damage = 0, []
        for item in self.items():
            if isinstance(item, Damage):
                damage.append(str(item))
            else:
                records += 1
        return records, damage

    def records(self) -> Iterator[Record]:
        return (item for item in self.items() if isinstance(item, Record))

    def append(self, position: Position, records: list[Record], *, sync: bool) -> Position:
        """Write after `position`, which must be the journal's last frame."""
        framed = [frame(_encode(record)) for record in records]
        now = records[0].at
        if not position.segment or position.end >= SEGMENT_BYTES or now - self._began(position.segment, now) >= DAY:
            position = self.begin_segment(position, now)
        fd = open_private(self.path(position.segment), os.O_RDWR | os.O_APPEND)
        try:
            size = _drop_torn(fd, position.end)
            data = b"".join(framed)
            try:
                written = 0
                while written < len(data):
                    written += os.write(fd, data[written:])
                if sync:
                    os.fsync(fd)
            except OSError:
                os.ftruncate(fd, size)
                raise
        finally:
            os.close(fd)
        end = size + len(data)
        return Position(position.segment, end, end - len(framed[-1]), framed[-1][:HEAD_SIZE])

    def begin_segment(self, position: Position, now: int) -> Position:
        self.sync(position)
        number = max([0, *self.numbers(), *self.numbers("checkpoint")]) + 1
        data = self._header_frame(now)
        write_atomic(Path(self.path(number)), data)
        self._created = {number: now}
        return Position(number, len(data), 0, data[:HEAD_SIZE])

    def sync(self, position: Position) -> None:
        if position.segment:
            with open(self.path(position.segment), "rb+", buffering=0) as file:
                os.fsync(file.fileno())

    def write_checkpoint(self, path: Path, items: Iterable[Row | Record], now: int) -> None:
        def content() -> Iterator[bytes]:
            yield self._header_frame(now)
            yield from (frame(_encode(item)) for item in items)

        write_atomic(path, content())

    def _header_frame(self, now: int) -> bytes:
        return frame(_encode(Header(FORMAT, self.store_id() or new_id(), now)))

    def _began(self, number: int, now: int) -> int:
        if number not in self._created:
            header = self.header(number)
            self._created = {number: header.created if header else now}
        return self._created[number]


def _drop_torn(fd: int, end: int) -> int:
    """Cut off a torn frame, keep any damage, and return the file's size."""
    size = os.lseek(fd, 0, os.SEEK_END)
    if size > end:
        os.lseek(fd, end, os.SEEK_SET)
        size = end + max((found.end for found in frames(os.read(fd, size - end))), default=0)
        os.ftruncate(fd, size)
    return size


def _header(payload: bytes, path: str) -> Header | None:
    try:
        header = _decode_header(payload)
    except msgspec.DecodeError:
        return None
    if header.format != FORMAT:
        raise BurnError(f"{path} has format {header.format}, and this burn reads format {FORMAT}; upgrade burn")
    return header


def _items(data: bytes | mmap, base: int, path: str) -> Iterator[tuple[int, int, Header | Record | Row | Damage]]:
    for start, end, payload in frames(data):
        item: Header | Record | Row | None = None
        if payload is not None:
            try:
                item = (base + start == 0 and _header(payload, path)) or _decode(payload)
            except msgspec.DecodeError:
                item = None
        yield start, end, item or Damage(os.path.basename(path), base + start, base + end)
