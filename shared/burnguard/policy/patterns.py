"""Users' regular expressions. They run on RE2, whose time is linear in the text and which releases the GIL."""

from functools import lru_cache
from typing import Any

from burnguard.errors import BurnError

# The time is also proportional to the size of the patterns, so that is limited.
MAX_INSTRUCTIONS = 5000
MAX_PATTERNS = 200


class Pattern:
    """A compiled pattern. Unlike RE2's own, it takes text with lone surrogates, which JSON can carry."""

    def __init__(self, compiled: Any) -> None:
        self._compiled = compiled

    def search(self, text: str | bytes, start: int = 0, end: int | None = None) -> object | None:
        """`start` and `end` count bytes."""
        data = text.encode(errors="replace") if isinstance(text, str) else text
        found: object | None = self._compiled.search(data, start, end)
        return found

    def split(self, text: str) -> list[str]:
        """The parts of the text between its matches."""
        return [part.decode(errors="replace") for part in self._compiled.split(text.encode(errors="replace"))]


@lru_cache(maxsize=4 * MAX_PATTERNS)
def compile_pattern(text: str, ignore_case: bool = False) -> Pattern:
    import re2  # type: ignore[import-untyped]

    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    options.case_sensitive = not ignore_case
    try:
        compiled = re2.compile(text.encode(errors="replace"), options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")[:80]
        if reason.startswith(("invalid perl operator", "invalid escape sequence", "invalid named capture")):
            reason += " (RE2 syntax has no look-around and no back-references)"
        raise BurnError(f"{text[:60]!r} is not a valid pattern: {reason}") from None
    if compiled.programsize > MAX_INSTRUCTIONS:
        raise BurnError(f"{text[:60]!r} is too large a pattern: use * or + in place of a long counted repetition")
    if not text:
        raise BurnError("an empty pattern would match every text")
    return Pattern(compiled)
