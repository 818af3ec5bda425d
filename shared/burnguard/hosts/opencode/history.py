"""Read OpenCode's sessions, which share one SQLite file. Each is a transcript with the path `<file>/<session>`.

The same figures are in three tables, and only `message` is read. A fork copies messages under new ids, but the
copies keep their times, which lie before the new session's start.
"""

import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from glob import escape, iglob
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, Struct, field

from burnguard.events import Terms, Tokens
from burnguard.places import LOCAL_ID
from burnguard.usage.content import call_step
from burnguard.usage.counting import add_sighting
from burnguard.usage.lines import decode, file_stamp
from burnguard.usage.records import Count, Cursor, Extract, Recognition, Response, Stamp, Step, Thread

_SESSIONS = """SELECT s.id, coalesce(s.parent_id, ''), s.directory, s.time_created, count(m.id),
    coalesce(max(m.time_updated), 0) FROM session s LEFT JOIN message m ON m.session_id = s.id GROUP BY s.id"""
_MESSAGES = "SELECT id, CAST(data AS BLOB) FROM message WHERE session_id = ? ORDER BY time_created, id"
_PARTS = "SELECT CAST(data AS BLOB) FROM part WHERE message_id = ? ORDER BY id"


class _Cache(Struct, gc=False):
    read: Count = 0
    write: Count = 0


class _Tokens(Struct, gc=False):
    input: Count = 0
    output: Count = 0
    reasoning: Count = 0
    cache: _Cache = field(default_factory=_Cache)


class _Time(Struct, gc=False):
    created: Count = 0


class Message(Struct, gc=False):
    role: str = ""
    agent: str = ""
    model: str = field(default="", name="modelID")
    provider: str = field(default="", name="providerID")
    cost: object = None
    time: _Time = field(default_factory=_Time)
    tokens: _Tokens | None = None
    summary: Any = None  # True for the response that compacts.


class _State(Struct, gc=False):
    input: dict[str, Any] = {}
    output: Raw = Raw()
    error: Raw = Raw()


class _Part(Struct, gc=False):
    type: str = ""
    text: Raw = Raw()
    synthetic: bool | None = None
    tool: str = ""
    call: str = field(default="", name="callID")
    state: _State | None = None


class _Session(NamedTuple):
    parent: str = ""
    directory: str = ""
    created: int = 0
    messages: int = 0
    updated: int = 0


_MESSAGE, _PART = msgspec.json.Decoder(Message), msgspec.json.Decoder(_Part)


def transcripts(folder: str, env: Mapping[str, str]) -> list[str]:
    named = [os.path.join(folder, env["OPENCODE_DB"])] if env.get("OPENCODE_DB") else []
    paths = []
    for file in dict.fromkeys(map(os.path.abspath, (*named, *iglob(os.path.join(escape(folder), "opencode*.db"))))):
        try:
            paths += [os.path.join(file, id) for id in _sessions(file)]
        except FileNotFoundError:
            continue
        except OSError:
            paths.append(file)  # Reading it gives the error, which the report shows.
    return paths


def stamp(path: str) -> Stamp:
    """A session has no inode, and its size is the number of its messages."""
    if os.path.isfile(path):
        return file_stamp(path)
    session = _session(path)
    return 0, session.messages, session.updated * 10**6


def name(path: str) -> str:
    return "" if os.path.isfile(path) or _session(path).parent else os.path.basename(path)


def recognises(path: str, first_line: bytes) -> Recognition:
    return "yes" if first_line.startswith(b"SQLite format 3\0") else "no"


def thread(path: str) -> Thread:
    own, *above = map(os.path.basename, _lineage(path))
    if not above:
        return Thread(own)
    return Thread(above[-1], own, above[0] if len(above) > 1 else "", len(above))


def root(path: str) -> str:
    """Given the database file itself, this is the root of its newest session."""
    if os.path.isfile(path):
        with suppress(OSError, ValueError):
            sessions = _sessions(path)
            return root(os.path.join(path, max(sessions, key=lambda id: sessions[id].updated)))
        return path
    return _lineage(path)[-1]


