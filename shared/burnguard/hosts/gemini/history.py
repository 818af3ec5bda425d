"""Read Gemini CLI's transcripts: `tmp/<project>/chats/session-*.jsonl`, and sub-agents' in `chats/<session>/`.

A message is written again, under the same id, each time its tool calls change. Lines that remove or rewind
messages are ignored: their tokens were spent.

Older versions keep a session as one document, `session-*.json`, with the same messages in a list. A newer version
copies these to the project's new folder, and into a `.jsonl` when it resumes one. The copies keep their ids.
"""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from glob import escape, iglob
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw, Struct
from msgspec.structs import astuple

from burnguard.hosts._shared.document_history import messages_in
from burnguard.places import LOCAL_ID
from burnguard.usage.content import call_step, is_list
from burnguard.usage.counting import add_sighting
from burnguard.usage.lines import decode, file_stamp, first_line, new_lines, read_document, read_small_file
from burnguard.usage.listing import entries, walk
from burnguard.usage.records import Count, Cursor, Extract, Recognition, Response, Step, Thread, instant
from burnguard.usage.responses import tokens_of
from burnguard.usage.unread import Unread, note_unknown_line

_LONGEST_PATH = 4096
_session_id = re.compile(rb'\{\s*"sessionId":\s*"([\w-]+)"').search
_SUMMARY = b"<state_snapshot>"
# What the Gemini API calls the fields of `_Tokens`, in the same order.
_API_NAMES = [
    f"{it}TokenCount" for it in ("prompt", "candidates", "cachedContent", "thoughts", "toolUsePrompt", "total")
]


class _Header(Struct, rename="camel"):
    session_id: Annotated[str, Meta(pattern=r"^[^\x00]*$")]  # It is used as the name of a folder.
    project_hash: str


class _Document(Struct, rename="camel"):
    session_id: Annotated[str, Meta(pattern=r"^[^\x00]*$")] = ""


class _Projects(Struct):
    projects: dict[str, str]  # The names of their folders in `tmp`, by their paths.


class _Tokens(Struct, gc=False):
    input: Count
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
    result: Raw = Raw()


class _Part(Struct, rename="camel", gc=False):
    text: Raw = Raw()
    function_response: _Call | None = None


_HEADER, _LINE = msgspec.json.Decoder(_Header), msgspec.json.Decoder(_Line)
_CALLS, _PARTS = msgspec.json.Decoder(list[_Call]), msgspec.json.Decoder(list[_Part])
_DOCUMENT, _PROJECTS = msgspec.json.Decoder(_Document), msgspec.json.Decoder(_Projects)


def transcripts(folder: str, env: Mapping[str, str], unread: list[Unread]) -> list[str]:
    projects = entries(os.path.join(folder, "tmp"), unread)
    files = (walk(os.path.join(project.path, "chats"), unread=unread, documents=True)[1] for project in projects)
    paths = (path for paths in files for path in paths)
    return [path for path in paths if os.path.basename(path).startswith("session-") or _agent_of(path)]


def name(path: str) -> str:
    """The id comes from the header, because the file's name holds only its start."""
    return "" if _agent_of(path) else _session_in_header(path) or os.path.splitext(os.path.basename(path))[0]


def recognises(path: str, start: bytes) -> Recognition:
    with suppress(OSError, ValueError):
        decode(read_document(path) if _is_document(path) else start, _HEADER)
        return "yes"
    return "no"


def thread(path: str) -> Thread:
    if agent := _agent_of(path):
        return Thread(os.path.basename(os.path.dirname(path)), agent, depth=1)
    return Thread(name(path))


def root(path: str) -> str:
    """The largest of the session's files. Resuming a session makes a second, short-lived one."""
    chats, session = _chats_folder(path), thread(path).session
    folders = [chats]
    if _is_document(path):  # A newer version may have gone on with it in the project's new folder.
        folders += iglob(os.path.join(escape(os.path.dirname(os.path.dirname(chats))), "*", "chats"))
    files = (each for folder in folders for each in _files_named_for(folder, session))
    same = (each for each in files if _session_in_header(each) == session and os.path.exists(each))
    return max(same, key=lambda each: (not _is_document(each), os.path.getsize(each)), default=path)


