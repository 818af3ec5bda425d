"""Parse text with tree-sitter. A node's offsets count bytes of UTF-8."""

import re
from bisect import bisect_left
from collections.abc import Container, Iterator
from functools import cache
from importlib.machinery import PathFinder

from tree_sitter import Language, Node, Parser

# The package and the function of each grammar that is not `tree_sitter_NAME.language`.
_IRREGULAR = {
    "php": ("tree_sitter_php", "language_php"),
    "tsx": ("tree_sitter_typescript", "language_tsx"),
    "typescript": ("tree_sitter_typescript", "language_typescript"),
}


def parse(text: str, language: str) -> Node:
    """Return the root. What the grammar cannot read is in nodes of the type ERROR."""
    return Parser(_grammar(language)).parse(text.encode(errors="replace")).root_node


@cache
def _grammar(language: str) -> Language:
    """Load only the package's compiled module. Importing the package adds 8 ms, for files that only editors need."""
    name, function = _IRREGULAR.get(language, (f"tree_sitter_{language}", "language"))
    package = PathFinder.find_spec(name)
    spec = package and PathFinder.find_spec(f"{name}._binding", package.submodule_search_locations)
    if not (spec and spec.loader and (module := spec.loader.create_module(spec))):
        raise ModuleNotFoundError(f"the grammar {name} is not installed", name=name)
    spec.loader.exec_module(module)
    return Language(getattr(module, function)())


def text_of(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def first_line(node: Node) -> int:
    """Lines count from 0."""
    return node.start_point[0]


def last_line(node: Node) -> int:
    return node.end_point[0]


def find(root: Node, types: Container[str], word: str = "") -> Iterator[Node]:
    """The nodes of these types, outer ones first and then from left to right.

    With a pattern as `word`, only the nodes in which a match starts are visited, which is far quicker in a large tree.
    """
    starts = [root.start_byte + match.start() for match in re.finditer(word.encode(), root.text or b"")] if word else []
    pending = [root]
    while pending:
        node = pending.pop()
        if word and bisect_left(starts, node.start_byte) == bisect_left(starts, node.end_byte):
            continue
        if node.type in types:
            yield node
        pending += reversed(node.children)
