"""What the parser of each language reports."""

from typing import NamedTuple


class Violation(NamedTuple):
    rule: str
    line: int  # Counted from 0. It is -1 if the file was judged by its text, without a syntax tree.
    name: str = ""  # The function that is called; never the user's own text.
    code: str = ""  # The arguments, for rules where changing them is a new violation. Otherwise only the count matters.


class Parsed(NamedTuple):
    findings: list[Violation]
    unrelated: list[tuple[int, int]]  # First and last lines of whole statements on which no finding can depend.
