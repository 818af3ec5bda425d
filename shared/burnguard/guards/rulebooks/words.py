"""Match one word against a rulebook's globs."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache


def matching(word: str, globs: str) -> str | None:
    """The glob that matches the word, of those that `globs` has between its bars."""
    for glob, start, end in _alternatives(globs):
        if word == glob or (end is not None and word.startswith(start) and word.endswith(end) and _rest(word, glob)):
            return glob
    return None


def any_matches(words: Iterable[str], entries: Iterable[str]) -> bool:
    return any(matching(word, globs) for word in words for globs in entries)


@lru_cache(maxsize=4096)
def _alternatives(globs: str) -> list[tuple[str, str, str | None]]:
    """Each glob, with the plain text at its start and at its end. A word with no wildcard has no end."""
    found = []
    for glob in globs.split("|"):
        start, *others = glob.translate({ord(sign): "*" for sign in "?[]"}).split("*")
        found.append((glob, start, others[-1] if others else None))
    return found


def _rest(word: str, glob: str) -> bool:
    """fnmatch compiles each glob, which takes longer than judging a command. So it gets only what needs it."""
    if "?" in glob or "[" in glob:
        return fnmatchcase(word, glob)
    start, *middle, end = glob.split("*")
    position = len(start)
    for piece in middle:
        if (position := word.find(piece, position)) < 0:
            return False
        position += len(piece)
    return position <= len(word) - len(end)
