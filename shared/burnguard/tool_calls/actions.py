"""What the guards judge of a tool whose arguments burn knows. An argument of the wrong type raises ValueError."""

import os
import re
from collections.abc import Callable
from typing import Any

from msgspec import convert

from burnguard.guards.action import Action, Delete, Edit, Patch, PowerShell, Read, Replacement, Shell, Write

_MAX_TARGETS = 1000
_IS_WINDOWS = os.name == "nt"
_BASH_SIGNS = (
    r"<<|/dev/null|\$\{?(?!HOME\b|PWD\b|PID\b|PROFILE\b|LASTEXITCODE\b)[A-Z][A-Z_\d]{2}"
    r"|[;\n] *+(?:then|do|fi|done)\b(?! *\{)"
    r"|(?:^|[;&|\n]) *+(?:export |source |\[\[? |[A-Za-z_]\w*+=)"
)
_POWERSHELL_SIGNS = r"""(?:^|[;&|({\n]) *+(?:[A-Z][a-z]++-[A-Z][a-z]|\$\w++ *+=)|(?i:\$\{?env:)|@["']\r?\n"""


def of_common_tool(name: str, given: dict[str, Any]) -> list[Action]:
    """The tools `Bash`, `Read`, `Write`, `Edit` and their like, whose names and arguments several hosts share."""
    path = given.get("file_path") or given.get("notebook_path") or given.get("path")
    match name:
        case "Bash" | "Monitor" if name == "Bash" or "command" in given:
            return shell(given.get("command"))
        case "PowerShell" if "command" in given:
            return powershell(given["command"])
        case "Read":
            return read(path)
        case "Grep":
            return search(path, given.get("glob"), given.get("output_mode") or "files_with_matches")
        case "Write" | "NotebookEdit":
            return write(path, given.get("content"))
        case "Edit" | "MultiEdit":
            return edit(path, given)
    return []


def shell(command: object) -> list[Action]:
    return [Shell(convert(command, str))]


def powershell(command: object) -> list[Action]:
    return [PowerShell(convert(command, str))]


def system_shell(command: object) -> list[Action]:
    """A command for a host that runs a shell like Bash, except on Windows.

    There it runs PowerShell, or Git Bash if the user has chosen that. Only the line itself can tell which.
    """
    text = convert(command, str)
    is_bash = not _IS_WINDOWS or (re.search(_BASH_SIGNS, text) and not re.search(_POWERSHELL_SIGNS, text))
    return shell(text) if is_bash else powershell(text)


def typed(text: object, read: Callable[[object], list[Action]] = shell) -> list[Action]:
    """Input for a program that is already running, which may well be a shell."""
    return read(convert(text, str).replace("\r", "\n")) if text else []


def read(path: object) -> list[Action]:
    return [Read(convert(path, str))]


def search(paths: object, glob: object = None, output: object = "content") -> list[Action]:
    """A search reads what it is aimed at. Its glob counts only if it shows lines, not names or counts."""
    named = convert([paths] if isinstance(paths, str) and paths else paths or [], list[str])
    if not glob or output not in ("content", None):
        return [*map(Read, named)]
    lists = (expanded for part in convert(glob, str).split() for expanded in _expand_braces(part))
    chosen = [each for globs in lists for each in globs.split(",") if each and not each.startswith("!")]
    if len(chosen) * (len(named) or 1) > _MAX_TARGETS:
        raise ValueError(f"a search may have {_MAX_TARGETS:,} pairs of a folder and a glob")
    return [Read(path) for folder in named or ["."] for path in (folder, *(f"{folder}/{each}" for each in chosen))]


def read_all(globs: object) -> list[Action]:
    return [Read(path) for glob in convert(globs, list[str]) for path in _expand_braces(glob)]


def write(path: object, content: object = None) -> list[Action]:
    return [convert({"path": path, "content": content}, Write)]


def edit(
    path: object, given: dict[str, Any], old: str = "old_string", new: str = "new_string", every: str = "replace_all"
) -> list[Action]:
    """`given` is one change, or holds several as `edits`. The other arguments name a change's fields."""
    changes = [
        {"old": change.get(old) or "", "new": change.get(new) or "", "everywhere": change.get(every) or False}
        for change in convert(given.get("edits") or [given], list[dict[str, Any]])
    ]
    return [Edit(convert(path, str), convert(changes, tuple[Replacement, ...], strict=False))]


def delete(path: object) -> list[Action]:
    return [Delete(convert(path, str))]


def patch(text: object) -> list[Action]:
    return [Patch(convert(text, str))]


def _expand_braces(glob: str) -> list[str]:
    from burnguard.guards.globs import braces

    return braces(glob)
