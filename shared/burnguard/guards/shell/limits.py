"""Limits on the work that judging one command line may take.

The parser's error recovery takes time that is quadratic in the amount of punctuation, and it holds the GIL meanwhile.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from burnguard.guards.faults import Interruption

MAX_CHARACTERS = 128 * 1024  # Linux passes no longer argument to `sh -c`. Here-documents do not count.
MAX_PUNCTUATION = 3000
MAX_WORDS = 10_000
MAX_WORK = 16 << 20  # In characters copied; see `count_work`.
MAX_DEPTH = 32
MAX_HEREDOCS = 200
# Up to here, one parse keeps other threads waiting for a few hundredths of a second at worst.
_QUICK_CHARACTERS = 16_000
_QUICK_PUNCTUATION = 600
_QUICK_COMMENTS = 50


class TooComplex(Interruption):
    """The command is past a limit, so the rest of it counts as unparsed."""


class NeedsChildProcess(Interruption):
    """The command is within the limits, but parsing it could keep other threads waiting for too long."""


class WorkMeter:
    """Counts the work for a command line and all that is nested in it. Each method raises TooComplex past a limit."""

    def __init__(self, *, in_child_process: bool) -> None:
        self._in_child_process = in_child_process
        self._characters_left = 2 * MAX_CHARACTERS
        self._punctuation_left = 2 * MAX_PUNCTUATION
        self._words_left = MAX_WORDS
        self._work_left = MAX_WORK

    def fresh(self) -> "WorkMeter":
        return WorkMeter(in_child_process=self._in_child_process)

    @contextmanager
    def charging(self, other: "WorkMeter") -> Iterator[None]:
        """Inside this block, work is taken from what the other meter has left."""
        self.__dict__, other.__dict__ = other.__dict__, self.__dict__
        try:
            yield
        finally:
            self.__dict__, other.__dict__ = other.__dict__, self.__dict__

    def count_parse(self, text: str, *, shell: bool = True) -> None:
        punctuation = sum(map(text.count, "|&<>(){}[]`")) // (1 if shell else 2)
        self._characters_left -= len(text)
        self._punctuation_left -= punctuation
        if (
            len(text) > MAX_CHARACTERS
            or punctuation > MAX_PUNCTUATION
            or min(self._characters_left, self._punctuation_left) < 0
        ):
            raise TooComplex
        comments = 0 if shell else text.count("/*")
        quick = len(text) <= _QUICK_CHARACTERS and punctuation <= _QUICK_PUNCTUATION and comments <= _QUICK_COMMENTS
        if not (quick or self._in_child_process):
            raise NeedsChildProcess

    def count_words(self, count: int) -> None:
        self._words_left -= count
        if self._words_left < 0:
            raise TooComplex

    def count_work(self, characters: int) -> None:
        """Charge for a step that costs about as much as copying this many characters."""
        self._work_left -= characters
        if self._work_left < 0:
            raise TooComplex

    def count_text(self, text: str) -> str:
        """Charge for making this text, and return it."""
        self.count_work(len(text))
        return text