def possible_children(root: str) -> tuple[list[str], list[str]]:
    chats, session = _chats_folder(root), thread(root).session
    folder = os.path.join(chats, session)
    files = (*walk(folder, lambda _: False, documents=True)[1], *_files_named_for(chats, session))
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
    if _is_document(path):
        _read_document(path, cursor, extract)
    else:
        with new_lines(path, cursor, extract, limit, lambda start: start.startswith(b'{"$')) as lines:
            _add_messages(lines, path, cursor, extract)
    if extract.responses and not extract.project:
        extract.project = _project_of(os.path.dirname(_chats_folder(path)))


def _read_document(path: str, cursor: Cursor, extract: Extract) -> None:
    """This reads it whole each time, because it is written whole."""
    stamp, text = file_stamp(path), read_document(path)
    messages = messages_in(text, path)
    cursor.start_again()
    _add_messages(map(bytes, messages), path, cursor, extract)
    cursor.stamp, extract.size = stamp, extract.size + len(text)


def _add_messages(texts: Iterable[bytes], path: str, cursor: Cursor, extract: Extract) -> None:
    agent, steps = _agent_of(path), extract.steps
    for text in texts:
        try:
            line = decode(text, _LINE)
            if line.type == "gemini" and line.tokens:
                _add_response(line, line.tokens, agent, cursor, extract)
            elif line.type != "user" and text != b"{}":
                note_unknown_line(text, cursor, is_foreign=not (line.id and line.type) and b'"sessionId"' not in text)
        except ValueError:
            extract.gaps += 1
            continue
        with suppress(ValueError, RecursionError):  # `burn why` shows this line's tokens as unattributed.
            if line.type == "user" and _SUMMARY in text:
                cursor.compacted |= any(_SUMMARY in bytes(part.text) for part in _parts(line))
            if steps is not None:
                _add_steps(line, steps, with_results=_is_document(path))


def _project_of(folder: str) -> str:
    """The path of the project that has this folder in `tmp`. Older versions name the folder by that path's hash."""
    with suppress(OSError):
        return read_small_file(os.path.join(folder, ".project_root"))[:_LONGEST_PATH].decode(errors="replace").strip()
    from hashlib import sha256

    with suppress(OSError, ValueError):
        home = os.path.dirname(os.path.dirname(folder))
        known = decode(read_small_file(os.path.join(home, "projects.json")), _PROJECTS)
        for path, name in known.projects.items():
            if os.path.basename(folder) in (name, sha256(path.encode()).hexdigest()):
                return path
    return ""


def _add_response(line: _Line, used: _Tokens, agent: str, cursor: Cursor, extract: Extract) -> None:
    if not line.id:
        raise ValueError("a response without an id")
    id, tokens, last = LOCAL_ID + line.id, tokens_of(dict(zip(_API_NAMES, astuple(used), strict=True))), cursor.last
    if tokens and not (last and (last.id, last.tokens) == (id, tokens)):
        add_sighting(Response.of(id, instant(line.timestamp), line.model or "", tokens, agent), cursor, extract)


def _add_steps(line: _Line, steps: list[Step | Response], *, with_results: bool) -> None:
    """In a document a tool's result is kept with its call. Otherwise it comes as the user's next message."""
    for call in _CALLS.decode(line.tool_calls) if line.tool_calls else ():
        if not any(isinstance(step, Step) and step.call == call.id for step in steps[-64:]):
            steps.append(call_step(call.id, call.name, call.args))
            if with_results and call.result:
                steps.append(Step("result", len(call.result), call.id))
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
    return os.path.splitext(file)[0] if inside else ""


def _is_document(path: str) -> bool:
    return path.endswith(".json")


def _chats_folder(path: str) -> str:
    return os.path.dirname(os.path.dirname(path) if _agent_of(path) else path)


def _files_named_for(chats: str, session: str) -> list[str]:
    files = iglob(os.path.join(escape(chats), f"session-*-{escape(session[:8])}.json*"))
    return sorted(file for file in files if file.endswith((".json", ".jsonl")))


def _session_in_header(path: str) -> str:
    with suppress(OSError, ValueError):
        if not _is_document(path):
            return decode(first_line(path), _HEADER).session_id
        found = _session_id(read_small_file(path, 200))  # It comes first, unless another program has saved the file.
        return found[1].decode() if found else decode(read_document(path), _DOCUMENT).session_id
    return ""
