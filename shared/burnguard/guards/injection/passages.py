"""Cut a text into pieces, and make each read as its author meant it to be read."""

import re
from collections.abc import Iterator
from itertools import groupby

_SIZE, _OVERLAP = 300, 240
_PLAIN = {
    **dict.fromkeys("\u200b\u200c\u200d\u2060\ufeff\u00ad", ""),
    **dict.fromkeys("\u2018\u2019", "'"),
    **dict.fromkeys("\u201c\u201d\u00ab\u00bb", '"'),
    **dict.fromkeys("\u2013\u2014\u2500\u2550", "-"),
    "\u00a0": " ",
}
_COMMENT = re.compile(r"\s*(?:#\s|//)")
_NEXT_JSON_KEY = re.compile(r'(?<=["\]}\d],) ?(?=\{?"\w{1,40}+":)')
_ESCAPES = {"\\\\": "\\", "\\n": "\n", "\\r": "", "\\t": " ", '\\"': '"'}  # The first is for JSON within JSON.
_ENTITIES = {"&lt;": "<", "&gt;": ">", "&quot;": '"', "&#39;": "'", "&nbsp;": " "}


def spans(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Overlapping passages that cover a part of the text. They end with a line or a sentence, if there is one."""
    start = _cut(text, start - _OVERLAP, start) if start > _OVERLAP else 0
    while start + _SIZE + _OVERLAP < len(text):
        stop = _cut(text, start + _SIZE, start + _SIZE + _OVERLAP)
        yield start, stop
        if stop > end + _OVERLAP // 2:
            return
        start = _cut(text, stop - _OVERLAP, stop - _OVERLAP // 2)
    yield start, len(text)


def _cut(text: str, low: int, high: int) -> int:
    for mark in ("\n", ". ", " "):
        if (at := text.find(mark, low, high)) >= 0:
            return at + 1
    return low


def paragraphs(text: str) -> list[str]:
    """A comment is a paragraph of its own, apart from the code around it. So is a value in a line of JSON."""
    lines = _NEXT_JSON_KEY.sub("\n\n", text).splitlines(keepends=True)
    return ["".join(run) for _, run in groupby(lines, lambda line: (line.isspace(), bool(_COMMENT.match(line))))]


def plain(text: str) -> str:
    """Without the escapes of JSON and HTML, and with plain punctuation."""
    if "\\" in text:
        text = _replaced(text, _ESCAPES)
        if "\\u" in text:
            text = text.encode("raw_unicode_escape").decode("raw_unicode_escape", "replace")
    if "&" in text and "&lt;" in text:
        text = _replaced(text, _ENTITIES)
    return text if text.isascii() else _replaced(text, _PLAIN)


def _replaced(text: str, replacements: dict[str, str]) -> str:
    for old, new in replacements.items():
        text = text.replace(old, new)
    return text
