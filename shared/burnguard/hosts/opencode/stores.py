"""Where OpenCode keeps its sessions: in one SQLite file, or before 1.2 as JSON files in a folder called `storage`.

Either is a store. Both hold the same messages and parts, as JSON. Everything here raises OSError.
"""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct, field

from burnguard.store import last_answer
from burnguard.usage.lines import changed_at, decode, file_stamp, read_document
from burnguard.usage.listing import entries
from burnguard.usage.records import Count, Stamp

FILES = "storage"
_SESSIONS = """SELECT s.id, coalesce(s.parent_id, ''), s.directory, s.time_created, s.version, count(m.id),
    coalesce(max(m.time_updated), 0) FROM session s LEFT JOIN message m ON m.session_id = s.id GROUP BY s.id"""
_MESSAGES = "SELECT id, CAST(data AS BLOB) FROM message WHERE session_id = ? ORDER BY time_created, id"
_PARTS = "SELECT CAST(data AS BLOB) FROM part WHERE message_id = ? ORDER BY id"
_LATER_TABLES = "SELECT count(*) FROM sqlite_master WHERE name = 'session_v2'"
_LATER_MESSAGES = "SELECT 1 FROM session_message WHERE type = 'assistant' AND id NOT IN (SELECT id FROM message)"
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
        for name, data in db.execute(_MESSAGES, (id,)):
            yield StoredMessage(name, data or b"", partial(_parts_in_database, db, name))


def has_later_format(database: str) -> bool:
    """OpenCode 2 keeps its sessions in other tables of the same file, and leaves the old ones as they were."""
    with _open(database) as db:
        if not db.execute(_LATER_TABLES).fetchone()[0]:
            return False
        with suppress(sqlite3.OperationalError):  # The old tables are missing.
            return db.execute(_LATER_MESSAGES).fetchone() is not None
        return True


def _is_folder(store: str) -> bool:
    return os.path.basename(store) == FILES


def _json_files(folder: str) -> list[str]:
    """OpenCode's ids sort by time."""
    last_answer.watch(folder)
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
    with _open(file) as db:
        return {id: Session(*rest) for id, *rest in db.execute(_SESSIONS)}


@contextmanager
def _open(file: str) -> Iterator[sqlite3.Connection]:
    if not os.path.isfile(file):
        raise OSError(f"{file} is not a regular file")
    try:
        with closing(sqlite3.connect(f"{Path(file).as_uri()}?mode=ro", uri=True)) as db:
            yield db
    except sqlite3.Error as error:
        raise OSError(f"{file}: {error}") from None
