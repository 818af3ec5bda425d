"""JSON as people write it, for policies and rulebooks: with comments, trailing commas, bare keys or single quotes."""

import json
import re
from collections.abc import Callable
from typing import Any

MAX_LENIENT = 256 << 10  # Characters, in a file that is not plain JSON. `json5` takes about a second for that many.
REPEATED = object()  # Stands for the value of a key that is set twice.

Place = tuple[str | int, ...]  # The keys and indexes that lead to a value.

_STRING = r"""  "(?:[^"\\\n]|\\.)*+"?  |  '(?:[^'\\\n]|\\.)*+'?  """
_TOKEN = rf"""(?sx) {_STRING} | //[^\n]* | /\*.*?(?:\*/|\Z) | \#[^\r\n]* | [][{{}}:,] | [^][{{}}:,\s"'/\#]+"""


class BadSyntax(ValueError):
    def __init__(self, line: int, column: int, reason: str) -> None:
        super().__init__(f"line {line}, column {column}: {reason}")


def decode(data: bytes) -> str:
    """Bytes that are not UTF-8 do no harm in a comment, and make a string invalid."""
    return data.decode(json.detect_encoding(data), "surrogateescape")


def load(text: str) -> Any:
    """Raises ValueError, which names the line where it can."""
    try:
        return json.loads(text, object_pairs_hook=_mark_repeats, parse_float=_float_or_text)
    except json.JSONDecodeError as error:
        if len(text) > MAX_LENIENT:
            reason = f"{error.msg}; a file over {MAX_LENIENT >> 10} KiB must be plain JSON, without comments"
            raise BadSyntax(error.lineno, error.colno, reason) from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    return _load_leniently(change_hash_comments(text, lambda comment: " " * len(comment)))


def change_hash_comments(text: str, change: Callable[[str], str]) -> str:
    """JSON5 has no comments that begin with #, but people write them."""
    return re.sub(_TOKEN, lambda token: change(token[0]) if token[0][0] == "#" else token[0], text)


def lines(text: str) -> dict[Place, int]:
    """The line of each key and list entry, in a text that loads."""
    found: dict[Place, int] = {}
    place: list[str | int] = []
    line, counted_to, at_entry = 1, 0, False
    for match in re.finditer(_TOKEN, text):
        token = match[0]
        if token[0] in "/#:":
            continue
        line, counted_to = line + text.count("\n", counted_to, match.start()), match.start()
        if at_entry and token not in ("}", "]"):
            place[-1] = place[-1] + 1 if isinstance(place[-1], int) else token.strip("\"'")
            found[tuple(place)] = line
        at_entry = token in ("{", "[", ",")
        if token in ("{", "["):
            place.append(-1 if token == "[" else "")
        elif token in ("}", "]"):
            place.pop()
    return found


def _load_leniently(text: str) -> Any:
    import json5

    if all(token[0] == "/" for token in re.findall(_TOKEN, text)):
        raise BadSyntax(1, 1, "the file is empty")
    try:
        value, error, at = json5.parse(text, object_pairs_hook=_mark_repeats, parse_float=_float_or_text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if error:
        line_start = text.rfind("\n", 0, at) + 1
        raise BadSyntax(text.count("\n", 0, at) + 1, at - line_start + 1, _explain(error, text[:at], text[at : at + 1]))
    return value


def _explain(error: str, before: str, found: str) -> str:
    if "recursion" in error:
        return "it is nested too deeply"
    if not found:
        return "the file ends too soon; a closing bracket or quote is missing"
    if found in "“”‘’":  # noqa: RUF001
        return f'write a straight quote (") in place of {found}'
    if found in "\r\n":
        return "a closing quote is missing"
    last = next((token for token in reversed(re.findall(_TOKEN, before)) if token[0] != "/"), "{")
    is_after_a_value = last not in ("{", "[", ",", ":") and before[-1:].isspace()
    return f"{found!r} is not expected here" + (
        "; is a comma or a colon missing before it?" if is_after_a_value else ""
    )


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A hook for `json`, where a key that is set twice must spoil the whole text."""
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            raise ValueError(f"the key {key!r} is set twice")
        result[key] = value
    return result


def _mark_repeats(pairs: Any) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        result[key] = REPEATED if key in result else value
    return result


def _float_or_text(text: str) -> float | str:
    """Keep a long number as text, since a float might round it and amounts of money must be exact."""
    return text if len(text) > 15 else float(text)
