"""Find the violations that an edit adds. Position and layout are ignored, so moved or reformatted code is not new."""

import re
from collections import Counter
from collections.abc import Callable
from functools import partial

from burnguard.guards.source.rules import language_of, python_calls, words
from burnguard.guards.source.violation import Parsed, Violation
from burnguard.policy.guards import AstRules

_WORD = re.compile(r"\w+")


def compare(path: str, before: str, after: str, names: list[str], rules: AstRules) -> list[Violation]:
    """The first new finding of each rule."""
    parse = _parser(path, names, rules)
    found, unrelated = parse(after)
    if found and any(words(name, rules).search(before) for name in names):
        old = parse(_without_unrelated(before, after, unrelated)).findings
        found, old = _unmatched(found, old, _tokens, _tokens), _unmatched(old, found, _tokens, _tokens)
        if found and old:
            was, now = Counter(_WORD.findall(before)), Counter(_WORD.findall(after))
            found = _unmatched(found, old, partial(_ignoring_renames, now, was), partial(_ignoring_renames, was, now))
    return list({finding.rule: finding for finding in reversed(found)}.values())


def _parser(path: str, names: list[str], rules: AstRules) -> Callable[[str], Parsed]:
    if language_of(path) == "python":
        from burnguard.guards.source import python

        return partial(python.parse, calls=python_calls(rules), words=words(names[0], rules))

    from burnguard.guards.source import other_languages

    return partial(other_languages.parse, path=path, names=names)


def _without_unrelated(before: str, after: str, unrelated: list[tuple[int, int]]) -> str:
    """Drop from `before` the statements that proved unrelated in `after`, which makes the second parse cheap."""
    old, new = before.split("\n"), after.split("\n")
    blocks = {tuple(new[first : first + 3]): new[first : last + 1] for first, last in unrelated if last - first >= 2}
    kept, at = [], 0
    while at < len(old):
        block = blocks.get(tuple(old[at : at + 3]))
        if block and old[at : at + len(block)] == block:
            at += len(block)
        else:
            kept.append(old[at])
            at += 1
    return "\n".join(kept)


def _unmatched(
    these: list[Violation], those: list[Violation], this: Callable[[str], str], that: Callable[[str], str]
) -> list[Violation]:
    """Those of `these` that have no partner in `those`. `this` and `that` normalize the code of each side."""
    spare = Counter((each.rule, each.name, that(each.code)) for each in those)
    left = []
    for each in these:
        key = (each.rule, each.name, this(each.code))
        spare[key] -= 1
        if spare[key] < 0:
            left.append(each)
    return left


def _tokens(code: str) -> str:
    return " ".join(_WORD.findall(code))


def _ignoring_renames(own: Counter[str], other: Counter[str], code: str) -> str:
    """Blank out renamed names: those that one version of the file has more than once, and the other not at all."""
    return " ".join("_" if own[word] > 1 and not other[word] else word for word in _WORD.findall(code))
