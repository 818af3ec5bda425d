"""Read Copilot CLI's transcripts: `session-state/<session>/events.jsonl`, which holds the sub-agents' events too.

`session.usage_record` and `session.compaction_complete` count. The events at the end of a sub-agent and of a run repeat
that usage as totals, so `session.shutdown` counts only for a run that has no records. See `run_totals`.
"""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import Raw, Struct, field

from burnguard.hosts._shared.one_file_history import is_child as is_child
from burnguard.hosts._shared.one_file_history import possible_originals as possible_originals
from burnguard.hosts._shared.one_file_history import root as root
from burnguard.hosts.copilot.run_totals import Total, of_this_run, shares
from burnguard.places import LOCAL_ID
from burnguard.usage.content import call_step
from burnguard.usage.counting import add_sighting
from burnguard.usage.lines import decode, new_lines
from burnguard.usage.listing import entries, walk
from burnguard.usage.records import Count, Cursor, Extract, Recognition, Response, Step, Thread, instant
from burnguard.usage.unread import Unread, note_unknown_line

_NO_USAGE = "Copilot CLI recorded no usage for some responses; older versions do so only when they exit"
_has_no_usage = re.compile(rb'\{"type":"(?:tool|hook|system|user)\.').match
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
    # Older versions use these names for a compaction.
    input: Count | None = None
    output: Count | None = None
    cached_input: Count | None = None

    def as_total(self, requests: int = 1) -> Total:
        input, read = self.input_tokens or self.input or 0, self.cache_read_tokens or self.cached_input or 0
        return Total(requests, input, self.cache_write_tokens or 0, read, self.output_tokens or self.output or 0)


class _Requests(Struct, gc=False):
    count: Count = 0


class _ModelMetrics(Struct, gc=False):
    usage: _Usage
    requests: _Requests = field(default_factory=_Requests)


class _Shutdown(Struct, rename="camel", gc=False):
    model_metrics: dict[str, _ModelMetrics] | None = None
    current_model: str | None = None


class _Context(Struct, gc=False):
    cwd: str = ""
    branch: str | None = None
    repository: str | None = None


class _Result(Struct, gc=False):
    content: Raw = Raw()


class _Data(Struct, rename="camel", gc=False):
    usage: _Usage | None = None
    compaction_tokens_used: _Usage | None = None
    context: _Context | None = None
    success: bool | None = None
    copilot_version: str = ""
    branch: str | None = None
    content: Raw = Raw()
    tool_call_id: str = ""
    tool_name: str = ""
    arguments: Any = None
    result: _Result | None = None
    error: Raw = Raw()
    source: str | None = None
    parent_id: str | None = None
    agent_name: str = ""


class _ReaderNotes(Struct, array_like=True):
    """What this reader keeps in its cursor. The fields are stored by position."""

    has_records: bool = False  # This and the next two are of the run since the last shutdown.
    messages: int = 0
    began_at: int = 0
    totals: dict[str, Total] = {}  # At the last shutdown, by model.
    version: str = ""
    branch: str = ""
    compactions: list[Response] = []  # Those that name no model wait for the shutdown, which does.


_LINE, _DATA, _SHUTDOWN = (msgspec.json.Decoder(_Line), msgspec.json.Decoder(_Data), msgspec.json.Decoder(_Shutdown))


def transcripts(folder: str, env: Mapping[str, str], unread: list[Unread]) -> list[str]:
    paths = []
    for entry in entries(os.path.join(folder, "session-state"), unread):
        if entry.name.endswith(".jsonl"):  # Older versions have no folder for a session.
            paths.append(entry.path)
        else:
            paths += (path for path in walk(entry.path, lambda _: False, unread)[1] if name(path) == entry.name)
    return paths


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


def possible_children(root: str) -> tuple[list[str], list[str]]:
    return [root], []


def find_agent(path: str, agent: str) -> None:
    return None  # Its hooks name the parent.


