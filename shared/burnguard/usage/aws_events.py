"""Turn Amazon Bedrock's binary event streams into JSON Lines."""

from base64 import b64decode
from collections.abc import Iterator

import msgspec
from botocore.eventstream import EventStreamBuffer

_SLICE_BYTES = 16 << 10  # botocore copies the rest of its buffer after each event.


class _Chunk(msgspec.Struct, gc=False):
    bytes: str


class AwsEventDecoder:
    def __init__(self) -> None:
        self._buffer = EventStreamBuffer()

    def json_lines(self, data: bytes) -> Iterator[bytes]:
        """A line for each event that these bytes complete. A damaged event raises an error."""
        for start in range(0, len(data), _SLICE_BYTES):
            self._buffer.add_data(data[start : start + _SLICE_BYTES])
            for event in self._buffer:
                payload = event.payload
                if event.headers.get(":event-type") == "chunk":  # InvokeModel wraps the model's own events.
                    payload = b64decode(msgspec.json.decode(payload, type=_Chunk).bytes)
                yield payload.replace(b"\n", b" ") + b"\n"
