"""Edit YAML where it stands. The library finds each value's place, so comments and layout are never rewritten."""

import io
import json
import re
from dataclasses import dataclass, field
from typing import Any

from burnguard.setup.wiring.contract import Keys, Settings


@dataclass
class _Node:
    start: int
    end: int
    column: int
    kind: str  # The name of the library's event.
    text: str | None = None
    flow: bool = False
    items: "list[_Node]" = field(default_factory=list)  # Of a mapping: key, value, key, value.

    @property
    def entries(self) -> "list[tuple[_Node, _Node]]":
        """The first and last node of each entry."""
        step = 2 if self.kind == "MappingStartEvent" else 1
        return list(zip(self.items[::step], self.items[step - 1 :: step], strict=True))

    def index(self, key: str | int) -> int | None:
        names = [first.text for first, _ in self.entries]
        return key if isinstance(key, int) else names.index(key) if key in names else None


class YamlText:
    def load(self, text: str) -> Any:
        from ruamel.yaml.error import MarkedYAMLError, YAMLError

        try:
            return _without_blanks(_yaml().load(text) or {})
        except MarkedYAMLError as error:
            problem = re.sub(r' with value ".*', "", error.problem or "", flags=re.DOTALL)  # It may be a key.
            raise ValueError(f"line {error.problem_mark.line + 1}: {problem}") from None
        except YAMLError as error:
            raise ValueError(str(error).partition("\n")[0]) from None

    def dump(self, settings: Settings | list[Any]) -> str:
        _yaml().dump(json.loads(json.dumps(settings)), out := io.StringIO())  # A copy has no aliases.
        return out.getvalue()

    def add(self, text: str, keys: Keys, value: Any) -> str:
        key, path = keys[-1], _path(text, keys[:-1])
        entry = [value] if isinstance(key, int) else {key: value}
        if not path:  # Nothing but comments.
            return self._below(text, len(text.rstrip("\r\n")), entry, 0)
        holder = path[-1]
        if isinstance(key, str) and (index := holder.index(key)) is not None:  # A key with no value.
            name, blank = holder.entries[index]
            text = text[: text.index(":", name.end) + 1] + text[blank.end :] if blank.text else text
            return self._below(text, name.end, value, name.column + 2)
        if not holder.flow:
            return self._below(text, holder.end, entry, holder.column)
        if holder.items or len(path) == 1 or path[-2].flow or path[-2].kind != "MappingStartEvent":
            at = holder.items[-1].end if holder.items else holder.end - 1
            return text[:at] + ", " * bool(holder.items) + json.dumps(entry, ensure_ascii=False)[1:-1] + text[at:]
        at = len(text[: holder.start].rstrip())  # An empty `{}` or `[]` gives way to a block.
        return self._below(text[:at] + text[holder.end :], at, entry, path[-2].column + 2)

    def replace(self, text: str, keys: Keys, value: Any) -> str:
        old = _path(text, keys)[-1]
        new = json.dumps(value, ensure_ascii=False) if old.flow else self._block(text, value, old.column).lstrip()
        return text[: old.start] + new + text[old.end :]

    def remove(self, text: str, keys: Keys) -> str:
        holder = _path(text, keys[:-1])[-1]
        entries, index = holder.entries, holder.index(keys[-1]) or 0
        first, last = entries[index]
        if holder.flow:
            start = entries[index - 1][1].end if index else first.start
            return text[:start] + text[entries[1][0].start if not index and entries[1:] else last.end :]
        start, end = text.rfind("\n", 0, first.start) + 1, _line_end(text, last.end)
        before = text[:start].removesuffix("\n").removesuffix("\r")
        text = before + text[end:] if start else text[end:].removeprefix("\r").removeprefix("\n")
        if len(entries) > 1 or len(keys) == 1:
            return text
        above = _path(text, keys[:-2])[-1]
        at = text.index(":", above.entries[above.index(keys[-2]) or 0][0].end) + 1
        return text[:at] + (" []" if isinstance(keys[-1], int) else " {}") + text[at:]

    def _below(self, text: str, after: int, value: Any, column: int) -> str:
        at = _line_end(text, after)
        return text[:at] + self._block(text, value, column) + text[at:]

    def _block(self, text: str, value: Any, column: int) -> str:
        lines = self.dump(value).splitlines()
        margin = ("\r\n" if "\r\n" in text else "\n") + " " * column
        return "".join(margin + line[2 * isinstance(value, list) :] for line in lines)


def _yaml() -> Any:
    from ruamel.yaml import YAML

    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style, yaml.width = False, 1 << 20
    yaml.representer.sort_base_mapping_type_on_output = False
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml


def _without_blanks(value: Any, levels: int = 2) -> Any:
    """A key with nothing but comments under it is as good as absent."""
    if not levels or not isinstance(value, dict):
        return value
    return {key: _without_blanks(item, levels - 1) for key, item in value.items() if item is not None}


def _path(text: str, keys: Keys) -> list[_Node]:
    """The nodes from the top of the document to a value."""
    opened = [document := _Node(0, 0, 0, "")]
    for event in _yaml().parse(text):
        kind, start, end = type(event).__name__, event.start_mark, event.end_mark.index
        if kind in ("MappingEndEvent", "SequenceEndEvent"):
            node = opened.pop()
            node.end = end if node.flow else node.items[-1].end  # A block's own end is after the comments below it.
        elif not kind.startswith(("Stream", "Document")):
            node = _Node(start.index, end, start.column, kind, getattr(event, "value", None))
            if node.text == "" and start.index == end and opened[-1].items:
                node.end = opened[-1].items[-1].end  # A missing value is placed at whatever comes next.
            elif getattr(event, "style", None) in ("|", ">"):
                node.end = start.index + len(text[start.index : end].rstrip())
            opened[-1].items.append(node)
            if kind.endswith("StartEvent"):
                node.flow = bool(event.flow_style)
                if not node.flow:  # An anchor comes before a block, and a list that is not indented begins at its dash.
                    node.column = event.end_mark.column - (text[end - 1 : end] == "-")
                opened.append(node)
    path = [node for node in document.items[:1] if node.text != ""]
    for key in keys:
        index = path[-1].index(key)
        if index is None or (node := path[-1].entries[index][1]).kind == "AliasEvent":
            raise ValueError(f"{key} is shared through an anchor, which burn does not edit; edit it by hand")
        path.append(node)
    return path


def _line_end(text: str, at: int) -> int:
    return found.start() if (found := re.compile(r"\r?\n").search(text, at)) else len(text)
