"""Read Copilot CLI's transcripts: `session-state/<session>/events.jsonl`, which holds the sub-agents' events too.

Only `session.usage_record` and `session.compaction_complete` count. The events at the end of a sub-agent and of the
session repeat the same usage as totals.
"""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from glob import escape, iglob
from typing import Any

import msgspec
from msgspec import Raw, Struct

from burnguard.events import Tokens
from burnguard.places import LOCAL_ID
from burnguard.usage.content import call_step
from burnguard.usage.counting import add_sighting
from burnguard.usage.lines import decode, new_lines
from burnguard.usage.records import Count, Cursor, Extract, Recognition, Response, Step, Thread, instant

_has_no_usage = re.compile(rb'\{"type":"(?!session\.)').match
_STEP_EVENTS = {"system.message", "user.message", "tool.execution_start", "tool.execution_complete", "subagent.started"}


class _Line(Struct, rename="camel", gc=False):
    type: str = ""
    id: str = ""
    timestamp: str = ""
    agent_id: str | None = None
    data: Raw = Raw(b"{}")


class _Usage(Struct, rename="camel", gc=False):
    model: str | None = None
    input_tokens: Count | None = None  # The cache reads and writes are part of this.
    output_tokens: Count | None = None  # The reasoning tokens are part of this.
    cache_read_tokens: Count | None = None
    cache_write_tokens: Count | None = None


class _Context(Struct, gc=False):
    cwd: str = ""


class _Result(Struct, gc=False):
    content: Raw = Raw()


class _Data(Struct, rename="camel", gc=False):
    usage: _Usage | None = None
    compaction_tokens_used: _Usage | None = None
    context: _Context | None = None
    success: bool | None = None
    model_metrics: dict[str, Raw] | None = None
    content: Raw = Raw()
    tool_call_id: str = ""
    tool_name: str = ""
    arguments: Any = None
    result: _Result | None = None
    error: Raw = Raw()
    source: str | None = None
    parent_id: str | None = None
    agent_name: str = ""


_LINE, _DATA = msgspec.json.Decoder(_Line), msgspec.json.Decoder(_Data)


def transcripts(folder: str, env: Mapping[str, str]) -> list[str]:
    return list(iglob(os.path.join(escape(folder), "session-state", "*", "events.jsonl")))


def name(path: str) -> str:
    folder, file = os.path.split(path)
    return os.path.basename(folder) if file == "events.jsonl" else file.removesuffix(".jsonl")


def recognises(path: str, first_line: bytes) -> Recognition:
    with suppress(ValueError):
        if decode(first_line, _LINE).type == "session.start":
            return "yes"
    return "no"


def thread(path: str) -> Thread:
    return Thread(name(path))


def root(path: str) -> str:
    return path


def possible_children(root: str) -> tuple[list[str], list[str]]:
    return [root], []


def is_child(path: str, root: str) -> bool:
    return False


def find_agent(path: str, agent: str) -> None:
    return None  # Its hooks name the parent.


def possible_originals(root: str) -> list[str]:
    return []


def read(path: str, cursor: Cursor, extract: Extract, limit: int) -> None:
    children: dict[str, Cursor] = {}
    with new_lines(path, cursor, extract, limit, _has_no_usage if extract.steps is None else None) as lines:
        for text in lines:
            try:
                line = decode(text, _LINE)
                own = children.setdefault(line.agent_id, Cursor()) if line.agent_id else cursor
                if line.type in ("session.usage_record", "session.compaction_complete"):
                    _add_response(line, own, _extract_of(path, line, extract))
                    continue
            except ValueError:
                extract.gaps += 1
                continue
            with suppress(ValueError):  # No other event holds usage, so one that cannot be read is no gap.
                _add_other_event(path, line, own, extract)


def _add_response(line: _Line, cursor: Cursor, extract: Extract) -> None:
    data, compacts = decode(bytes(line.data), _DATA), line.type == "session.compaction_complete"
    if not (used := (data.compaction_tokens_used or _Usage()) if compacts else data.usage) or not line.id:
        raise ValueError("a record without usage")
    read, written = used.cache_read_tokens or 0, used.cache_write_tokens or 0
    tokens = Tokens(max(0, (used.input_tokens or 0) - read - written), written, read, used.output_tokens or 0)
    if tokens.total:  # The event's id is used, because a server may give many responses the same one.
        response = Response.of(
            LOCAL_ID + line.id, instant(line.timestamp), used.model or "", tokens, line.agent_id or ""
        )
        add_sighting(response, cursor, extract)
    cursor.compacted |= compacts and data.success is not False


def _add_other_event(path: str, line: _Line, cursor: Cursor, extract: Extract) -> None:
    if not (line.type.startswith("session.") or line.type in _STEP_EVENTS):
        return
    data, steps = decode(bytes(line.data), _DATA), _extract_of(path, line, extract).steps
    match line.type:
        case "session.start" if data.context:
            extract.project = data.context.cwd
        case "session.shutdown" if data.model_metrics and cursor.last is None:
            extract.gaps += 1  # This version of the host did not record each response.
        case _ if steps is None:
            pass
        case "subagent.started" if line.agent_id:
            parent = data.parent_id or ""
            place = Thread(name(path), line.agent_id, parent, None if parent else 1, data.agent_name)
            extract.sub_agents[line.agent_id] = place, extract.sub_agents[line.agent_id][1]
        case "system.message":
            steps.append(Step("instructions", len(data.content)))
        case "user.message":
            steps.append(Step("prompt", len(data.content), typed=data.source in (None, "user")))
        case "tool.execution_start":
            given = data.arguments if isinstance(data.arguments, dict) else {}
            steps.append(call_step(data.tool_call_id, data.tool_name, given, extract.bodies))
        case "tool.execution_complete":
            result = data.result.content if data.result else data.error
            steps.append(Step("result", len(result), data.tool_call_id, body=result if extract.bodies else None))


def _extract_of(path: str, line: _Line, extract: Extract) -> Extract:
    """Where a line's usage and steps go. When steps are wanted, each sub-agent has an extract of its own."""
    if extract.steps is None or not line.agent_id:
        return extract
    if line.agent_id not in extract.sub_agents:
        extract.sub_agents[line.agent_id] = Thread(name(path), line.agent_id, depth=None), Extract(steps=[])
    return extract.sub_agents[line.agent_id][1]
