"""From the bytes of a policy file to a Policy, or to an error that names the field and the reason."""

import json
import math
import re
from typing import Any

import msgspec
from msgspec import inspect as schema

from burnguard.errors import BurnError
from burnguard.policy import Policy
from burnguard.policy.actions import check_rules
from burnguard.policy.patterns import MAX_PATTERNS, compile_pattern

MAX_BYTES = 1 << 20
_NUMBER = re.compile(r"\$?((?:\d{1,3}(?:,\d{3})+|\d[\d_]*)(?:\.\d+)?(?:e[+-]?\d+)?) ?([kmbt]?)")
_SCALES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9, "t": 10**12}


class PolicyError(BurnError):
    pass


def number(text: str) -> float | None:
    """Read a number as people write it: 5B, 2.5m, 5e9, 1,000,000 or $40."""
    match = _NUMBER.fullmatch(text.strip().lower())
    if match is None:
        return None
    value = round(float(re.sub("[,_]", "", match[1])) * _SCALES[match[2]], 6)
    if not math.isfinite(value):
        return None
    return int(value) if value.is_integer() else value


def settings(data: bytes, name: str) -> dict[str, Any]:
    """Return the keys that the file sets, checked, with numbers and choices in their usual spelling."""
    if len(data) > MAX_BYTES:
        raise PolicyError(f"{name}: a policy may have at most {MAX_BYTES:,} bytes")
    try:
        written = json.loads(data, object_pairs_hook=unique_keys, parse_float=_float_or_text)
        result: dict[str, Any] = _normalize(written, schema.type_info(Policy), "")
        policy = msgspec.convert(result, Policy)
        msgspec.msgpack.encode(policy)
        _check_patterns(policy)
        check_rules(policy.guards.actions)
    except json.JSONDecodeError as error:
        raise PolicyError(f"{name}: line {error.lineno}, column {error.colno}: {syntax_problem(error)}") from None
    except msgspec.ValidationError as error:
        reason, _, field = str(error).partition(" - at `$.")
        raise PolicyError(f"{name}: {field.rstrip('`') or 'the policy'}: {reason}") from None
    except (ValueError, RecursionError) as error:
        raise PolicyError(f"{name}: {error}") from None
    return result


def parse(data: bytes, name: str) -> Policy:
    return msgspec.convert(settings(data, name), Policy)


def _check_patterns(policy: Policy) -> None:
    for key, patterns in (
        ("forbiddenBashPatterns", policy.guards.forbidden_bash_patterns),
        ("injectionPatterns", [each.pattern for each in policy.guards.injection_patterns]),
    ):
        if len(patterns) > MAX_PATTERNS:
            raise ValueError(f"guards.{key}: at most {MAX_PATTERNS} patterns are allowed")
        for index, pattern in enumerate(patterns):
            try:
                compile_pattern(pattern, ignore_case=key == "injectionPatterns")
            except BurnError as error:
                raise ValueError(f"guards.{key}[{index}]: {error}") from None


def _float_or_text(text: str) -> float | str:
    """Keep a long number as text, since a float might round it and amounts of money must be exact."""
    return text if len(text) > 15 else float(text)


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            raise ValueError(f"the key {key!r} is set twice")
        result[key] = value
    return result


def syntax_problem(error: json.JSONDecodeError) -> str:
    rest = error.doc[error.pos :]
    if not error.doc.strip():
        return "the file is empty; write {} for the defaults"
    if rest.startswith(("//", "/*", "#")):
        return "JSON has no comments; remove this one"
    if rest.startswith(("}", "]")) and error.doc[: error.pos].rstrip().endswith(","):
        return "remove the trailing comma before this bracket"
    return error.msg


def _normalize(value: Any, kind: schema.Type, path: str) -> Any:
    """Put numbers and choices in their usual spelling, and reject unknown keys. msgspec reports any other error."""
    match kind, value:
        case schema.UnionType(), _:
            for member in kind.types:
                value = _normalize(value, member, path)
        case schema.StructType(), dict():
            fields = {field.encode_name: field.type for field in kind.fields}
            for key in value:
                if key not in fields and (path, key) != ("", "$schema"):
                    raise ValueError(f"{path}{key}: unknown key; {_suggestion(key, list(fields))}")
            return {k: _normalize(v, fields[k], f"{path}{k}.") if k in fields else v for k, v in value.items()}
        case schema.DictType(), dict():
            return {key: _normalize(item, kind.value_type, f"{path}{key}.") for key, item in value.items()}
        case schema.CollectionType(), list():
            return [_normalize(item, kind.item_type, f"{path[:-1]}[{index}].") for index, item in enumerate(value)]
        case schema.IntType() | schema.FloatType(), str() if (parsed := number(value)) is not None:
            return parsed
        case schema.IntType(), float() if value.is_integer():
            return int(value)
        case schema.LiteralType(), str():
            choices = {str(choice).lower(): choice for choice in kind.values}
            if value.strip().lower() not in choices:
                raise ValueError(f"{path[:-1]}: {value!r} is not a choice; {_suggestion(value, list(choices))}")
            return choices[value.strip().lower()]
    return value


def _suggestion(word: str, known: list[str]) -> str:
    from difflib import get_close_matches

    spellings = {name.lower(): name for name in known}
    close = get_close_matches(word.lower(), spellings, n=1)
    return f"did you mean {spellings[close[0]]!r}?" if close else f"use one of {', '.join(known)}"
