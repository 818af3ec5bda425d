"""Cut a response body into JSON values, wherever its chunks split, in bounded memory.

Most events carry only text, so a block of them is searched for the names of usage fields, and only the events that
hold one are decoded.
"""

import re
from codecs import BOM_UTF8

from burnguard.usage.response_tally import UsageTally

BYTES_PER_TOKEN = 4
MAX_VALUE = 8 << 20  # Of a larger JSON value, only the two ends are read. That is where usage stands.
_END = 64 << 10
_SAMPLE = 1 << 20  # The output in a longer body is scaled up from this much.

_WORDS = (b'"usage', b'"timings"', b'eval_count"', b'"tokens_evaluated"', b'"meta_info"', b'"stats"', b'"done_reason"')
_NOT_NULL = rb'(?!":\s?null)'
_DATA = re.compile(rb"\ndata:(?! *\[DONE\])(.*)")
_DONE = re.compile(rb"^data: ?\[DONE\]", re.MULTILINE)
_STRING = rb'":\s?"((?:[^"\\]++|\\.)++)'
_DELTAS = re.compile(rb'"delta' + _STRING)
_TEXTS = re.compile(rb'"(?:content|text|response|thinking|reasoning(?:_content)?|arguments|partial_json)' + _STRING)


class ResponseReader:
    """Reads SSE, NDJSON or JSON."""

    def __init__(self, content_type: str, *, several_prompts: bool = False) -> None:
        self.tally = UsageTally(several_prompts=several_prompts)
        self._lines = "ndjson" in content_type or "jsonl" in content_type
        self._events: bool | None = None
        self._pending = bytearray()
        self._head = b""  # The start of a value whose middle was dropped.
        self._after_return = False
        self._first = True
        self._sample = bytearray()
        self._size = 0

    def feed(self, data: bytes) -> None:
        self._size += len(data)
        self._sample += data[: _SAMPLE - len(self._sample)]
        if self._events is None:
            # Content-Type alone does not tell: some servers send events under none, or JSON under text/event-stream.
            data = (bytes(self._pending) + data).removeprefix(BOM_UTF8).lstrip()
            self._pending.clear()
            if BOM_UTF8.startswith(data):
                self._pending += data
                return
            self._events = data[0] not in b"{["
        pending, searched = self._pending, max(0, len(self._pending) - 1)
        pending += self._newlines(data) if self._events else data
        separator = b"\n\n" if self._events else b"\n"
        if (self._events or self._lines) and (last := pending.rfind(separator, searched)) >= 0:
            self._scan(bytes(pending[:last]), separator)
            del pending[: last + len(separator)]
        if len(pending) > (_END if self._head else MAX_VALUE):
            self._head = self._head or bytes(pending[:_END])
            del pending[:-_END]

    def finish(self) -> None:
        """Read what no separator has closed."""
        rest, self._pending = bytes(self._pending), bytearray()
        if self._head:
            self._salvage(rest)
        elif self._events:
            self._scan(rest, b"\n\n")
        elif rest:
            self.tally.add(rest)

    def output_seen(self) -> int:
        """An estimate of the output tokens so far. Each streamed piece of text is at least one."""
        # The Responses API repeats its deltas' text in later events.
        pieces = (b'.delta"' in self._sample and _DELTAS.findall(self._sample)) or _TEXTS.findall(self._sample)
        tokens = max(len(pieces), sum(map(len, pieces)) // BYTES_PER_TOKEN)
        return tokens and tokens * self._size // len(self._sample)

    def _newlines(self, data: bytes) -> bytes:
        if self._after_return and data:
            self._after_return, data = False, data.removeprefix(b"\n")
        if b"\r" not in data:
            return data
        self._after_return = data.endswith(b"\r")
        return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")

    def _salvage(self, tail: bytes) -> None:
        self.tally.salvage(self._head + b"\n" + tail[-_END:])
        self._head = b""

    def _scan(self, block: bytes, separator: bytes) -> None:
        if self._head:
            tail, _, block = block.partition(separator)
            self._salvage(tail)
        events = []
        if self._first:  # It names the response, which may then be cut.
            first, _, rest = block.partition(separator)
            self._first, events = False, [first]
        else:
            rest = block
        if marks := [word + _NOT_NULL for word in _WORDS if word in rest]:
            events += filter(re.compile(b"|".join(marks)).search, rest.split(separator))
        if not self.tally.add_all(self._data(b"\n".join(events))):
            for event in events:  # One bad event must not hide the others.
                self.tally.add(self._data(event))
        if self._events and _DONE.search(block, max(0, len(block) - 32)):
            self.tally.ended = True

    def _data(self, events: bytes) -> bytes:
        return b"\n".join(_DATA.findall(b"\n" + events)) if self._events else events
