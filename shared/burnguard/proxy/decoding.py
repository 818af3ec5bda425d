"""Decompress a body piece by piece, so that a small body cannot become a large one in memory."""

import sys
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import brotli  # type: ignore[import-untyped]

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Decode = Callable[[bytes], Iterator[bytes]]
_PIECE_BYTES = 1 << 20
MAX_EXPANSION = 256 << 20  # The most that one call may produce. More would hold up every other stream.


def decoder(content_encoding: str) -> Decode:
    """A function that takes a body's next bytes and yields them decompressed. Raises KeyError for an unknown name."""
    names = [name for part in content_encoding.lower().split(",") if (name := part.strip()) not in ("", "identity")]
    stages = [_DECODERS[name]() for name in reversed(names)]

    def decode(data: bytes) -> Iterator[bytes]:
        pieces, size = iter((data,)), 0
        for stage in stages:
            pieces = _through(stage, pieces)
        for piece in pieces:
            if (size := size + len(piece)) > MAX_EXPANSION:
                raise ValueError("the body expands too far")
            yield piece

    return decode


def _through(stage: Decode, pieces: Iterator[bytes]) -> Iterator[bytes]:
    for piece in pieces:
        yield from stage(piece)


def _concatenated(start: Callable[[int], Any]) -> Decode:
    """For formats where one stream may follow another. `start` gets a stream's first byte."""
    stream = None

    def decode(data: bytes) -> Iterator[bytes]:
        nonlocal stream
        piece = b""
        while data or (stream and len(piece) == _PIECE_BYTES):
            stream = stream or start(data[0])
            piece = stream.decompress(data, _PIECE_BYTES)
            if stream.eof:
                data, stream = stream.unused_data, None
            else:
                data = getattr(stream, "unconsumed_tail", b"")  # zstd keeps its unread input itself.
            yield piece

    return decode


def _zlib(first: int) -> Any:
    # Servers send `deflate` both with its zlib header and without.
    return zlib.decompressobj(31 if first == 0x1F else 15 if first & 0x0F == 8 else -15)


def _brotli() -> Decode:
    stream = brotli.Decompressor()

    def decode(data: bytes) -> Iterator[bytes]:
        while piece := stream.process(data, output_buffer_limit=_PIECE_BYTES):
            data = b""
            yield piece

    return decode


_DECODERS: dict[str, Callable[[], Decode]] = {
    "gzip": lambda: _concatenated(_zlib),
    "x-gzip": lambda: _concatenated(_zlib),
    "deflate": lambda: _concatenated(_zlib),
    "zstd": lambda: _concatenated(lambda _: zstd.ZstdDecompressor()),
    "br": _brotli,
}
