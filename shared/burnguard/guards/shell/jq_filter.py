"""Work out what a simple jq filter makes of a document: steps that set, add to or delete values at plain paths."""

import json
import re
from collections.abc import Mapping
from typing import Any

_MAX_CHARACTERS = 256 << 10
_MAX_FILTER = 8192
_TOKEN = r""""(?:[^"\\]|\\.)*+"|[.$]?[A-Za-z_]\w*+|-?\d+(?:\.\d+)?|[|+*]=|\S"""


def result(program: str, text: str, variables: Mapping[str, Any]) -> str | None:
    """None if the filter does more than this follows, or would fail."""
    if len(text) > _MAX_CHARACTERS or len(program) > _MAX_FILTER:
        return None
    try:
        reader = _Reader(program, variables)
        document = reader.steps(json.loads(text))
        reader.expect("")
        return json.dumps(document, indent=2) + "\n"
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
        return None


def with_value(document: Any, path: list[str], value: Any) -> Any:
    if not path:
        return value
    document = {} if document is None else document
    return document | {path[0]: with_value(document.get(path[0]), path[1:], value)}


def _value_at(document: Any, path: list[str]) -> Any:
    for key in path:
        document = None if document is None else document.get(key)
    return document


def _combined(old: Any, operator: str, new: Any) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        inner = (
            key for key in new if operator == "*" and isinstance(old.get(key), dict) and isinstance(new[key], dict)
        )
        return old | new | {key: _combined(old[key], "*", new[key]) for key in inner}
    if operator != "+" or isinstance(old, bool):
        raise TypeError
    return new if old is None else old + new


class _Reader:
    def __init__(self, program: str, variables: Mapping[str, Any]) -> None:
        self._tokens, self._variables = ["", *reversed(re.findall(_TOKEN, program))], variables

    def steps(self, document: Any) -> Any:
        document = self._step(document)
        while self._accept("|"):
            document = self._step(document)
        return document

    def _step(self, document: Any) -> Any:
        if self._accept("del"):
            return self._deleted(document)
        if self._accept("("):
            document = self.steps(document)
            self.expect(")")
            return document
        path = self._path()
        old = _value_at(document, path)
        if not path and self._tokens[-1] in ("", "|", ")"):
            return document
        operator = self._tokens.pop()
        if operator == "|=":
            is_step = self._tokens[-1].startswith((".", "(", "del"))
            return with_value(document, path, self._step(old) if is_step else self._literal())
        if operator == "=":
            return with_value(document, path, self._literal())
        if operator in ("+=", "*=") or (operator in ("+", "*") and not path):
            return with_value(document, path, _combined(old, operator[0], self._literal()))
        raise ValueError

    def _deleted(self, document: Any) -> Any:
        self.expect("(")
        while True:
            *path, key = self._path()
            if (parent := _value_at(document, path)) is not None:
                document = with_value(document, path, {name: each for name, each in parent.items() if name != key})
            if not self._accept(","):
                self.expect(")")
                return document

    def _path(self) -> list[str]:
        if not self._tokens[-1].startswith("."):
            raise ValueError
        path = []
        while self._tokens[-1].startswith((".", "[")):
            token = self._tokens.pop()
            if token == "[":
                path.append(self._text())
                self.expect("]")
            elif token != ".":
                path.append(token[1:])
            elif self._tokens[-1].startswith('"'):
                path.append(self._text())
        return path

    def _text(self) -> str:
        if not isinstance(text := self._literal(), str):
            raise TypeError
        return text

    def _literal(self) -> Any:
        if self._accept("["):
            items = []
            while not self._accept("]"):
                items.append(self._literal())
                self._accept(",")
            return items
        if self._accept("{"):
            fields = {}
            while not self._accept("}"):
                key = self._text() if self._tokens[-1].startswith('"') else self._tokens.pop()
                self.expect(":")
                fields[key] = self._literal()
                self._accept(",")
            return fields
        token = self._tokens.pop()
        return self._variables[token[1:]] if token.startswith("$") else json.loads(token)

    def _accept(self, token: str) -> bool:
        if is_next := self._tokens[-1] == token:
            self._tokens.pop()
        return is_next

    def expect(self, token: str) -> None:
        if not self._accept(token):
            raise ValueError
