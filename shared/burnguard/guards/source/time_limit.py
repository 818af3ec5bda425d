"""Keep the time of a check bounded: a large or odd file is parsed in a process of its own."""

import re
from collections.abc import Iterable
from functools import partial

from burnguard.guards.faults import SOURCE, Faults
from burnguard.guards.source.compare import compare
from burnguard.guards.source.rules import words
from burnguard.guards.source.violation import Violation
from burnguard.policy.guards import AstRules

MAX_CHARACTERS_IN_PROCESS = 128_000
_LONGEST_LINE = 5000
_MAX_WORDS = 200
_MAX_UNPAIRED = 100
_MAX_ANGLES = 1500  # Each may open a type argument, or be an operator.
_MAX_UNCLOSED = 8
_BRACKETS = (("(", ")"), ("[", "]"), ("{", "}"))
_COMMENTS = (("/*", "*/"), ("<!--", "-->"))


def new_findings(
    path: str, before: str, after: str, names: list[str], rules: AstRules, faults: Faults
) -> list[Violation]:
    patterns = _patterns(names, rules).values()
    if _parses_quickly(before, patterns) and _parses_quickly(after, patterns):
        return _by_tree(path, before, after, names, rules, faults)

    from burnguard.guards import child_process

    found = child_process.run(partial(_by_tree, path, before, after, names, rules), faults, SOURCE)
    return _by_text(before, after, names, rules) if found is None else found


def _by_tree(path: str, before: str, after: str, names: list[str], rules: AstRules, faults: Faults) -> list[Violation]:
    """The rules share one parse. If that fails, each is tried alone, so that a failing rule hides no other."""
    with faults.contain(SOURCE):
        return compare(path, before, after, names, rules)
    if len(names) == 1:
        return _by_text(before, after, names, rules)
    return [found for name in names for found in _by_tree(path, before, after, [name], rules, faults)]


def _by_text(before: str, after: str, names: list[str], rules: AstRules) -> list[Violation]:
    """An edit that cannot be parsed is still refused if it adds a word that a rule looks for."""
    patterns = _patterns(names, rules)
    return [Violation(name, -1) for name, it in patterns.items() if len(it.findall(after)) > len(it.findall(before))]


def _patterns(names: list[str], rules: AstRules) -> dict[str, re.Pattern[str]]:
    return {name: words(name, rules) for name in names if name != "require_error_boundary"}


def _parses_quickly(text: str, patterns: Iterable[re.Pattern[str]]) -> bool:
    return (
        len(text) <= MAX_CHARACTERS_IN_PROCESS
        and max(map(len, text.split("\n"))) <= _LONGEST_LINE
        and all(len(pattern.findall(text)) <= _MAX_WORDS for pattern in patterns)
        and all(abs(text.count(opening) - text.count(closing)) <= _MAX_UNPAIRED for opening, closing in _BRACKETS)
        and text.count("<") - text.count(">") <= _MAX_ANGLES
        and all(text.count(opening, max(0, text.rfind(closing))) < _MAX_UNCLOSED for opening, closing in _COMMENTS)
    )
