from typing import NamedTuple


class Violation(NamedTuple):
    rule: str
    line: int  # From 0; -1 if it was judged without a tree.
    name: str = ""  # The function that is called; never the user's own text.
    code: str = ""  # Set where other arguments make it another finding. Without it, findings are only counted.


class Parsed(NamedTuple):
    findings: list[Violation]
    unrelated: list[tuple[int, int]]  # First and last lines of whole statements on which no finding can depend.
