"""Where OpenCode keeps its sessions: in one SQLite file, or before 1.2 as JSON files in a folder called `storage`.

Either is a store. Both hold the same messages and parts, as JSON. Version 2 has tables of its own in that file. It
copies the old rows there under the same ids, with less detail, and version 1 can go on writing to the old tables. So
both are read, and of a message that is in both, the old row. Everything here raises OSError.
"""

import heapq
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct, field

from burnguard.usage.lines import changed_at, decode, file_stamp, read_document
from burnguard.usage.listing import entries
from burnguard.usage.records import Count, Stamp

FILES = "storage"
_SESSIONS = """SELECT s.id, coalesce(s.parent_id, ''), s.directory, s.time_created, s.version, count(m.id),
    coalesce(max(m.time_updated), 0) FROM session s LEFT JOIN message m ON m.session_id = s.id GROUP BY s.id"""
_MESSAGES = "SELECT time_created, id, CAST(data AS BLOB), '' FROM message WHERE session_id = ? ORDER BY 1, id"
_PARTS = "SELECT CAST(data AS BLOB) FROM part WHERE message_id = ? ORDER BY id"
_SESSIONS_2 = """SELECT s.id, coalesce(s.parent_id, ''), s.directory, s.time_created, s.version, count(m.id),
    coalesce(max(m.time_updated), 0) FROM session_v2 s LEFT JOIN session_message m ON m.session_id = s.id AND {}
    GROUP BY s.id"""
_MESSAGES_2 = """SELECT time_created, id, CAST(data AS BLOB), type FROM session_message m
    WHERE session_id = ? AND {} ORDER BY seq"""
# The other types are notes, such as the one that an upgrade adds to each session.
_WANTED = "m.type IN ('user', 'synthetic', 'assistant', 'compaction')"
_NOT_A_COPY = "m.id NOT IN (SELECT id FROM message)"
_MESSAGES_IN_PROGRESS = 3  # Only the last few of a session's files are written again.


class Session(NamedTuple):
    parent: str = ""
    directory: str = ""
    created: int = 0
    version: object = None  # Of the OpenCode that began it.
    messages: int = 0  # This and the next are known only in a database.
    updated: int = 0


class StoredMessage(NamedTuple):
    id: str
    data: bytes
    parts: Callable[[], list[bytes]]
    type: str = ""  # Only a message of version 2 has one. Its parts are then in `data`.


class Time(Struct, gc=False):
    created: Count = 0


class _SessionFile(Struct, gc=False):
    parent: str | None = field(default=None, name="parentID")
    directory: str = ""
    version: object = None
    time: Time = field(default_factory=Time)


_SESSION_FILE = msgspec.json.Decoder(_SessionFile)


def sessions(store: str) -> dict[str, Session]:
    if _is_folder(store):
        projects = entries(os.path.join(store, "session"))
        return _sessions_in_files(tuple((project.path, changed_at(project.path)) for project in projects))
    try:
        log = file_stamp(f"{store}-wal")
    except OSError:
        log = (0, 0, 0)
    return _sessions_in_database(store, file_stamp(store), log if log[1] else None)  # Reading creates an empty log.


def session(store: str, id: str) -> Session:
    """One that cannot be read is empty."""
    with suppress(OSError):
        return sessions(store).get(id) or Session()
    return Session()


def stamp(store: str, id: str) -> Stamp:
    """A session has no inode, and its size is the number of its messages."""
    if not _is_folder(store):
        found = session(store, id)
        return 0, found.messages, found.updated * 10**6
    files = _json_files(os.path.join(store, "message", id))
    return 0, len(files), max(map(changed_at, files[-_MESSAGES_IN_PROGRESS:]), default=0)


def messages(store: str, id: str) -> Iterator[StoredMessage]:
    """Oldest first."""
    if _is_folder(store):
        for file in _json_files(os.path.join(store, "message", id)):
            name = os.path.basename(file).removesuffix(".json")
            yield StoredMessage(name, read_document(file), partial(_parts_in_files, os.path.join(store, "part", name)))
        return
    with _open(store) as db:
        rows = [db.execute(query, (id,)) for query in _queries(db, _MESSAGES, _MESSAGES_2)]
        for _, name, data, type in heapq.merge(*rows, key=lambda row: row[0] or 0):
            yield StoredMessage(name, data or b"", partial(_parts_in_database, db, name), type)


def _queries(db: sqlite3.Connection, first: str, second: str) -> list[str]:
    """Of a query for each version's tables, those that this database needs."""
    tables = {name for (name,) in db.execute("SELECT name FROM sqlite_master")}
    if "session_v2" not in tables:
        return [first]
    if "message" not in tables:
        return [second.format(_WANTED)]
    return [first, second.format(f"{_WANTED} AND {_NOT_A_COPY}")]


def _is_folder(store: str) -> bool:
    return os.path.basename(store) == FILES


def _json_files(folder: str) -> list[str]:
    """OpenCode's ids sort by time."""
    return sorted(os.path.join(folder, name) for name in os.listdir(folder) if name.endswith(".json"))


def _parts_in_files(folder: str) -> list[bytes]:
    with suppress(OSError):
        return [read_document(file) for file in _json_files(folder)]
    return []


def _parts_in_database(db: sqlite3.Connection, message: str) -> list[bytes]:
    return [part or b"" for (part,) in db.execute(_PARTS, (message,))]


@lru_cache(2)
def _sessions_in_files(projects: tuple[tuple[str, int], ...]) -> dict[str, Session]:
    found = {}
    for entry in (entry for folder, _ in projects for entry in entries(folder)):
        with suppress(OSError, ValueError):  # Its messages still count.
            saved = decode(read_document(entry.path), _SESSION_FILE)
            id = entry.name.removesuffix(".json")
            found[id] = Session(saved.parent or "", saved.directory, saved.time.created, saved.version)
    return found


@lru_cache(4)
def _sessions_in_database(file: str, *stamps: object) -> dict[str, Session]:
    found: dict[str, Session] = {}
    with _open(file) as db:
        for query in _queries(db, _SESSIONS, _SESSIONS_2):
            for id, *columns in db.execute(query):
                new = Session(*columns)
                if old := found.get(id):
                    new = old._replace(messages=old.messages + new.messages, updated=max(old.updated, new.updated))
                found[id] = new
    return found


@contextmanager
def _open(file: str) -> Iterator[sqlite3.Connection]:
    if not os.path.isfile(file):
        raise OSError(f"{file} is not a regular file")
    try:
        with closing(sqlite3.connect(f"{Path(file).as_uri()}?mode=ro", uri=True)) as db:
            yield db
    except sqlite3.Error as error:
        raise OSError(f"{file}: {error}") from None
