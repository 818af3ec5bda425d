"""Checksummed frames. Each is the msgpack array [crc32, payload], so any msgpack reader can walk a file."""

import re
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple
from zlib import crc32

from msgspec import DecodeError

if TYPE_CHECKING:
    from mmap import mmap

_HEAD = struct.Struct(">2sIcI")
_OPEN, _BIN = b"\x92\xce", b"\xc6"
HEAD_SIZE = _HEAD.size
MAX_PAYLOAD = 16 << 20
_NEAR = 128


class Frame(NamedTuple):
    start: int
    end: int
    payload: bytes | None  # None for a stretch of damage.


def frame(payload: bytes) -> bytes:
    if len(payload) > MAX_PAYLOAD:
        raise ValueError(f"a record may have at most {MAX_PAYLOAD:,} bytes")
    return seal(payload)


def seal(payload: bytes, name: str = "") -> bytes:
    """Wrap a value that is stored alone, in a file or a database. The checksum also covers the name it is under."""
    return _HEAD.pack(_OPEN, crc32(payload, crc32(name.encode())), _BIN, len(payload)) + payload


def unseal(data: object, name: str = "") -> bytes:
    """The payload that `seal` wrapped. Raises DecodeError if it is damaged."""
    if isinstance(data, bytes):
        payload = data[HEAD_SIZE:]
        if data.startswith(_HEAD.pack(_OPEN, crc32(payload, crc32(name.encode())), _BIN, len(payload))):
            return payload
    raise DecodeError("a checksum does not match")


def frames(data: "bytes | mmap", start: int = 0) -> Iterator[Frame]:
    """Yield each frame, and each stretch of damage between them. A torn last frame is left out."""
    at = start
    while at < len(data):
        payload = _payload(data, at)
        if payload is None:
            at = data.find(_OPEN, at + 1)
            if at < 0:
                break
            continue
        if start < at:
            yield Frame(start, at, None)
        start = at + HEAD_SIZE + len(payload)
        yield Frame(at, start, payload)
        at = start
    if start < len(data) and not _is_torn(data[start:]):
        yield Frame(start, len(data), None)


def intact_payloads(data: bytes, start: int, most: int) -> tuple[list[bytes], int]:
    """The payloads of the frames from `start` up to any damage, and where they end. It is much faster than `frames`."""
    payloads, unpack = [], _HEAD.unpack_from
    with suppress(struct.error):
        for _ in range(most):
            opening, checksum, kind, size = unpack(data, start)
            end = start + HEAD_SIZE + size
            payload = data[end - size : end]
            if crc32(payload) != checksum or opening != _OPEN or kind != _BIN or len(payload) != size:
                break
            payloads.append(payload)
            start = end
    return payloads, start


def frames_holding(data: "bytes | mmap", searches: Iterable[bytes]) -> Iterator[Frame]:
    """Like `frames`, but it may leave out any frame after the first that holds none of these bytes. All are checked."""
    places = {found.start() for search in searches for found in re.finditer(re.escape(search), data)}
    at, unpack = 0, _HEAD.unpack_from
    with suppress(struct.error):
        for place in sorted({0, *places, len(data)}):
            while at <= place:
                opening, checksum, kind, size = unpack(data, at)
                end = at + HEAD_SIZE + size
                payload = data[at + HEAD_SIZE : end]
                if crc32(payload) != checksum or opening != _OPEN or kind != _BIN or len(payload) != size:
                    yield from frames(data, at)
                    return
                if end > place:
                    yield Frame(at, end, payload)
                at = end
    yield from frames(data, at)


def frames_with(data: bytes, search: bytes) -> Iterator[tuple[int, bytes]]:
    """The start and payload of each frame that has these bytes near its beginning, the last frame first."""
    end = len(data)
    while (at := data.rfind(search, 0, end)) >= 0:
        end = start = at
        while (start := data.rfind(_OPEN, max(0, at - _NEAR), start)) >= 0:
            if (payload := _payload(data, start)) is not None:
                if search in payload:
                    yield start, payload
                end = start
                break


def _payload(data: "bytes | mmap", at: int) -> bytes | None:
    if at + HEAD_SIZE > len(data):
        return None
    opening, checksum, kind, size = _HEAD.unpack_from(data, at)
    at += HEAD_SIZE
    if opening != _OPEN or kind != _BIN or size > min(MAX_PAYLOAD, len(data) - at):
        return None
    payload = data[at : at + size]
    return payload if crc32(payload) == checksum else None


def _is_torn(rest: bytes) -> bool:
    """Whether these last bytes are a write that was cut short, and so never acknowledged."""
    if not rest.strip(b"\0"):  # What a power cut can leave.
        return True
    if len(rest) < HEAD_SIZE:
        return _OPEN.startswith(rest[:2])
    opening, checksum, kind, size = _HEAD.unpack_from(rest)
    body = rest[HEAD_SIZE:]
    # A whole record with a flipped bit in its length also runs past the end, but its checksum still matches.
    return (opening, kind) == (_OPEN, _BIN) and size > len(body) and not (body and crc32(body) == checksum)
