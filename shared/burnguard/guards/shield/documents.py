"""Read a settings file as plain values: dictionaries, lists, strings, numbers and switches."""

import json
import re
from typing import Any

MAX_CHARACTERS = 128 << 10
_MAX_SLOW = 32 << 10  # For YAML, and for JSON with comments. Their parsers are far slower.
# AttributeError and TypeError come from a file with valid syntax and the wrong structure.
UNREADABLE = (ValueError, AttributeError, TypeError, RecursionError)

_INI_NAMES = (".ini", ".cfg", ".flake8", "pylintrc", ".coveragerc")
_INI_LISTS = r"select|ignore|exclude|omit|source|enable|disable|files|plugins|paths?$|packages|markers|_error_code"


def read(name: str, text: str) -> Any:
    """The file's name tells its format. Raises one of UNREADABLE."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    if not text.strip():
        return {}
    if len(text) > (_MAX_SLOW if name.endswith((".yaml", ".yml")) else MAX_CHARACTERS):
        raise ValueError("it is too large")
    if name.endswith(".toml"):
        import tomllib

        return tomllib.loads(text)
    if name.endswith(_INI_NAMES):
        return _ini(text)
    if name.endswith("ignore"):
        return {"ignore": [line for line in map(str.strip, text.splitlines()) if line and not line.startswith("#")]}
    if name.endswith((".yaml", ".yml")):
        return _yaml(text)
    from burnguard.policy import document

    if len(text) > _MAX_SLOW:
        json.loads(text)  # It must be plain JSON.
    value = document.load(text)
    if repr(document.REPEATED) in repr(value):
        raise ValueError("it sets a key twice")
    return value


def _ini(text: str) -> dict[str, dict[str, Any]]:
    import configparser

    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read_string(text)
    except configparser.Error as error:
        raise ValueError from error
    return {name: {key: _ini_value(key, value) for key, value in part.items()} for name, part in parser.items() if part}


def _ini_value(key: str, text: str) -> object:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if re.search(_INI_LISTS, key):
        return re.findall(r"[^\s,]+", text)
    return int(text) if text.isdecimal() else text


def _yaml(text: str) -> Any:
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError
    from ruamel.yaml.events import AliasEvent

    try:
        # A few aliases can stand for a tree too large to compare.
        if any(isinstance(event, AliasEvent) for event in YAML(typ="safe").parse(text)):
            raise ValueError("it has aliases")
        return YAML(typ="safe").load(text) or {}
    except YAMLError as error:
        raise ValueError from error
