"""The parts of a PowerShell script. Names of variables, members, types and operators are in lower case."""

from __future__ import annotations

from msgspec import Struct


class Node(Struct):
    pass


class Text(Node):
    """A string, a bare word or a number."""

    parts: list[str | Node]


class Variable(Node):
    name: str  # With its drive, if it has one: `env:path`.
    is_splatted: bool = False


class TypeName(Node):
    name: str
    operand: Node | None = None  # What is converted to the type.


class Group(Node):
    """Statements in `( )`, `$( )` or `@( )`, or the items of a list."""

    items: list[Node]
    is_list: bool = False


class Block(Node):
    statements: list[Node]


class Table(Node):
    entries: list[tuple[Node, Node]]


class Member(Node):
    """A property, a method with its arguments, or an index, whose name is `[]`."""

    target: Node
    name: str
    arguments: list[Node] | None = None


class Operation(Node):
    """Operators are applied from left to right. One that stands before its operand has nothing on its left."""

    first: Node | None
    rest: list[tuple[str, Node]]


class Option(Node):
    name: str  # As written, with its dash.
    value: Node | None = None  # What follows a colon.


class Command(Node):
    words: list[Node]


class Stage(Struct):
    node: Node
    redirections: list[tuple[str, Node]]


class Pipeline(Node):
    stages: list[Stage]


class Assignment(Node):
    target: Node
    operator: str
    value: Node


class Control(Node):
    """`if`, `while`, `try` and the like: each clause has a condition and a body, and either may be empty."""

    clauses: list[tuple[Group, Block]]


class Loop(Node):
    variable: str
    items: Node
    body: Block


class Parameters(Node):
    defaults: dict[str, Node | None]


class Function(Node):
    name: str
    body: Block


def literal(node: Node | None) -> str | None:
    """The node's text, if nothing in it is computed."""
    if isinstance(node, Text) and all(isinstance(part, str) for part in node.parts):
        return "".join(map(str, node.parts))
    return None


def unwrapped(node: Node) -> Node:
    """The node without the brackets around it."""
    while True:
        match node:
            case Group([only]) | Block([only]):
                node = only
            case _:
                return node
