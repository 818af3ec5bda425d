"""Keep the time of a check bounded: a large or odd file is parsed in a process of its own."""

import re
from collections.abc import Iterable
from functools import partial

from burnguard.guards.source.compare import compare
from burnguard.guards.source.rules import words
from burnguard.guards.source.violation import Violation
from burnguard.policy.guards import AstRules

MAX_CHARACTERS_IN_PROCESS = 128_000
_LONGEST_LINE = 5000
_MOST_WORDS = 200
_MOST_UNPAIRED = 100
_MOST_ANGLES = 1500  # Each may open a type argument, or be an operator.
_MOST_UNCLOSED = 8
_BRACKETS = (("(", ")"), ("[", "]"), ("{", "}"))
_COMMENTS = (("/*", "*/"), ("<!--", "-->"))


def new_findings(path: str, before: str, after: str, names: list[str], rules: AstRules) -> list[Violation]:
    patterns = {name: words(name, rules) for name in names if name != "require_error_boundary"}
    if _ordinary(before, patterns.values()) and _ordinary(after, patterns.values()):
        return compare(path, before, after, names, rules)

    from burnguard.guards import apart

    if (found := apart.run(partial(compare, path, before, after, names, rules))) is not None:
        return found
    # What cannot be parsed is not waved through if it adds a guarded word.
    return [Violation(name, -1) for name, it in patterns.items() if len(it.findall(after)) > len(it.findall(before))]


def _ordinary(text: str, patterns: Iterable[re.Pattern[str]]) -> bool:
    return (
        len(text) <= MAX_CHARACTERS_IN_PROCESS
        and max(map(len, text.split("\n"))) <= _LONGEST_LINE
        and all(len(pattern.findall(text)) <= _MOST_WORDS for pattern in patterns)
        and all(abs(text.count(opening) - text.count(closing)) <= _MOST_UNPAIRED for opening, closing in _BRACKETS)
        and text.count("<") - text.count(">") <= _MOST_ANGLES
        and all(text.count(opening, max(0, text.rfind(closing))) < _MOST_UNCLOSED for opening, closing in _COMMENTS)
    )
