"""Whether a tool's edit of a host's settings leaves alone all that burn, and the host's own safeguards, depend on."""

import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from burnguard import hosts
from burnguard.guards.shield import documents
from burnguard.hosts.schema import Manifest

# Hosts name these alike: hooks and what loads or switches them, the environment, permissions, and the model's server.
_SENSITIVE = (
    r"(?i)hook|plugin|extension|marketplace|feature|experimental|profile|runtime|harness|^\$include|managed|polic|"
    r"env|permission|approv|allow|deny|trust|sandbox|security|admin|^tools$|^projects$|^enable\w*mcp|"
    r"url|provider|proxy|persist|_home$|^disable|wrapper|safe|^bare|only$"
)
_RUNS = r"(?i)^(?:cmd|args|notify|shell)$|(?:command|helper|refresh|export)$"


def is_comparable(name: str) -> bool:
    """`name` is a protected name, such as `.tool/settings.json`. A file of hooks is never compared."""
    return _host_of(name) is not None


def _host_of(name: str) -> Manifest | None:
    folder, _, file = name.rpartition("/")
    for host in hosts.manifests():
        if file in host.editable_settings and (folder in (each.path for each in host.folders) or name in host.files):
            return host
    return None


def is_harmless(name: str, before: str, after: str, commands: list[str]) -> bool:
    """Commands that the host would run from now on, such as a status line's, are added to `commands`, to be judged."""
    try:
        old, new = documents.read(name, before), documents.read(name, after)
        if name.endswith(".json") and not _is_plain_json(after) and (_is_plain_json(before) or not before.strip()):
            return False  # A host may skip a file with a comment or a last comma, and its hooks with it.
        changed = list(_changed(old, new, ()))
    except documents.UNREADABLE:
        return False
    if not (isinstance(old, dict) and isinstance(new, dict) and (old or new)):
        return False
    host = _host_of(name)
    known = host.known_settings if host else {}
    # Such a host skips the whole file over one invalid value, and burn cannot check the value of an unknown key.
    sets_unknown_key = any(keys[0] in new and keys[0] not in known for keys, _, _ in changed if keys)
    if known and sets_unknown_key and any(re.search(_SENSITIVE, str(key)) for key in new):
        return False
    return all(_is_harmless_change(*change, known, new, commands) for change in changed)


def _is_plain_json(text: str) -> bool:
    try:
        msgspec.json.decode(text.encode(errors="replace"))
    except ValueError:
        return False
    return True


def _changed(old: Any, new: Any, keys: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any, Any]]:
    """Each value that differs, with the keys that lead to it. `...` stands for one that is not there."""
    if old == new and repr(old) == repr(new):
        return
    inner: list[Any] = [{} if each is ... else each for each in (old, new)]
    if all(isinstance(each, dict) for each in inner) and any(inner):
        for key in inner[0].keys() | inner[1].keys():
            yield from _changed(inner[0].get(key, ...), inner[1].get(key, ...), (*keys, str(key)))
    else:
        yield keys, old, new


def _is_harmless_change(
    keys: tuple[str, ...], old: Any, new: Any, known: Mapping[str, str], settings: dict[str, Any], commands: list[str]
) -> bool:
    if not keys or any(re.search(_SENSITIVE, key) for key in keys) or "burn" in f"{keys} {old} {new}".lower():
        return False
    if any(isinstance(each, list | dict) and re.search(r"\{['\"]", repr(each)) for each in (old, new)):
        return False  # The keys inside a list could be any.
    if keys[0] in known and keys[0] in settings:
        value = msgspec.json.encode(settings[keys[0]], order="sorted").decode()
        if not re.fullmatch(known[keys[0]], value):
            return False
    if new is not ... and re.search(_RUNS, keys[-1]):
        commands.append(_command_line(settings, keys))
    return True


def _command_line(settings: Any, keys: tuple[str, ...]) -> str:
    """A command is one text, a list of words, or a program with its `args` beside it."""
    for key in keys[:-1]:
        settings = settings[key]
    command = settings.get("command", "") if keys[-1] == "args" else settings[keys[-1]]
    args = settings.get("args") or [] if keys[-1] in ("command", "args") else []
    program = shlex.join(map(str, command)) if isinstance(command, list) else str(command)
    return f"{program} {shlex.join(map(str, args)) if isinstance(args, list) else args}"