def possible_children(root: str) -> tuple[list[str], list[str]]:
    file = os.path.dirname(root)
    with suppress(OSError):
        return [file], [os.path.join(file, id) for id, session in _sessions(file).items() if session.parent]
    return [file], []


def is_child(path: str, root_path: str) -> bool:
    return path != root_path and root(path) == root_path


def find_agent(path: str, agent: str) -> Thread:
    return thread(os.path.join(os.path.dirname(path), agent))


def possible_originals(root: str) -> list[str]:
    return []


def read(path: str, cursor: Cursor, extract: Extract, limit: int) -> None:
    """This reads the whole session each time, because OpenCode changes its rows in place."""
    if os.path.isfile(path):
        _sessions(path)  # The file is listed as a transcript only if it is damaged, and this raises the error.
    stamp_before_reading, session, (file, id) = stamp(path), _session(path), os.path.split(path)
    agent, cursor.last, cursor.compacted = thread(path).agent, None, False
    with _open(file) as db:
        for message_id, data in db.execute(_MESSAGES, (id,)):
            try:
                message = decode(data or b"", _MESSAGE)
            except ValueError:
                extract.gaps += 1
                continue
            if response := response_of(message_id, message, session.created, agent):
                add_sighting(response, cursor, extract)
                cursor.compacted = message.summary is True
            if extract.steps is not None:
                for (part,) in db.execute(_PARTS, (message_id,)):
                    with suppress(ValueError):  # `burn why` shows this part's tokens as unattributed.
                        extract.steps += _steps(decode(part or b"", _PART), message.role, extract.bodies)
    extract.project, extract.size, cursor.stamp = (
        session.directory,
        extract.size + session.messages,
        stamp_before_reading,
    )


def response_of(id: str, message: Message, session_created: int, agent: str) -> Response | None:
    """None for a fork's copy, and for a message that used nothing."""
    if not (used := message.tokens) or message.time.created < session_created:
        return None
    tokens = Tokens(used.input, used.cache.write, used.cache.read, used.output + used.reasoning)
    if not tokens.total:
        return None
    response = Response.of(LOCAL_ID + id, message.time.created, message.model, tokens, agent)
    # OpenCode's own service has free models beside paid ones, and only the cost that it records tells them apart.
    if message.provider and not (message.provider == "opencode" and message.cost == 0):
        response.terms = Terms(message.provider)
    return response


def _steps(part: _Part, role: str, bodies: bool) -> Iterator[Step]:
    if part.type == "text" and role == "user":
        yield Step("prompt", len(part.text), typed=not part.synthetic)
    elif part.type == "tool" and part.state:
        yield call_step(part.call, part.tool, part.state.input, bodies)
        result = part.state.output or part.state.error
        yield Step("result", len(result), part.call, body=result if bodies else None)


def _lineage(path: str) -> list[str]:
    """This transcript, then its parent's, and so on up to the root's."""
    paths = [path]
    while (parent := _session(paths[-1]).parent) and (
        above := os.path.join(os.path.dirname(path), parent)
    ) not in paths:
        paths.append(above)
    return paths


def _session(path: str) -> _Session:
    file, id = os.path.split(path)
    with suppress(OSError):
        return _sessions(file).get(id) or _Session()
    return _Session()


def _sessions(file: str) -> dict[str, _Session]:
    try:
        log = file_stamp(f"{file}-wal")
    except OSError:
        log = (0, 0, 0)
    return _read_sessions(file, file_stamp(file), log if log[1] else None)  # Reading creates an empty log.


@lru_cache(4)
def _read_sessions(file: str, *stamps: object) -> dict[str, _Session]:
    with _open(file) as db:
        return {id: _Session(*rest) for id, *rest in db.execute(_SESSIONS)}


@contextmanager
def _open(file: str) -> Iterator[sqlite3.Connection]:
    if not os.path.isfile(file):
        raise OSError(f"{file} is not a regular file")
    try:
        with closing(sqlite3.connect(f"{Path(file).as_uri()}?mode=ro", uri=True)) as db:
            yield db
    except sqlite3.Error as error:
        raise OSError(f"{file}: {error}") from None
