"""The parts of a history that burn finds but cannot count, and the warnings that name them."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from burnguard.usage.records import Cursor

UNKNOWN_FORMAT = "burn does not know this format"
GAPS = "some lines could not be understood, so the figures are a lower bound"
_MOST_NAMED = 5
# A host may add a kind of line that repeats totals. Only a run of unknown lines with usage suggests a new format.
_SHORTEST_RUN = 3
_TOKEN_COUNT = rb'(?i)"(?:input|output|prompt|completion)_?tokens?(?:count)?"\s*:\s*[1-9]'


class Unread(NamedTuple):
    """A file or a folder that is not counted, or only in part."""

    path: str
    reason: str
    changed_at: int = 0  # In nanoseconds. It is 0 if nothing says how recent the missing usage is.

    @classmethod
    def because_of(cls, error: OSError, path: str) -> "Unread":
        path = os.fsdecode(error.filename or path)
        return cls(path, error.strerror or str(error).removeprefix(path).lstrip(": "))


def note_unknown_line(text: bytes, cursor: Cursor, *, is_foreign: bool) -> None:
    """A reader calls this for each kind of line that it does not know. A foreign one lacks the host's usual keys."""
    if (is_foreign and cursor.last is None) or re.search(_TOKEN_COUNT, text):
        cursor.unknown_lines += 1


def what_is_missing(cursor: Cursor) -> str:
    """Why a transcript that has been read to its end may hold more than was counted. Empty if all is well."""
    if cursor.unknown_lines >= (_SHORTEST_RUN if cursor.last else 1):
        return UNKNOWN_FORMAT
    return cursor.problem or (GAPS if cursor.has_gaps else "")


def warnings_about(unread: Iterable[Unread]) -> list[str]:
    """One warning for each reason."""
    paths: dict[str, set[str]] = defaultdict(set)
    for each in unread:
        paths[each.reason].add(os.fsencode(each.path).decode(errors="replace"))
    warnings = []
    for reason, unsorted in paths.items():
        named, others = sorted(unsorted)[:_MOST_NAMED], sorted(unsorted)[_MOST_NAMED:]
        more = f" and {len(others):,} more" if others else ""
        warnings.append(f"{'' if reason == GAPS else 'not counted: '}{', '.join(named)}{more}: {reason}")
    return warnings
