"""Split a model's response body into JSON values, in bounded memory, wherever its chunks happen to end.

Most events carry only text, so a block of them is searched for the names of usage fields, and only the events that
hold one are decoded.
"""

import re
from codecs import BOM_UTF8

from burnguard.events import BYTES_PER_TOKEN
from burnguard.usage.aws_events import AwsEventDecoder
from burnguard.usage.response_tally import UsageTally

MAX_VALUE = 8 << 20  # Of a larger JSON value, only the two ends are read. That is where the usage is.
_KEPT_END_BYTES = 64 << 10
_SAMPLE_BYTES = 1 << 20  # The output of a longer body is estimated from this much of it.

_USAGE_WORDS = (
    b'"usage',
    b'"timings"',
    b'eval_count"',
    b'"tokens_evaluated"',
    b'"meta_info"',
    b'"stats"',
    b'"done_reason"',
    b'-invocationMetrics"',
)
_NOT_NULL = rb'(?!":\s?null)'
_DATA = re.compile(rb"\ndata:(?! *\[DONE\])(.*)")
_DONE = re.compile(rb"^data: ?\[DONE\]", re.MULTILINE)
_STRING = rb'":\s?"((?:[^"\\]++|\\.)++)'
_DELTAS = re.compile(rb'"delta' + _STRING)
_TEXTS = re.compile(
    rb'"(?:content|text|response|thinking|reasoning(?:_content)?|arguments|partial_json|generation|outputText)'
    + _STRING
)


class ResponseReader:
    """Reads server-sent events, Bedrock's events, JSON Lines or plain JSON, and gives the values to its `tally`."""

    def __init__(self, content_type: str, *, several_prompts: bool = False) -> None:
        self.tally = UsageTally(several_prompts=several_prompts)
        self._aws_events = AwsEventDecoder() if "amazon.eventstream" in content_type else None
        self._is_json_lines = "ndjson" in content_type or "jsonl" in content_type or self._aws_events is not None
        self._is_event_stream: bool | None = None
        self._pending = bytearray()
        self._start_of_huge_value = b""  # Set when the middle of a value has been dropped.
        self._ended_with_return = False
        self._at_first_event = True
        self._sample = bytearray()
        self._size = 0

    def feed(self, data: bytes) -> None:
        if self._aws_events is None:
            self._feed_text(data)
            return
        lines = bytearray()
        try:
            for line in self._aws_events.json_lines(data):
                lines += line
        finally:  # What came before a damaged event still counts.
            self._feed_text(bytes(lines))

    def _feed_text(self, data: bytes) -> None:
        self._size += len(data)
        self._sample += data[: _SAMPLE_BYTES - len(self._sample)]
        if self._is_event_stream is None:
            # Content-Type alone does not tell: some servers send events under none, or JSON under text/event-stream.
            data = (bytes(self._pending) + data).removeprefix(BOM_UTF8).lstrip()
            self._pending.clear()
            if BOM_UTF8.startswith(data):
                self._pending += data
                return
            self._is_event_stream = data[0] not in b"{["
        pending, searched = self._pending, max(0, len(self._pending) - 1)
        pending += self._with_plain_newlines(data) if self._is_event_stream else data
        separator = b"\n\n" if self._is_event_stream else b"\n"
        if (self._is_event_stream or self._is_json_lines) and (last := pending.rfind(separator, searched)) >= 0:
            self._read_events(bytes(pending[:last]), separator)
            del pending[: last + len(separator)]
        if len(pending) > (_KEPT_END_BYTES if self._start_of_huge_value else MAX_VALUE):
            self._start_of_huge_value = self._start_of_huge_value or bytes(pending[:_KEPT_END_BYTES])
            del pending[:-_KEPT_END_BYTES]

    def finish(self) -> None:
        """Read what is left after the last separator."""
        rest, self._pending = bytes(self._pending), bytearray()
        if self._start_of_huge_value:
            self._salvage(rest)
        elif self._is_event_stream:
            self._read_events(rest, b"\n\n")
        elif rest:
            self.tally.add(rest)

    @property
    def start_of_body(self) -> bytes:
        """Its first megabyte."""
        return bytes(self._sample)

    def output_seen(self) -> int:
        """An estimate of the output tokens so far. Each streamed piece of text counts as at least one."""
        # The Responses API repeats its deltas' text in later events.
        pieces = (b'.delta"' in self._sample and _DELTAS.findall(self._sample)) or _TEXTS.findall(self._sample)
        tokens = max(len(pieces), sum(map(len, pieces)) // BYTES_PER_TOKEN)
        return tokens and tokens * self._size // len(self._sample)

    def _with_plain_newlines(self, data: bytes) -> bytes:
        if self._ended_with_return and data:
            self._ended_with_return, data = False, data.removeprefix(b"\n")
        if b"\r" not in data:
            return data
        self._ended_with_return = data.endswith(b"\r")
        return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")

    def _salvage(self, tail: bytes) -> None:
        self.tally.salvage(self._start_of_huge_value + b"\n" + tail[-_KEPT_END_BYTES:])
        self._start_of_huge_value = b""

    def _read_events(self, block: bytes, separator: bytes) -> None:
        if self._start_of_huge_value:
            tail, _, block = block.partition(separator)
            self._salvage(tail)
        events = []
        if self._at_first_event:  # It has the response's id, which is needed even if the stream is cut.
            first, _, rest = block.partition(separator)
            self._at_first_event, events = False, [first]
        else:
            rest = block
        if patterns := [word + _NOT_NULL for word in _USAGE_WORDS if word in rest]:
            events += filter(re.compile(b"|".join(patterns)).search, rest.split(separator))
        if not self.tally.add_all(self._json_of(b"\n".join(events))):
            for event in events:  # One bad event must not hide the others.
                self.tally.add(self._json_of(event))
        if self._is_event_stream and _DONE.search(block, max(0, len(block) - 32)):
            self.tally.ended = True

    def _json_of(self, events: bytes) -> bytes:
        return b"\n".join(_DATA.findall(b"\n" + events)) if self._is_event_stream else events