def read(path: str, cursor: Cursor, extract: Extract, limit: int) -> None:
    children: dict[str, Cursor] = {}
    with new_lines(path, cursor, extract, limit, _has_no_usage if extract.steps is None else None) as lines:
        notes = msgspec.msgpack.decode(cursor.notes, type=_ReaderNotes) if cursor.notes else None
        notes = notes or _ReaderNotes(has_records=cursor.last is not None)  # The first release kept no notes.
        for text in lines:
            try:
                line = decode(text, _LINE)
                own = children.setdefault(line.agent_id, Cursor()) if line.agent_id else cursor
                if line.type in ("session.usage_record", "session.compaction_complete"):
                    _add_response(line, own, notes, _extract_of(path, line, extract))
                    continue
                if line.type == "session.shutdown":
                    _end_run(line, cursor, notes, extract)
                    continue
            except ValueError:
                extract.gaps += 1
                continue
            if line.type == "assistant.message":
                notes.messages += 1
            elif line.type == "session.resume" and notes.messages and not notes.has_records:
                extract.gaps, notes.messages = extract.gaps + 1, 0  # The last run ended without writing its totals.
            elif text != b"{}" and line.type not in _STEP_EVENTS:
                note_unknown_line(text, cursor, is_foreign="." not in line.type and not line.id)
            with suppress(ValueError):  # No other event holds usage, so one that cannot be read is no gap.
                notes.began_at = notes.began_at or instant(line.timestamp)
            with suppress(ValueError):
                _add_other_event(path, line, notes, extract)
        cursor.problem = _NO_USAGE if notes.messages and not notes.has_records else ""
        cursor.notes = msgspec.msgpack.encode(notes)


def _add_response(line: _Line, cursor: Cursor, notes: _ReaderNotes, extract: Extract) -> None:
    data, compacts = decode(bytes(line.data), _DATA), line.type == "session.compaction_complete"
    if not (used := (data.compaction_tokens_used or _Usage()) if compacts else data.usage) or not line.id:
        raise ValueError("a record without usage")
    if (tokens := used.as_total().tokens).total:
        # The event's id is used, because a server may give many responses the same one.
        id, at = LOCAL_ID + line.id, instant(line.timestamp)
        response = Response.of(id, at, used.model or "", tokens, line.agent_id or "")
        response.branch, notes.has_records = notes.branch, notes.has_records or not compacts
        if used.input and not used.model:
            notes.compactions.append(response)
        else:
            add_sighting(response, cursor, extract)
    elif not compacts:
        extract.lacks_usage, extract.model_without_usage = True, used.model or ""
    cursor.compacted |= compacts and data.success is not False


def _end_run(line: _Line, cursor: Cursor, notes: _ReaderNotes, extract: Extract) -> None:
    data, at = decode(bytes(line.data), _SHUTDOWN), instant(line.timestamp)
    totals = {model: it.usage.as_total(it.requests.count) for model, it in (data.model_metrics or {}).items()}
    for response in notes.compactions:
        response.model = data.current_model or next(iter(totals), "")
        add_sighting(response, cursor, extract)
    if not notes.has_records:
        run = of_this_run(totals, notes.totals, notes.messages, notes.version)
        extract.gaps += bool(notes.messages) and not any(total.tokens.total for total in run.values())
        for model, total in run.items():
            for number, tokens in enumerate(shares(total)):
                response = Response.of(f"{LOCAL_ID}{line.id or at}:{model}:{number}", at, model, tokens, "")
                response.branch, response.side, response.pooled_since = notes.branch, True, notes.began_at or at
                add_sighting(response, cursor, extract)
    notes.totals, notes.compactions = totals or notes.totals, []
    notes.has_records, notes.messages, notes.began_at = False, 0, 0


def _add_other_event(path: str, line: _Line, notes: _ReaderNotes, extract: Extract) -> None:
    if not (line.type.startswith("session.") or line.type in _STEP_EVENTS):
        return
    data, steps = decode(bytes(line.data), _DATA), _extract_of(path, line, extract).steps
    match line.type:
        case "session.start" | "session.resume":
            context, notes.version = data.context or _Context(), notes.version or data.copilot_version
            extract.project, extract.repository = extract.project or context.cwd, context.repository or ""
            notes.branch = context.branch or notes.branch
        case "session.context_changed":
            notes.branch = data.branch or ""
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
