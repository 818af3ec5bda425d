"""What the guards judge of a tool whose schema burn does not know: its name and its arguments' names tell."""

import re
import shlex
from typing import Any

from burnguard.guards.action import Action, Delete, Edit, Patch, Read, Replacement, Shell, Write
from burnguard.tool_calls.actions import search

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_COMMANDS = ("command", "commands", "cmd")
_PATHS = ("path", "file_path", "filePath", "filepath", "filename", "file_name", "file")
_CONTENTS = ("content", "contents", "file_text", "text")
_OLD = ("old_string", "old_str", "oldText", "old_text", "oldString")
_NEW = ("new_string", "new_str", "newText", "new_text", "newString")
_GLOBS = ("glob", "file_glob", "include", "include_pattern")
_SHELLS = frozenset({"shell", "bash", "sh", "zsh", "terminal"})
_EDITOR_COMMANDS = ("view", "create", "str_replace", "insert", "undo_edit")  # Anthropic's text editor tool.


def actions(name: str, given: object) -> list[Action]:
    words = {word.lower() for word in _WORD.findall(name)}
    fields: dict[str, Any] = given if isinstance(given, dict) else {"input": given}
    path, texts = _text(fields, _PATHS), [value for value in fields.values() if isinstance(value, str)]
    if path and fields.get("command") in _EDITOR_COMMANDS:
        return _on_file(path, {fields["command"].replace("str_replace", "edit")}, fields)
    if commands := next((fields[key] for key in _COMMANDS if fields.get(key)), None):
        return _shell(commands, argv=not fields.get("commands"))
    if "patch" in words and (patches := [text for text in texts if "*** Begin Patch" in text]):
        return [Patch(patch) for patch in patches]
    if "python" in words and (code := _text(fields, ("code", "query", "input"))):
        return [python(code)]
    if words & _SHELLS and len(texts) == 1 and not path:
        return [Shell(texts[0])]
    source, target = _text(fields, ("source_path", "source")), _text(fields, ("destination_path", "destination"))
    if source and target and words & {"move", "rename", "copy"}:
        return [Shell(shlex.join(["cp" if "copy" in words else "mv", "--", source, target]))]
    if words & {"grep", "search"} and "replace" not in words and (glob := _text(fields, _GLOBS)):
        return search(path, glob, fields.get("output_mode"))
    return _on_file(path, words, fields) if path else []


def python(code: str) -> Shell:
    """The shell guard sees into an interpreter's one-liner."""
    return Shell(f"python3 -c {shlex.quote(code)}")


def _shell(commands: object, *, argv: bool) -> list[Action]:
    lines = [str(line) for line in commands] if isinstance(commands, list) else [str(commands)]
    # One shell runs them in turn, so a `cd` holds for the lines after it.
    return [Shell(shlex.join(lines) if argv and len(lines) > 1 else "\n".join(lines))]


def _on_file(path: str, words: set[str], fields: dict[str, Any]) -> list[Action]:
    edits = fields.get("edits")
    changes = [each for each in (edits if isinstance(edits, list) else [fields]) if isinstance(each, dict)]
    replacements = tuple(
        Replacement(old, _text(change, _NEW) or "", bool(change.get("replace_all")))
        for change in changes
        if (old := _text(change, _OLD))
    )
    if replacements:
        return [Edit(path, replacements)]
    if words & {"delete", "remove", "rm"}:
        return [Delete(path)]
    if words & {"edit", "patch", "insert", "append", "replace"} or fields.get("append"):
        return [Write(path)]  # What the file will hold is not known.
    if words & {"write", "create", "save", "update"}:
        return [Write(path, _text(fields, _CONTENTS))]
    return [Read(path)] if words & {"read", "view", "cat", "open", "load", "get", "grep", "search"} else []


def _text(fields: dict[str, Any], keys: tuple[str, ...]) -> str | None:
    return next((fields[key] for key in keys if isinstance(fields.get(key), str)), None)
