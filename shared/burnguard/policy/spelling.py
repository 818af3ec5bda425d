"""Check written values against a type, and put their keys, numbers and choices in the usual spelling."""

import math
import re
from collections.abc import Collection
from typing import Any

import msgspec
from msgspec import inspect as schema

from burnguard.policy.document import REPEATED, Place

_NUMBER = re.compile(r"\$?((?:\d{1,3}(?:,\d{3})+|\d[\d_]*)(?:\.\d+)?(?:e[+-]?\d+)?) ?([kmbt]?)")
_SCALES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "t": 10**12}
_TYPES = {
    "int": "a whole number",
    "float": "a number",
    "decimal": "a number",
    "str": "text",
    "bool": "true or false",
    "array": "a list",
    "object": "keys in { }",
}


class Invalid(ValueError):
    """A value that cannot be used. Its place has the keys as they are written."""

    def __init__(self, place: Place, reason: str) -> None:
        self.place, self.reason = place, reason

    def describe(self, line_of: dict[Place, int]) -> str:
        line = next((line_of[self.place[:n]] for n in range(len(self.place), 0, -1) if self.place[:n] in line_of), 1)
        name = "".join(f"[{step}]" if isinstance(step, int) else f".{step[:80]}" for step in self.place)
        return f"line {line}: {name[1:] or 'the file'}: {self.reason}"


def number(text: str) -> float | None:
    """Read a number as people write it: 5B, 2.5m, 5e9, 1,000,000 or $40."""
    match = _NUMBER.fullmatch(text.strip().lower())
    if match is None:
        return None
    value = round(float(re.sub("[,_]", "", match[1])) * _SCALES[match[2]], 6)
    if not math.isfinite(value):
        return None
    return int(value) if value.is_integer() else value


def meant_key(written: str, known: Collection[str]) -> str | None:
    """The known key that differs from this one only in case, underscores, hyphens or spaces."""
    return written if written in known else next((key for key in known if folded(key) == folded(written)), None)


def folded(key: str) -> str:
    return "".join(key.lower().replace("_", "").replace("-", "").split())


def closest(word: str, known: Collection[str]) -> str | None:
    from difflib import get_close_matches

    spellings = {folded(name): name for name in known}
    return next((spellings[close] for close in get_close_matches(folded(word[:80]), spellings, n=1)), None)


def unknown_key(place: Place, known: Collection[str]) -> Invalid:
    return Invalid(place, f"unknown key; {_suggestion(str(place[-1]), known)}")


def set_twice(place: Place) -> Invalid:
    return Invalid(place, "this key is set twice")


def checked(value: Any, kind: Any, place: Place) -> tuple[Any, Any]:
    """A value in its usual spelling, and the same value as a `kind`. Raises Invalid."""
    try:
        usual = _respell(value, schema.type_info(kind), place)
        converted = msgspec.convert(usual, kind)
        msgspec.msgpack.encode(converted)
    except msgspec.ValidationError as error:
        reason, _, inner = str(error).partition(" - at `$")
        steps = (int(index) if index else key for index, key in re.findall(r"\[(\d+)\]|\.(\w+)", inner))
        raise Invalid((*place, *steps), _in_plain_words(reason)) from None
    except UnicodeEncodeError:
        raise Invalid(place, "it has a character that is not valid; save the file as UTF-8") from None
    except OverflowError:
        raise Invalid(place, "the number is too large") from None
    return usual, converted


def _respell(value: Any, kind: schema.Type, place: Place) -> Any:
    """msgspec reports whatever is still wrong afterwards."""
    if value is REPEATED:
        raise set_twice(place)
    match kind, value:
        case schema.UnionType(), _:
            for member in kind.types:
                value = _respell(value, member, place)
        case schema.StructType(), dict():
            fields, result = {field.encode_name: field.type for field in kind.fields}, {}
            for written, item in value.items():
                if (key := meant_key(written, fields)) is None:
                    raise unknown_key((*place, written), fields)
                result[key] = _respell(REPEATED if key in result else item, fields[key], (*place, written))
            return result
        case schema.DictType(), dict():
            return {key: _respell(item, kind.value_type, (*place, key)) for key, item in value.items()}
        case schema.CollectionType(), list():
            return [_respell(item, kind.item_type, (*place, index)) for index, item in enumerate(value)]
        case schema.IntType() | schema.FloatType(), str() if (parsed := number(value)) is not None:
            return parsed
        case schema.IntType(), float() if value.is_integer():
            return int(value)
        case schema.BoolType(), str() if folded(value) in ("true", "false"):
            return folded(value) == "true"
        case schema.LiteralType(), str():
            choices = [str(choice) for choice in kind.values]
            if (choice := meant_key(value, choices)) is None:
                raise Invalid(place, f"{value[:40]!r} is not a choice; {_suggestion(value, choices)}")
            return choice
    return value


def _suggestion(word: str, known: Collection[str]) -> str:
    return f"did you mean {close!r}?" if (close := closest(word, known)) else f"use one of {', '.join(known)}"


def _in_plain_words(reason: str) -> str:
    """Reword msgspec's "Expected `int | null`, got `str`"."""
    if not reason.startswith("Expected"):
        return reason.replace("Object missing required field", "it needs the key")
    words = re.sub(r"`([^`]+)`", lambda types: " or ".join(_TYPES.get(t, t) for t in types[1].split(" | ")), reason)
    return words.replace("Expected", "it must be").replace(", got", ", not")
