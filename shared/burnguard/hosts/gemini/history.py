"""Read Gemini CLI's transcripts: `tmp/<project>/chats/session-*.jsonl`, and sub-agents' in `chats/<session>/`.

A message is written again, under the same id, each time its tool calls change. Lines that remove or rewind
messages are ignored: their tokens were spent.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from glob import escape, iglob
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct
from msgspec.structs import astuple

from burnguard.places import LOCAL_ID
from burnguard.usage.content import call_step, is_list
from burnguard.usage.counting import add_sighting
from burnguard.usage.lines import decode, first_line, new_lines, read_small_file
from burnguard.usage.records import Count, Cursor, Extract, Recognition, Response, Step, Thread, instant
from burnguard.usage.responses import tokens_of

_LONGEST_PATH = 4096
_SUMMARY = b"<state_snapshot>"
# What the Gemini API calls the fields of `_Tokens`, in the same order.
_API_NAMES = [
    f"{it}TokenCount" for it in ("prompt", "candidates", "cachedContent", "thoughts", "toolUsePrompt", "total")
]


class _Header(Struct, rename="camel"):
    session_id: Annotated[str, Meta(pattern=r"^[^\x00]*$")]  # It is used as the name of a folder.
    project_hash: str


class _Tokens(Struct, gc=False):
    input: Count = 0
    output: Count = 0
    cached: Count = 0
    thoughts: Count = 0
    tool: Count = 0
    total: Count = 0


class _Line(Struct, rename="camel", gc=False):
    id: str = ""
    type: str = ""
    timestamp: str = ""
    model: str | None = None
    tokens: _Tokens | None = None
    content: Raw = Raw()
    tool_calls: Raw = Raw()


class _Call(Struct, gc=False):
    id: str = ""
    name: str = ""
    args: dict[str, Any] = {}
    response: Raw = Raw()


class _Part(Struct, rename="camel", gc=False):
    text: Raw = Raw()
    function_response: _Call | None = None


_HEADER, _LINE = msgspec.json.Decoder(_Header), msgspec.json.Decoder(_Line)
_CALLS, _PARTS = msgspec.json.Decoder(list[_Call]), msgspec.json.Decoder(list[_Part])


def transcripts(folder: str, env: Mapping[str, str]) -> list[str]:
    chats = os.path.join(escape(folder), "tmp", "*", "chats")
    return [*iglob(os.path.join(chats, "session-*.jsonl")), *iglob(os.path.join(chats, "*", "*.jsonl"))]


def name(path: str) -> str:
    """The id comes from the first line, because the file's name holds only its start."""
    return "" if _agent_of(path) else _session_in_header(path) or os.path.basename(path).removesuffix(".jsonl")


def recognises(path: str, start: bytes) -> Recognition:
    with suppress(ValueError):
        decode(start, _HEADER)
        return "yes"
    return "no"


def thread(path: str) -> Thread:
    if agent := _agent_of(path):
        return Thread(os.path.basename(os.path.dirname(path)), agent, depth=1)
    return Thread(name(path))


def root(path: str) -> str:
    """The largest of the session's files. Resuming a session makes a second, short-lived one."""
    chats, session = _chats_folder(path), thread(path).session
    same = (each for each in _files_named_for(chats, session) if _session_in_header(each) == session)
    return max(same, key=lambda each: os.path.getsize(each) if os.path.exists(each) else 0, default=path)


def possible_children(root: str) -> tuple[list[str], list[str]]:
    chats, session = _chats_folder(root), thread(root).session
    folder = os.path.join(chats, session)
    files = (*iglob(os.path.join(escape(folder), "*.jsonl")), *_files_named_for(chats, session))
    return [folder], [path for path in files if path != root]


def is_child(path: str, root: str) -> bool | None:
    if not _agent_of(path) and not _session_in_header(path):
        return None
    return thread(path).session == thread(root).session


def find_agent(path: str, agent: str) -> None:
    return None  # Its hooks never name a sub-agent.


def possible_originals(root: str) -> list[str]:
    return []


def read(path: str, cursor: Cursor, extract: Extract, limit: int) -> None:
    agent, steps = _agent_of(path), extract.steps
    with new_lines(path, cursor, extract, limit, lambda start: start.startswith(b'{"$')) as lines:
        for text in lines:
            try:
                line = decode(text, _LINE)
                if line.type == "gemini" and line.tokens:
                    _add_response(line, line.tokens, agent, cursor, extract)
            except ValueError:
                extract.gaps += 1
                continue
            with suppress(ValueError, RecursionError):  # `burn why` shows this line's tokens as unattributed.
                if line.type == "user" and _SUMMARY in text:
                    cursor.compacted |= any(_SUMMARY in bytes(part.text) for part in _parts(line))
                if steps is not None:
                    _add_steps(line, steps)
    if extract.responses and not extract.project:
        with suppress(OSError):
            project = read_small_file(os.path.join(_chats_folder(path), os.pardir, ".project_root"))
            extract.project = project[:_LONGEST_PATH].decode(errors="replace").strip()


def _add_response(line: _Line, used: _Tokens, agent: str, cursor: Cursor, extract: Extract) -> None:
    if not line.id:
        raise ValueError("a response without an id")
    id, tokens, last = LOCAL_ID + line.id, tokens_of(dict(zip(_API_NAMES, astuple(used), strict=True))), cursor.last
    if tokens and not (last and (last.id, last.tokens) == (id, tokens)):
        add_sighting(Response.of(id, instant(line.timestamp), line.model or "", tokens, agent), cursor, extract)


def _add_steps(line: _Line, steps: list[Step | Response]) -> None:
    for call in _CALLS.decode(line.tool_calls) if line.tool_calls else ():
        if not any(isinstance(step, Step) and step.call == call.id for step in steps[-64:]):
            steps.append(call_step(call.id, call.name, call.args))
    for part in _parts(line) if line.type == "user" else ():
        if result := part.function_response:
            steps.append(Step("result", len(result.response), result.id))
        else:
            steps.append(Step("prompt", len(part.text), typed=_SUMMARY not in bytes(part.text)))


def _parts(line: _Line) -> list[_Part]:
    return _PARTS.decode(line.content) if is_list(line.content) else [_Part(line.content)]


def _agent_of(path: str) -> str:
    folder, file = os.path.split(path)
    inside = os.path.basename(os.path.dirname(folder)) == "chats" and not file.startswith("session-")
    return file.removesuffix(".jsonl") if inside else ""


def _chats_folder(path: str) -> str:
    return os.path.dirname(os.path.dirname(path) if _agent_of(path) else path)


def _files_named_for(chats: str, session: str) -> list[str]:
    return sorted(iglob(os.path.join(escape(chats), f"session-*-{escape(session[:8])}.jsonl")))


def _session_in_header(path: str) -> str:
    with suppress(OSError, ValueError):
        return decode(first_line(path), _HEADER).session_id
    return ""
