"""Edit JSON where it stands, so that the user's layout, comments and line ends stay as they are."""

import json
import re
from typing import Any, NamedTuple

from tree_sitter import Node

from burnguard.policy.document import unique_keys
from burnguard.setup.wiring.contract import Keys, Settings
from burnguard.syntax_trees import find, first_line, last_line, parse, text_of

_PREFIX = "x="  # JavaScript's grammar has comments and trailing commas, and this makes a document a statement.


class JsonText(NamedTuple):
    comments: bool = False  # The host reads a file that has them.

    def load(self, text: str) -> Any:
        try:
            bare = _without_comments(text) if self.comments else text
            return json.loads(bare, object_pairs_hook=unique_keys, parse_constant=_no_constant)
        except json.JSONDecodeError as error:
            raise ValueError(f"line {error.lineno}, column {error.colno}: {_syntax_problem(error)}") from None

    def dump(self, settings: Settings) -> str:
        return json.dumps(settings, indent=2, ensure_ascii=False) + "\n"

    def add(self, text: str, keys: Keys, value: Any) -> str:
        holder = _value(self._entry(text, keys[:-1]))
        label = f"{json.dumps(keys[-1])}: " if holder.type == "object" else ""
        entries, inside = _entries(holder), holder.children[:-1]
        at, margin = _end(inside[-1] if entries else inside[0]), _margin(text, _start(holder))
        if _on_one_line(holder if entries else _top(text)):
            new = " " * bool(entries) + label + json.dumps(value, ensure_ascii=False)
        else:
            newline = _newline(text)
            own_line = entries and first_line(entries[-1]) > first_line(holder)
            deeper = _margin(text, _start(entries[-1])) if own_line else margin + _indent(text)
            new = newline + deeper + label + _render(text, value, deeper) + ("" if entries else newline + margin)
        if not entries:
            return text[:at] + new + text[at:]
        if _comma(holder.children[holder.children.index(entries[-1]) + 1 :]):
            return f"{text[:at]}{new},{text[at:]}"
        last = _end(entries[-1])
        return f"{text[:last]},{text[last:at]}{new}{text[at:]}"

    def replace(self, text: str, keys: Keys, value: Any) -> str:
        old = _value(self._entry(text, keys))
        margin = _margin(text, _start(old))
        new = json.dumps(value, ensure_ascii=False) if _on_one_line(old) else _render(text, value, margin)
        return text[: _start(old)] + new + text[_end(old) :]

    def remove(self, text: str, keys: Keys) -> str:
        entry, holder = self._entry(text, keys), _value(self._entry(text, keys[:-1]))
        siblings = holder.children
        index = next(i for i, node in enumerate(siblings) if _start(node) == _start(entry))
        before, start, end = siblings[index - 1], _end(siblings[index - 1]), _end(entry)
        comma = _comma(siblings[index + 1 :]) or _comma(siblings[index - 1 :: -1])
        closing = _newline(text) + _margin(text, _start(holder))
        if index == 1 and len(_entries(holder)) == 1 and "\n" in text[start:end] and text.startswith(closing, end):
            end += len(closing)
        elif text_of(before).startswith("//") and not re.match(r",?[ \t]*\r?\n", text[end:]):
            start = _start(entry)  # Or what follows would become part of the comment.
        cuts = [(start, end), *([(_start(comma), _end(comma))] if comma else [])]
        for start, end in sorted(cuts, reverse=True):
            text = text[:start] + text[end:]
        return text

    def _entry(self, text: str, keys: Keys) -> Node:
        node = _top(text)
        for key in keys:
            entries = _entries(_value(node))
            node = entries[key] if isinstance(key, int) else next(e for e in entries if key in self._named(text, e))
        return node

    def _named(self, text: str, pair: Node) -> Any:
        key = pair.children[0]
        return self.load(f"{{{text[_start(key) : _end(key)]}: 0}}")


class Json5Text(JsonText):
    """What burn adds is plain JSON, which is JSON5 too."""

    def load(self, text: str) -> Any:
        import json5

        try:
            return json5.loads(text, allow_duplicate_keys=False)
        except ValueError as error:
            raise ValueError(str(error).replace("<string>:", "line ")) from None


def _syntax_problem(error: json.JSONDecodeError) -> str:
    rest = error.doc[error.pos :]
    if rest.startswith(("//", "/*", "#")):
        return "JSON has no comments; remove this one"
    if rest.startswith(("}", "]")) and error.doc[: error.pos].rstrip().endswith(","):
        return "remove the trailing comma before this bracket"
    return error.msg


def _tree(text: str) -> Node:
    """The parser gets a copy in ASCII, so that its offsets count characters."""
    plain = re.sub(r"[^\0-\x7f]", lambda match: " " if match[0].isspace() or match[0] == "\ufeff" else "_", text)
    return parse(_PREFIX + plain, "javascript")


def _without_comments(text: str) -> str:
    """Blanks take their place, so that an error names the right line and column."""
    letters = list(text)
    for comment in find(_tree(text), ["comment"], "/"):
        letters[_start(comment) : _end(comment)] = re.sub(r"[^\n]", " ", text_of(comment))
    return "".join(letters)


def _top(text: str) -> Node:
    top = next(find(_tree(text), ["object"]), None)
    if top is None:
        raise ValueError("it holds no object")
    return top


def _value(entry: Node) -> Node:
    return (entry.child_by_field_name("value") or entry) if entry.type == "pair" else entry


def _entries(holder: Node) -> list[Node]:
    return [node for node in holder.children if node.is_named and node.type != "comment"]


def _comma(nodes: list[Node]) -> Node | None:
    first = next(node for node in nodes if node.type != "comment")
    return first if first.type == "," else None


def _start(node: Node) -> int:
    return node.start_byte - len(_PREFIX)


def _end(node: Node) -> int:
    return node.end_byte - len(_PREFIX)


def _on_one_line(node: Node) -> bool:
    """Whether the user wrote this on one line. An empty object does not show how they like it."""
    return first_line(node) == last_line(node) and bool(_entries(node))


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def _margin(text: str, at: int) -> str:
    line = text[text.rfind("\n", 0, at) + 1 : at]
    return line[: len(line) - len(line.lstrip(" \t"))]


def _indent(text: str) -> str:
    first = re.search(r'^([ \t]+)"', text, re.MULTILINE)
    return first[1] if first else "  "


def _render(text: str, value: Any, margin: str) -> str:
    return json.dumps(value, indent=_indent(text), ensure_ascii=False).replace("\n", _newline(text) + margin)


def _no_constant(name: str) -> None:
    raise ValueError(f"JSON has no {name}")
