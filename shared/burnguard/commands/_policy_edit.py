"""Change keys in the user's policy file, and leave its comments, layout and spelling as they are."""

import json
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import click
import msgspec

from burnguard.commands._common import say
from burnguard.gateway import Gateway
from burnguard.policy import Policy, document
from burnguard.policy.parse import Keys, PolicyError, Reading, read
from burnguard.policy.spelling import meant_key
from burnguard.reports.policy import overruled
from burnguard.setup.wiring.json_text import JsonText
from burnguard.store import reserve
from burnguard.store.home import write_atomic
from burnguard.store.lock import locked
from burnguard.store.policy_file import POLICY_FILE, read_policy_bytes
from burnguard.text import plain

_REMOVED = object()
_WAS_A_HASH = "//\ue000"  # While the text is edited, this stands for the # of a comment.


class _PolicyText(JsonText):
    def load(self, text: str) -> Any:
        return document.load(text)


def edit_policy(home: Path, change: Callable[[dict[str, Any]], object]) -> None:
    """Let `change` alter the file's valid keys in place. It may correct a mistake, but cannot add one."""
    path = home / POLICY_FILE
    with locked(home / "policy.lock"):
        data = read_policy_bytes(path)
        before = Reading({}, []) if data is None else read(data, str(path))
        change(wanted := deepcopy(before.settings))
        if data is None:
            data = json.dumps(wanted, indent=2).encode() + b"\n"
        else:
            data = _edited(data, before, wanted, str(path))
        after = read(data, str(path))
        known = {mistake.keys for mistake in before.mistakes}
        if added := [mistake.text for mistake in after.mistakes if mistake.keys not in known]:
            raise PolicyError(added[0])
        mode = stat.S_IMODE(path.stat().st_mode) if path.exists() else 0o600
        reserve.drawing_on(home, partial(write_atomic, path.resolve(), data, mode=mode))
    for mistake in after.mistakes:
        click.echo(plain(f"Warning: {mistake.text}"), err=True)
    _say_what_is_overruled(Gateway(home).policy(), after.settings)


def _say_what_is_overruled(policy: Policy, written: dict[str, Any]) -> None:
    if policy.system and (keys := overruled(written, policy)):
        say(f"The administrator's policy overrules your {', '.join(keys)}. Ask {policy.system.contact}.", err=True)


def _edited(data: bytes, before: Reading, wanted: dict[str, Any], name: str) -> bytes:
    text = document.change_hash_comments(document.decode(data), lambda comment: _WAS_A_HASH + comment[1:])
    differences = dict(_differences(before.settings, wanted, ()))
    for mistake in before.mistakes:
        if isinstance(differences.get(mistake.keys), list):  # The new list lacks what the user wrote in the old one.
            raise PolicyError(mistake.text)
    with suppress(ValueError, StopIteration):
        for keys, value in differences.items():
            text = _with_value(text, keys, value)
        edited = text.replace(_WAS_A_HASH, "#").encode(json.detect_encoding(data))
        after = read(edited, name)
        invalid = {mistake.keys for mistake in after.mistakes} - {mistake.keys for mistake in before.mistakes}
        if invalid or not any(_differences(after.settings, wanted, ())):
            return edited
    reason = before.mistakes[0].text if before.mistakes else f"{name}: burn cannot edit this layout or encoding safely"
    raise PolicyError(f"{reason}; edit the file by hand")


def _differences(old: dict[str, Any], new: dict[str, Any], path: Keys) -> Iterator[tuple[Keys, Any]]:
    for key in {**old, **new}:
        was, value = old.get(key, _REMOVED), new.get(key, _REMOVED)
        if isinstance(value, dict):
            yield from _differences(was if isinstance(was, dict) else {}, value, (*path, key))
        elif value != was:
            yield (*path, key), value


def _with_value(text: str, keys: Keys, value: Any) -> str:
    """Set or remove one key, under the spelling that the file has for it."""
    syntax, held, place = _PolicyText(), document.load(text), tuple[str, ...]()
    defaults = msgspec.to_builtins(Policy())
    for depth, key in enumerate(keys):
        is_a_name = defaults == {}  # Such as a model's or a folder's, whose spelling matters.
        defaults = (defaults or {}).get(key)
        spelt = meant_key(key, held.keys() & {key} if is_a_name else held) if isinstance(held, dict) else None
        if spelt is None:
            for inner in reversed(keys[depth + 1 :]):
                value = {inner: value}
            if isinstance(held, dict):
                return syntax.add(text, (*place, key), value)
            return syntax.replace(text, place, {key: value})
        held, place = held[spelt], (*place, spelt)
    if value is _REMOVED:
        return syntax.remove(text, place)
    if isinstance(held, list) and isinstance(value, list) and value[: len(held)] == held:
        for index in range(len(held), len(value)):  # Appending keeps the comments in the list.
            text = syntax.add(text, (*place, index), value[index])
        return text
    return syntax.replace(text, place, value)
