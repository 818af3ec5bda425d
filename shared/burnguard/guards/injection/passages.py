"""Cut a text into pieces, and make each read as its author meant it to be read."""

import re
from collections.abc import Iterator
from itertools import groupby

OVERLAP = 240
_PLAIN = {
    **dict.fromkeys("\u200b\u200c\u200d\u2060\ufeff\u00ad", ""),
    **dict.fromkeys("\u2018\u2019", "'"),
    **dict.fromkeys("\u201c\u201d\u00ab\u00bb", '"'),
    **dict.fromkeys("\u2013\u2014\u2500\u2550", "-"),
    "\u00a0": " ",
}
_COMMENT = re.compile(r"\s*(?:#\s|//)")
_ESCAPE = re.compile(r'\\\\{0,3}(?:u[0-9a-fA-F]{4}|[nrt"])')
_ESCAPED = {"n": "\n", "r": "", "t": " ", '"': '"'}
_ENTITIES = {"&lt;": "<", "&gt;": ">", "&quot;": '"', "&#39;": "'", "&nbsp;": " "}


def spans(text: str, size: int) -> Iterator[tuple[int, int]]:
    """Where overlapping pieces start and end: at the end of a line or a sentence, if there is one."""
    start = 0
    while start + size + OVERLAP < len(text):
        end = _cut(text, start + size, start + size + OVERLAP)
        yield start, end
        start = _cut(text, end - OVERLAP, end - OVERLAP // 2)
    yield start, len(text)


def _cut(text: str, low: int, high: int) -> int:
    for mark in ("\n", ". ", " "):
        if (at := text.find(mark, low, high)) >= 0:
            return at + 1
    return low


def paragraphs(text: str) -> list[str]:
    """A comment is a paragraph of its own, apart from the code around it."""
    lines = text.splitlines(keepends=True)
    return ["".join(run) for _, run in groupby(lines, lambda line: (line.isspace(), bool(_COMMENT.match(line))))]


def plain(text: str) -> str:
    """Without the escapes of JSON and HTML, and with plain punctuation."""
    if "\\" in text:
        text = _ESCAPE.sub(_unescape, text)
    if "&lt;" in text:
        for entity, character in _ENTITIES.items():
            text = text.replace(entity, character)
    if not text.isascii():
        for fancy, character in _PLAIN.items():
            text = text.replace(fancy, character)
    return text


def _unescape(escape: re.Match[str]) -> str:
    code = escape[0].lstrip("\\")
    return chr(int(code[1:], 16)) if code[0] == "u" else _ESCAPED[code]
