"""Take here-documents out before parsing. The grammar fails on ordinary ones, and their bodies can be large."""

import re
from collections.abc import Container

from burnguard.guards.shell.limits import MAX_HEREDOCS, TooComplex

MARK = "\U0010ff10"
_MARKER = r"""(?<!<)<<(-?)[ \t]*+((?:'[^'\n]{1,80}'|"[^"\n]{1,80}"|\\?[\w.!@%+:-]){1,80})"""

Heredocs = dict[int, tuple[str, bool]]  # By the marker's offset: the body, and whether the shell expands it.


def extract(text: str, false_markers: Container[int]) -> tuple[str, Heredocs]:
    """Replace each `<<WORD` by `<`, MARK and its offset, and cut out its body.

    `false_markers` has the offsets to leave alone. Only the parser can tell that a `<<` stands inside a string.
    """
    found: Heredocs = {}
    kept, position, tried = [], 0, 0
    markers = re.compile(_MARKER)
    while first := markers.search(text, position):
        line_end = re.compile(r"(?<!\\)\n").search(text, first.end())
        if line_end is None:
            break
        body_start = line_end.end()
        for marker in markers.finditer(text, first.start(), line_end.start()):
            if (tried := tried + 1) > MAX_HEREDOCS:
                raise TooComplex
            word = re.sub(r"""['"\\]""", "", marker[2])
            indent = r"\t*+" if marker[1] else ""
            bracket = r"|(?=\))" if "$(" in text[position : marker.start()] else ""
            end = re.compile(rf"\n{indent}{re.escape(word)}(?:\r?\n|\r?\Z{bracket})").search(text, body_start - 1)
            if end and marker.start() not in false_markers:
                body = text[body_start : end.start() + 1]
                found[marker.start()] = (re.sub(r"(?m)^\t+", "", body) if marker[1] else body, word == marker[2])
                kept += [text[position : marker.start()], f"< {MARK}{marker.start()}"]
                position, body_start = marker.end(), end.end()
        kept.append(text[position : line_end.end()])
        position = body_start
    return "".join([*kept, text[position:]]), found
