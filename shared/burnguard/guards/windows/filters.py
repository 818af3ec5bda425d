"""What is left of a list of files, programs or variables after `Where-Object`."""

import re
from collections.abc import Iterator

from burnguard.guards.placeholders import UNKNOWN
from burnguard.guards.windows import nodes
from burnguard.guards.windows.nodes import Node, literal, unwrapped
from burnguard.guards.windows.session import Session, Value, derived, marks_in

_NAMES = ("name", "processname", "key", "extension", "")
_CHOOSES = r"-[ci]?(?:eq|like|match|in)"
_LEAVES_OUT = r"-[ci]?(?:ne|notlike|notmatch|notin)"
_Test = tuple[str, str, Value]  # A property, an operator and what it is compared with.


def where(session: Session, piped: Value, words: list[Node]) -> Value:
    tests = list(_tests(words))
    about_names = [test for test in tests if test[0] in _NAMES]
    chosen = [pattern for test in about_names if re.fullmatch(_CHOOSES, test[1]) for pattern in _globs(test)]
    is_narrowed = any(name not in (*_NAMES, "psiscontainer") for name, _, _ in tests)
    kept = []
    for item in piped:
        marked = list(session.walker.marks.found_in(item).values())
        if item in session.listings and (chosen or is_narrowed):
            root, recursive = session.listings[item]
            kept += session.search(root, chosen or [UNKNOWN], recursive=recursive)
        elif any(each.receivers for each in marked):  # Programs that are not to be ended all at once.
            programs = [name.strip("*").removesuffix(".exe") for name in chosen]
            by_name = session.run(["get-process", *programs]) if chosen else [item]
            spares_a_few = all(name in _NAMES or re.fullmatch(_LEAVES_OUT, operator) for name, operator, _ in tests)
            kept += by_name if spares_a_few else [UNKNOWN]
        elif any(each.is_listing for each in marked) and about_names:
            patterns = [word for _, _, values in about_names for value in values for word in ("-e", value)]
            leaves_out = all(re.fullmatch(_LEAVES_OUT, operator) for _, operator, _ in about_names)
            kept += session.run(["grep", *["-v"] * leaves_out, *patterns], [item])
        elif (sources := session.files_in(item)) and chosen:
            patterns = [word for _, _, values in about_names for value in values for word in ("-e", value.rstrip("*"))]
            kept += [UNKNOWN] if session.finds_only_public_values(patterns, sources) else derived(item)
        else:
            kept += derived(item) if marks_in(item) else [item]
    return kept


def _globs(test: _Test) -> Value:
    name, operator, values = test
    if operator.endswith("match"):
        words = [word for value in values for word in re.sub(r"[\\^$()]", "", value).split("|")]
        return [f"*{word}*" if re.fullmatch(r"[\w.-]+", word) else UNKNOWN for word in words]
    return [f"*{value}" if name == "extension" else value for value in values]


def _tests(words: list[Node]) -> Iterator[_Test]:
    """The comparisons in `{ $_.Name -like 'a*' -and ... }`, or the one in `Name -like 'a*'`."""
    plain = [word for word in words if not isinstance(word, nodes.Option)]
    if plain and not isinstance(plain[0], nodes.Block):
        options = (word.name.lower() for word in words if isinstance(word, nodes.Option))
        operator = next((each for each in options if each not in ("-property", "-value")), "")
        yield (literal(plain[0]) or UNKNOWN).lower(), operator, _values(plain[-1])
    elif plain:
        yield from _tests_in(unwrapped(plain[0]))


def _tests_in(node: Node) -> Iterator[_Test]:
    steps = [("-and", node)]
    if isinstance(node, nodes.Operation):
        steps = [("-and", node.first), *node.rest] if node.first else [("-and", node.rest[0][1])]
    for place, (operator, operand) in enumerate(steps):
        if operator not in ("-and", "-or"):
            continue
        operand = unwrapped(operand)
        comparison, other = steps[place + 1] if place + 1 < len(steps) else ("", operand)
        if isinstance(operand, nodes.Operation):
            is_negated = operand.first is None or (isinstance(node, nodes.Operation) and node.first is None)
            yield from ((name, "" if is_negated else each, values) for name, each, values in _tests_in(operand))
        elif isinstance(operand, nodes.Member):
            yield operand.name, comparison, _values(other)
        else:
            yield "" if isinstance(operand, nodes.Variable) else UNKNOWN, comparison, _values(other)


def _values(node: Node) -> Value:
    node = unwrapped(node)
    return [literal(item) or UNKNOWN for item in (node.items if isinstance(node, nodes.Group) else [node])]
