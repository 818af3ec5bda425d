"""What one command may cost. The parser's error recovery is quadratic in punctuation, and it holds the GIL."""

from burnguard.guards.faults import Interruption

MAX_CHARACTERS = 128 * 1024  # Linux passes no longer argument to `sh -c`. Here-documents do not count.
MAX_PUNCTUATION = 3000
MAX_WORDS = 10_000
MAX_EXPANSION = 16 << 20
MAX_DEPTH = 32
MAX_HEREDOCS = 200
# Up to here, one parse keeps other threads waiting for a few hundredths of a second at worst.
_QUICK_CHARACTERS = 16_000
_QUICK_PUNCTUATION = 600
_QUICK_COMMENTS = 50


class TooComplex(Interruption):
    pass


class MayStall(Interruption):
    """Within the limits, but to be parsed only in a process of its own."""


class Allowance:
    """Shared by a command and all that is nested in it."""

    def __init__(self, *, apart: bool) -> None:
        self._apart = apart
        self._characters = 2 * MAX_CHARACTERS
        self._punctuation = 2 * MAX_PUNCTUATION
        self._words = MAX_WORDS
        self._expansion = MAX_EXPANSION

    def parse(self, text: str, *, shell: bool = True) -> None:
        punctuation = sum(map(text.count, "|&<>(){}[]`")) // (1 if shell else 2)
        self._characters -= len(text)
        self._punctuation -= punctuation
        if len(text) > MAX_CHARACTERS or punctuation > MAX_PUNCTUATION or min(self._characters, self._punctuation) < 0:
            raise TooComplex
        comments = 0 if shell else text.count("/*")
        quick = len(text) <= _QUICK_CHARACTERS and punctuation <= _QUICK_PUNCTUATION and comments <= _QUICK_COMMENTS
        if not (quick or self._apart):
            raise MayStall

    def words(self, count: int) -> None:
        self._words -= count
        if self._words < 0:
            raise TooComplex

    def work(self, characters: int) -> None:
        """Charge for a step that costs about as much as copying this many characters."""
        self._expansion -= characters
        if self._expansion < 0:
            raise TooComplex

    def text(self, text: str) -> str:
        self.work(len(text))
        return text
