"""The prompts, tool calls and results in Claude Code's transcripts. Only `burn why` and replays load this."""

import re
from contextlib import suppress
from functools import partial
from typing import Protocol

import msgspec
from msgspec import Raw, Struct

from burnguard.usage.content import file_read, is_list, size_of
from burnguard.usage.lines import decode
from burnguard.usage.records import Response, Step

_EDITORS = {"Edit", "Write", "MultiEdit", "NotebookEdit"}
_SPAWNERS = ("Agent", "Task")
_start_of_result = re.compile(
    rb'\{"parentUuid":[^{]{0,330}+\{(?<="type":"user","message":\{)"role":"user","content":\[\{'
    rb'(?:"type":"tool_result",)?"tool_use_id":"([\w-]{1,200})"'
).match


class _Line(Protocol):
    """What this module needs of a line that the reader has decoded."""

    type: str | None
    rendered: Raw
    tool_use_result: Raw


class _Origin(Struct):
    kind: str = "human"


class _QueuedPrompt(Struct, rename="camel"):
    type: str = ""
    command_mode: str = "prompt"
    prompt: Raw = Raw()
    is_meta: bool | None = None
    origin: _Origin | None = None


class _PromptSource(Struct, rename="camel"):
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    repeats_compact_summary: bool | None = None
    prompt_source: str | None = None
    entrypoint: str | None = None
    origin: _Origin | None = None
    attachment: _QueuedPrompt | None = None


class _Block(Struct, gc=False):
    type: str = ""
    id: str = ""
    name: str = ""
    tool_use_id: str = ""
    input: Raw = Raw()
    content: Raw = Raw()


class _ToolInput(Struct, gc=False):
    file_path: str = ""
    command: str = ""
    offset: object = None
    limit: object = None
    pages: object = None


class _Results(Struct):
    content: list[_Block] = []


class _LineOfResults(Struct):
    message: _Results


class _ToolUseResult(Struct, rename="camel"):
    agent_id: str | None = None


_BLOCKS = msgspec.json.Decoder(list[_Block])
_LINE_OF_RESULTS = msgspec.json.Decoder(_LineOfResults)
_TOOL_INPUT = msgspec.json.Decoder(_ToolInput)
_TOOL_USE_RESULT = msgspec.json.Decoder(_ToolUseResult)
_PROMPT_SOURCE = msgspec.json.Decoder(_PromptSource)


def add_plain_result(text: bytes, steps: list[Step | Response], plain_calls: set[str]) -> bool:
    """Add a line without decoding it, if it is the result of one of these calls."""
    if (found := _start_of_result(text)) and (call := found[1].decode()) in plain_calls:
        plain_calls.remove(call)
        steps.append(step := Step("result", len(text), call))
        step.decode_body = partial(_result_in, text)
        return True
    return False


def add_steps(
    line: _Line, content: Raw | None, text: bytes, steps: list[Step | Response], bodies: bool, plain_calls: set[str]
) -> None:
    """`content` is that of the line's message, if it has one. Raises ValueError."""
    if line.type == "assistant" and b'"tool_use"' not in text:
        return
    if bodies and line.type == "attachment":  # What a person types during a turn is saved as an attachment.
        queued = decode(text, _PROMPT_SOURCE).attachment
        if queued and (queued.type, queued.command_mode) == ("queued_command", "prompt"):
            steps.append(Step("prompt", typed=_from_person(queued), body=queued.prompt))
    if line.type == "attachment" and line.rendered:
        steps.append(Step("instructions", size_of(line.rendered)))
    if line.type not in ("user", "assistant") or content is None:
        return
    prompt = line.type == "user"
    for block in _BLOCKS.decode(content) if is_list(content) else ():
        if block.type == "tool_use":
            steps.append(step := Step("call", 0, block.id, block.name))
            if bodies:
                step.body = block.input
                if block.name not in _SPAWNERS:
                    plain_calls.add(block.id)
            _note_files(step, block.input, bodies)
        elif block.type == "tool_result":
            steps.append(step := Step("result", size_of(block.content), block.tool_use_id))
            prompt, step.body = False, block.content if bodies else None
            if line.tool_use_result and memoryview(line.tool_use_result)[0] == ord("{"):
                step.child = _TOOL_USE_RESULT.decode(line.tool_use_result).agent_id or ""
    if prompt:
        steps.append(step := Step("prompt", size_of(content)))
        if bodies:
            source = decode(text, _PROMPT_SOURCE)
            generated = source.is_compact_summary or source.repeats_compact_summary or source.prompt_source == "system"
            step.typed, step.body = _from_person(source) and not generated, content
            step.headless = source.entrypoint == "sdk-cli"  # `claude -p`


def _result_in(text: bytes) -> Raw | None:
    with suppress(ValueError, IndexError, RecursionError):
        return decode(text, _LINE_OF_RESULTS).message.content[0].content
    return None


def _from_person(sent: _PromptSource | _QueuedPrompt) -> bool:
    return not sent.is_meta and (sent.origin or _Origin()).kind == "human"


def _note_files(call: Step, arguments: Raw, bodies: bool) -> None:
    """Fill in what a call edits, and either what it runs or, if its body is not wanted, what it reads."""
    if call.tool == "Read" and not bodies:
        given = _TOOL_INPUT.decode(arguments)
        call.reads = given.file_path and f"{given.file_path} {given.offset} {given.limit} {given.pages}"
    elif call.tool == "Bash":
        command = _TOOL_INPUT.decode(arguments).command
        call.reads, call.command = ("", command) if bodies else (file_read(command), "")
    elif call.tool in _EDITORS:
        call.edits = (_TOOL_INPUT.decode(arguments).file_path,)
