"""How a sign is written.

Patterns are in RE2's syntax and match in any case, except inside `(?-i:...)`. A space stands for any white space.
"""

from string import ascii_lowercase


class Sign:
    """One thing that planted text does. A weight of 1 flags ordinary text alone. A lighter sign needs others nearby."""

    def __init__(self, weight: float, example: str, *patterns: str) -> None:
        self.weight, self.example, self.patterns = weight, example, patterns


class Kind:
    """Signs that show the same thing more or less clearly, so only the heaviest of them counts.

    A text is searched for the signs only if it has one of the `keywords`, at the start of a word, or one of the
    `symbols`, anywhere. These run on every byte, so they are kept simple. With `beside`, the kind counts only near a
    clear sign of one of those kinds.
    """

    def __init__(
        self,
        *signs: Sign,
        detector: str | None = None,
        keywords: tuple[str, ...] = (),
        symbols: tuple[str, ...] = (),
        beside: tuple["Kind", ...] = (),
    ) -> None:
        self.signs, self.detector, self.beside = signs, detector, beside
        # This makes a far smaller automaton than \b does.
        self.keywords = any_of(f"(?:^|[^a-z]){any_of(*keywords)}", *symbols)


def any_of(*patterns: str) -> str:
    return f"(?:{'|'.join(patterns)})"


def word_other_than(words: list[str]) -> str:
    """Any word but these, if a space follows. RE2 has no look-ahead, so this spells out where a word may differ."""
    letters = sorted({it[0] for it in words if it})
    alike = [letter + word_other_than([it[1:] for it in words if it[:1] == letter]) for letter in letters]
    differs = "[" + "".join(letter for letter in ascii_lowercase if letter not in letters) + "][a-z]*"
    return any_of(differs, *alike) + ("" if "" in words else "?")


def word(alternatives: str) -> str:
    return rf"\b(?:{alternatives})\b"
