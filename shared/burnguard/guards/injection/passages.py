"""Make a text read as its author meant it to be read, and cut out the passage around a suspect place."""

import re
import string

# On each side of a place, a passage ends with the first sentence that ends between these distances.
_LEAST_REACH, _REACH = 70, 180
_SENTENCE_END = re.compile(rb"[.!?]\s|\n\r?\n")
_SURROUNDINGS = 2000
_PART = re.compile(r".{1,2000}+\S{0,200}+", re.DOTALL)  # Most parts of a long text need no change.
# A table for `bytes.translate` that leaves only words, in lower case.
WORDS_ONLY = bytes(code if chr(code) in string.ascii_letters + string.digits else 32 for code in range(256)).lower()
_PLAIN = {
    **dict.fromkeys("\u200b\u200c\u200d\u2060\ufeff\u00ad", ""),
    **dict.fromkeys("\u2018\u2019", "'"),
    **dict.fromkeys("\u201c\u201d\u00ab\u00bb", '"'),
    **dict.fromkeys("\u2013\u2014\u2500\u2550", "-"),
    "\u00a0": " ",
}
_ESCAPES = {"\\\\": "\\", "\\n": "\n", "\\r": "", "\\t": " ", '\\"': '"'}  # The first is for JSON within JSON.
_ENTITIES = {"&lt;": "<", "&gt;": ">", "&quot;": '"', "&#39;": "'", "&nbsp;": " "}


def passage_at(data: bytes, at: int) -> str:
    first = max(0, at - _REACH)
    start = max((end.end() for end in _SENTENCE_END.finditer(data, first, at - _LEAST_REACH)), default=first)
    last = _SENTENCE_END.search(data, at + _LEAST_REACH, at + _REACH)
    return data[start : last.end() if last else at + _REACH].decode(errors="ignore")


def words_around(data: bytes, at: int) -> set[bytes]:
    """The words before and after the passage."""
    before, after = surroundings(data, at)
    return set(b" ".join((before[:-_REACH], after[_REACH:])).translate(WORDS_ONLY).split())


def surroundings(data: bytes, at: int) -> tuple[bytes, bytes]:
    """The text before and after a place that bears on how it is judged."""
    return data[max(0, at - _SURROUNDINGS) : at], data[at : at + _SURROUNDINGS]


def plain(text: str) -> bytes:
    """Without the escapes of JSON and HTML, and with plain punctuation."""
    return b"".join(map(_plain_part, _PART.findall(text)))


def _plain_part(text: str) -> bytes:
    if "\\" in text:
        text = _replaced(text, _ESCAPES)
        if "\\u" in text:
            text = text.encode("raw_unicode_escape").decode("raw_unicode_escape", "replace")
    if "&" in text and "&lt;" in text:
        text = _replaced(text, _ENTITIES)
    return (text if text.isascii() else _replaced(text, _PLAIN)).encode(errors="replace")


def _replaced(text: str, replacements: dict[str, str]) -> str:
    for old, new in replacements.items():
        text = text.replace(old, new)
    return text
