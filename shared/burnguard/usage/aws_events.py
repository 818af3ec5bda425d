"""Turn Amazon Bedrock's binary event streams into JSON Lines.

A message is its length, the length of its headers, a checksum of those two, the headers, the payload, and a checksum
of all that. tests/real/test_vendor_clients.py compares this reader with botocore's.
"""

import struct
from base64 import b64decode
from collections.abc import Iterator
from zlib import crc32

import msgspec

_PRELUDE = struct.Struct("!III")
_CHECKSUM_BYTES = 4
_LARGEST_MESSAGE = 25 << 20  # AWS allows a payload of 24 MB.
_CHUNK_HEADER = b"\x0b:event-type\x07\x00\x05chunk"  # A name, the type "string", and a value, each after its length.


class _Chunk(msgspec.Struct, gc=False):
    bytes: str


class AwsEventDecoder:
    def __init__(self) -> None:
        self._buffer = bytearray()

    def json_lines(self, data: bytes) -> Iterator[bytes]:
        """A line for each event that these bytes complete. A damaged event raises ValueError."""
        self._buffer += data
        while message := self._take_message():
            headers, payload = message
            if _CHUNK_HEADER in headers:  # InvokeModel wraps the model's own events.
                payload = b64decode(msgspec.json.decode(payload, type=_Chunk).bytes)
            yield payload.replace(b"\n", b" ") + b"\n"

    def _take_message(self) -> tuple[bytes, bytes] | None:
        """The headers and the payload of the first message, once all of it has come."""
        buffer = self._buffer
        if len(buffer) < _PRELUDE.size:
            return None
        size, size_of_headers, checksum = _PRELUDE.unpack_from(buffer)
        payload_start, payload_end = _PRELUDE.size + size_of_headers, size - _CHECKSUM_BYTES
        is_possible = payload_start <= payload_end and size <= _LARGEST_MESSAGE
        if not is_possible or checksum != crc32(buffer[: _PRELUDE.size - _CHECKSUM_BYTES]):
            raise ValueError("an event from Bedrock has a damaged length")
        if len(buffer) < size:
            return None
        message = bytes(buffer[:size])
        del buffer[:size]
        if int.from_bytes(message[payload_end:]) != crc32(message[:payload_end]):
            raise ValueError("an event from Bedrock is damaged")
        return message[_PRELUDE.size : payload_start], message[payload_start:payload_end]
