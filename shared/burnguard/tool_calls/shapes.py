"""What a tool does whose schema burn does not know, as far as its name and its arguments' names show."""

import re
import shlex
from typing import Any

from burnguard.guards.action import Action, Delete, Edit, Effect, Patch, Read, Replacement, Shell, Write
from burnguard.tool_calls.actions import search, system_shell, typed

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_COMMANDS = ("command", "commands", "cmd")
_PATHS = ("path", "file_path", "filePath", "filepath", "filename", "file_name", "file", "notebook_path")
_CONTENTS = ("content", "contents", "file_text", "text")
_OLD = ("old_string", "old_str", "oldText", "old_text", "oldString")
_NEW = ("new_string", "new_str", "newText", "new_text", "newString")
_GLOBS = ("glob", "file_glob", "include", "include_pattern")
_SHELLS = frozenset({"shell", "bash", "sh", "zsh", "terminal"})
_EDITOR_COMMANDS = ("view", "create", "str_replace", "insert", "undo_edit")  # Anthropic's text editor tool.
_TYPED = ("data", "text", "literal")
# Some clients send a tool's name in lower case, which joins its words.
_JOINED_VERB = re.compile(r"(read|write|edit|delete|view|create)files?$|(?:multi|notebook)(edit)$")
_POSSIBLE_COMMANDS = frozenset({"command", "cmd", "script"})
_POSSIBLE_PATHS = frozenset({*_PATHS, "paths", "source", "destination"})
_MAX_POSSIBLE_PATHS = 100  # For each argument.
_WAITS = frozenset({"wait", "sleep", "watch"})
_POLLS = frozenset({"poll", "status", "progress", "logs", "health"})
_LOOKS = frozenset({"get", "list", "read", "search", "find", "fetch", "grep", "view", "screenshot", "snapshot"})
_CHANGES = frozenset({"set", "update", "create", "write", "edit", "replace", "delete"})


def actions(name: str, given: object) -> list[Action]:
    words = _words(name)
    fields: dict[str, Any] = given if isinstance(given, dict) else {"input": given}
    path, texts = _text(fields, _PATHS), [value for value in fields.values() if isinstance(value, str)]
    if path and fields.get("command") in _EDITOR_COMMANDS:
        return on_file(path, {fields["command"].replace("str_replace", "edit")}, fields)
    if commands := next((fields[key] for key in _COMMANDS if fields.get(key)), None):
        return _shell(commands, argv=not fields.get("commands"))
    if "patch" in words and (patches := [text for text in texts if "*** Begin Patch" in text]):
        return [Patch(patch) for patch in patches]
    if "python" in words and (code := _text(fields, ("code", "query", "input"))):
        return [python(code)]
    if words & _SHELLS and len(texts) == 1 and not path:
        return system_shell(texts[0])
    source, target = _text(fields, ("source_path", "source")), _text(fields, ("destination_path", "destination"))
    if source and target and words & {"move", "rename", "copy"}:
        return [Shell(shlex.join(["cp" if "copy" in words else "mv", "--", source, target]))]
    if words & {"grep", "search"} and "replace" not in words and (glob := _text(fields, _GLOBS)):
        return search(path, glob, fields.get("output_mode"))
    if not path and words & {"read", "cat"} and len(fields) == 1:  # Its whole input is one text.
        path = _text(fields, ("input",))
    return on_file(path, words, fields) if path else []


def in_shell(given: dict[str, Any]) -> list[Action]:
    """What a tool runs that is known to use a shell. A restart or a mouse click runs nothing."""
    if commands := next((given[key] for key in _COMMANDS if given.get(key)), None):
        return _shell(commands, argv=not given.get("commands"))
    if code := _text(given, ("code",)):
        return [python(code)]
    return typed(_text(given, ("script", "input", *_TYPED)))


def possible_actions(given: object) -> list[Action]:
    """The worst that an unknown tool might do with its arguments: run each command, and write to each path."""
    found: list[Action] = []
    for key, value in given.items() if isinstance(given, dict) else ():
        words = [word for word in (value if isinstance(value, list) else [value]) if isinstance(word, str)]
        if key in _POSSIBLE_COMMANDS:
            found.append(Shell(" ".join(words)))
        elif key in _POSSIBLE_PATHS:
            found += map(Write, words[:_MAX_POSSIBLE_PATHS])
    return found


def mcp_effect(name: str) -> Effect:
    """What an MCP tool means to the loop detector. Its name is all that burn knows of it."""
    if not name.startswith("mcp_"):
        return "other"
    words = _words(name.rpartition("__")[2][:200])
    if words & _CHANGES:
        return "act"
    return "wait" if words & _WAITS else "poll" if words & _POLLS else "other" if words & _LOOKS else "act"


def python(code: str) -> Shell:
    """The shell guard sees into an interpreter's one-liner."""
    return Shell(f"python3 -c {shlex.quote(code)}")


def _shell(commands: object, *, argv: bool) -> list[Action]:
    lines = [str(line) for line in commands] if isinstance(commands, list) else [str(commands)]
    # One shell runs them in turn, so a `cd` holds for the lines after it.
    return [Shell(shlex.join(lines))] if argv and len(lines) > 1 else system_shell("\n".join(lines))


def on_file(path: str, words: set[str], fields: dict[str, Any]) -> list[Action]:
    """What a tool does to a file, by the words in its name and by its other arguments."""
    edits = fields.get("edits")
    changes = [each for each in (edits if isinstance(edits, list) else [fields]) if isinstance(each, dict)]
    replacements = tuple(
        Replacement(old, _text(change, _NEW) or "", bool(change.get("replace_all")))
        for change in changes
        if (old := _text(change, _OLD)) is not None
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


def _words(name: str) -> set[str]:
    words = {word.lower() for word in _WORD.findall(name)}
    if joined := _JOINED_VERB.search(name):
        words.add(joined[1] or joined[2])
    return words


def _text(fields: dict[str, Any], keys: tuple[str, ...]) -> str | None:
    return next((fields[key] for key in keys if isinstance(fields.get(key), str)), None)
