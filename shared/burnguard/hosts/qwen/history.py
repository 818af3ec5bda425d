"""Read Qwen Code's transcripts: `projects/<project>/chats/<session>.jsonl`.

Usage comes from the `api_response` records there, which cover the sub-agents too. The messages and the sub-agents'
own files repeat it. A fork begins with copies, each marked with the session that it came from.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw, Struct, field

from burnguard.hosts._shared.one_file_history import is_child as is_child
from burnguard.hosts._shared.one_file_history import possible_children as possible_children
from burnguard.hosts._shared.one_file_history import possible_originals as possible_originals
from burnguard.hosts._shared.one_file_history import root as root
from burnguard.places import LOCAL_ID
from burnguard.usage.content import call_step
from burnguard.usage.counting import add_sighting
from burnguard.usage.lines import decode, new_lines, read_small_file
from burnguard.usage.listing import entries, walk
from burnguard.usage.records import Count, Cursor, Extract, Recognition, Response, Step, Thread, instant
from burnguard.usage.responses import tokens_of
from burnguard.usage.unread import Unread, note_unknown_line


class _Event(Struct, gc=False):
    name: str = field(default="", name="event.name")
    response_id: str | None = None
    model: str | None = None
    subagent_id: str | None = None
    input_token_count: Count = 0  # It includes what was read from the cache, or written to it.
    cached_content_token_count: Count = 0
    output_token_count: Count = 0
    thoughts_token_count: Count = 0
    total_token_count: Count = 0


class _Details(Struct, rename="camel", gc=False):
    ui_event: _Event | None = None


class _Source(Struct, rename="camel", gc=False):
    session_id: str


class _Line(Struct, rename="camel", gc=False):
    uuid: str = ""
    session_id: str = ""
    timestamp: str = ""
    type: str = ""
    subtype: str | None = None
    cwd: str = ""
    git_branch: str | None = None
    forked_from: _Source | None = None
    system_payload: Raw = Raw()
    message: Raw = Raw()


class _Call(Struct, gc=False):
    id: str = ""
    name: str = ""
    args: dict[str, Any] = {}
    response: Raw = Raw()


class _Part(Struct, rename="camel", gc=False):
    text: Raw = Raw()
    function_call: _Call | None = None
    function_response: _Call | None = None


class _Message(Struct, gc=False):
    parts: list[_Part]


class _SubAgent(Struct, rename="camel"):
    depth: Count | None = None  # 0 for a child of the root.
    parent_agent_id: str | None = None
    agent_type: str = ""
    tool_use_id: str | None = None


_LINE, _DETAILS = msgspec.json.Decoder(_Line), msgspec.json.Decoder(_Details)
_MESSAGE, _SUB_AGENT = msgspec.json.Decoder(_Message), msgspec.json.Decoder(_SubAgent)


def transcripts(folder: str, env: Mapping[str, str], unread: list[Unread]) -> list[str]:
    projects = entries(os.path.join(folder, "projects"), unread)
    paths = (path for project in projects for path in walk(os.path.join(project.path, "chats"), unread=unread)[1])
    return [path for path in paths if "." not in name(path)]  # Other files of a session have a second ending.


def name(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def recognises(path: str, start: bytes) -> Recognition:
    with suppress(ValueError):
        line = decode(start, _LINE)
        if line.uuid and line.session_id and (line.system_payload or _MESSAGE.decode(line.message).parts):
            return "yes"
    return "no"


def thread(path: str) -> Thread:
    return Thread(name(path))


def find_agent(path: str, agent: str) -> Thread | None:
    project = os.path.dirname(os.path.dirname(path))
    with suppress(OSError, ValueError):
        record = read_small_file(os.path.join(project, "subagents", name(path), f"agent-{agent}.meta.json"))
        found = decode(record, _SUB_AGENT)
        parent, depth = found.parent_agent_id or "", None if found.depth is None else found.depth + 1
        return Thread(name(path), agent, parent, depth, found.agent_type, spawn=found.tool_use_id or "")
    return None


def read(path: str, cursor: Cursor, extract: Extract, limit: int) -> None:
    with new_lines(path, cursor, extract, limit) as lines:
        for text in lines:
            try:
                line = decode(text, _LINE)
                extract.project = extract.project or line.cwd
                if line.subtype == "ui_telemetry":
                    _add_response(path, line, cursor, extract)
                elif line.subtype == "chat_compression":
                    cursor.compacted = True
                elif line.type in ("user", "assistant", "tool_result"):
                    _add_steps(line, extract)
                elif text != b"{}":
                    note_unknown_line(text, cursor, is_foreign=not line.uuid)
            except ValueError:
                extract.gaps += 1


def _add_response(path: str, line: _Line, cursor: Cursor, extract: Extract) -> None:
    event = decode(bytes(line.system_payload), _DETAILS).ui_event
    if not event or event.name != "qwen-code.api_response":
        return
    used = {
        "promptTokenCount": event.input_token_count,
        "cachedContentTokenCount": event.cached_content_token_count,
        "candidatesTokenCount": event.output_token_count,
        "thoughtsTokenCount": event.thoughts_token_count,
        "totalTokenCount": event.total_token_count,
    }
    model, agent = event.model or "", event.subagent_id or ""
    if not (tokens := tokens_of(used)):
        extract.lacks_usage, extract.model_without_usage = True, model
        return
    response = Response.of(event.response_id or LOCAL_ID + line.uuid, instant(line.timestamp), model, tokens, agent)
    response.place, response.branch = line.uuid, line.git_branch or ""
    response.origin = line.forked_from.session_id if line.forked_from else ""
    if not agent:
        add_sighting(response, cursor, extract)
    elif extract.steps is None:
        extract.responses.append(response)
    else:
        if agent not in extract.sub_agents:
            place = find_agent(path, agent) or Thread(name(path), agent, depth=None)
            extract.sub_agents[agent] = place, Extract(steps=[])
        add_sighting(response, Cursor(), extract.sub_agents[agent][1])


def _add_steps(line: _Line, extract: Extract) -> None:
    if extract.steps is None:
        return
    with suppress(ValueError, RecursionError):  # `burn why` shows this line's tokens as unattributed.
        for part in _MESSAGE.decode(line.message).parts:
            if call := part.function_call:
                extract.steps.append(call_step(call.id, call.name, call.args))
            elif result := part.function_response:
                extract.steps.append(Step("result", len(result.response), result.id))
            elif line.type == "user":
                extract.steps.append(Step("prompt", len(part.text), typed=not line.subtype))
