"""Helpers with which the hosts' readers describe what a model was sent, for `burn why`."""

import re
from collections.abc import Mapping
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

from burnguard.usage.records import Step

ResultKind = Literal["fileReads", "commandOutput", "toolResults"]

_IMAGE_BYTES = 6000  # An image costs about 1,500 tokens, however long its encoding is.
_FILE_READ = r"\s*(?:cat|head|tail|nl|sed -n)\s[^<>;&]*"
_READ_TOOLS = ("read_file", "read", "view")
_EDIT_TOOLS = ("write_file", "replace", "write", "edit", "multiedit", "create")
_SHELL_TOOLS = (
    *("bash", "bashoutput", "read_bash", "write_bash", "powershell", "shell", "shell_command", "local_shell_call"),
    *("run_shell_command", "exec_command", "write_stdin", "terminal"),
)


class _Part(Struct):
    type: str = ""
    text: Raw = Raw()


_PARTS = msgspec.json.Decoder(list[_Part])


def is_list(value: Raw) -> bool:
    return bool(value) and memoryview(value)[0] == ord("[")


def size_of(content: Raw) -> int:
    """The bytes in a string, or in a list of text and image parts."""
    if is_list(content):
        try:
            parts = _PARTS.decode(content)
        except ValueError:
            return len(content)
        if any(part.type.endswith(("image", "document", "file")) for part in parts):
            return sum(len(part.text) or _IMAGE_BYTES for part in parts)
    return len(content)


def call_step(id: str, tool: str, arguments: Mapping[str, Any], bodies: bool = False) -> Step:
    """A tool call, with the files that it reads or edits."""
    path = str(arguments.get("file_path") or arguments.get("filePath") or arguments.get("path") or "")
    command = str(arguments.get("command", ""))
    reads = " ".join(str(arguments[key]) for key in sorted(arguments)) if tool in _READ_TOOLS else file_read(command)
    step = Step("call", 0, id, tool, reads, (path,) if tool in _EDIT_TOOLS else ())
    if bodies:
        step.body, step.command = Raw(msgspec.json.encode(arguments)), command
    return step


def kind_of_result(tool: str) -> ResultKind:
    """What a tool returns, as far as its name says."""
    name = tool.lower()
    if name in _SHELL_TOOLS:
        return "commandOutput"
    return "fileReads" if name in (*_READ_TOOLS, "read_many_files") else "toolResults"


def file_read(command: str) -> str:
    """The command, if all that it does is to print from a file."""
    return command if command and re.fullmatch(_FILE_READ, command) else ""
