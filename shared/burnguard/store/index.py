"""The folded state at one position of the journal, by key. A cache: deleting it changes no answer.

SQLite's rollback mode holds no lock between statements and leaves one file, so it survives forks and deletion.
SQLite does not notice a flipped bit, so each value has a checksum that covers its key too.
"""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from burnguard.store.frames import seal, unseal
from burnguard.store.home import make_dir, open_private
from burnguard.store.journal import Position, Row

Key = tuple[str, str, str]
INDEX_ERRORS = (sqlite3.Error, UnicodeDecodeError)  # SQLite quotes a damaged schema in its message.

_WAIT_MS = 1000
_POSITION: Key = ("", "", "position")
_SCHEMA = """CREATE TABLE IF NOT EXISTS state (kind TEXT, session TEXT, name TEXT, value BLOB,
             PRIMARY KEY (kind, session, name)) WITHOUT ROWID"""
_KEY = "kind = ? AND session = ? AND name = ?"
_BETWEEN = "SELECT * FROM state WHERE (kind, session) >= (?, ?) AND (kind, session) < (?, ?)"
# A row whose key is damaged would look absent. The search for it ends next to it, so both neighbours are checked too.
_AROUND = """SELECT * FROM (SELECT * FROM state WHERE (kind, session, name) >= (?, ?, ?) ORDER BY 1, 2, 3 LIMIT 1)
             UNION ALL SELECT * FROM (SELECT * FROM state WHERE (kind, session, name) < (?, ?, ?)
                                      ORDER BY 1 DESC, 2 DESC, 3 DESC LIMIT 1)"""


def index_path(home: Path) -> Path:
    return home / "cache" / "index.sqlite"


def delete_index(path: Path) -> None:
    for name in (f"{path}-journal", path):
        with suppress(FileNotFoundError):
            os.unlink(name)


class Index:
    def __init__(self, path: Path, *, writable: bool) -> None:
        """A writable index is used under the lock. A read-only one sees no changes until it is closed."""
        self._path = str(path)
        if writable and not path.exists():
            delete_index(make_dir(path.parent) / path.name)  # A stray rollback journal would spoil the new file.
            os.close(open_private(path, os.O_RDWR | os.O_CREAT))
        self._inode = os.stat(path).st_ino
        self._db = sqlite3.connect(
            f"{path.absolute().as_uri()}?mode=rw",  # SQLite would re-create a deleted file, readable by all.
            uri=True,
            timeout=_WAIT_MS / 1000,
            isolation_level=None,
            check_same_thread=False,
        )
        try:
            self._db.execute("PRAGMA synchronous = NORMAL")
            self._db.execute(_SCHEMA if writable else "BEGIN")
        except INDEX_ERRORS:
            self.close()
            raise

    def close(self) -> None:
        self._db.close()

    def replaced(self) -> bool:
        try:
            return os.stat(self._path).st_ino != self._inode
        except FileNotFoundError:
            return True

    def position(self) -> Position | None:
        value = self.load(_POSITION)
        return None if value is None else msgspec.msgpack.decode(value, type=Position)

    def load(self, key: Key) -> bytes | None:
        found = None
        for row in self._db.execute(_AROUND, key * 2).fetchall():
            value = _value(row)
            if row[:3] == key:
                found = value
        return found

    def scan(self, kind: str, sessions: Iterable[str] | None) -> Iterator[tuple[Key, bytes]]:
        spans = (
            [((kind, ""), (f"{kind}\0", ""))] if sessions is None else [((kind, s), (kind, f"{s}\0")) for s in sessions]
        )
        for start, end in spans:
            for edge in (start, end):
                self.load((*edge, ""))
            for row in self._db.execute(_BETWEEN, (*start, *end)):
                yield row[:3], _value(row)

    def rows(self) -> Iterator[Row]:
        return (
            Row(row[0], row[1], row[2], _value(row)) for row in self._db.execute("SELECT * FROM state WHERE kind != ''")
        )

    def save(self, changes: Iterable[tuple[Key, bytes | None]], position: Position | None) -> None:
        """Write all of it or none. A value of None deletes; a position of None marks an unfinished rebuild."""
        rows = [*changes, (_POSITION, position and msgspec.msgpack.encode(position))]
        # A rebuild must succeed. Any other save does not wait for readers: it is tried again later.
        self._db.execute(f"PRAGMA busy_timeout = {20 if position else _WAIT_MS}")
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            sealed = [(*key, seal(value, "\0".join(key))) for key, value in rows if value is not None]
            self._db.executemany("REPLACE INTO state VALUES (?, ?, ?, ?)", sealed)
            self._db.executemany(f"DELETE FROM state WHERE {_KEY}", [k for k, v in rows if v is None])

    def clear(self) -> None:
        if self._db.execute("SELECT 1 FROM state LIMIT 1").fetchall():  # Even deleting nothing waits for readers.
            self._db.execute("DELETE FROM state")


def is_temporary(error: Exception) -> bool:
    """Whether a write failed because of a reader or a full disk, in which case the index itself is sound."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return isinstance(error, OSError) or code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR)


def _value(row: tuple[Any, ...]) -> bytes:
    return unseal(row[-1], "\0".join(map(str, row[:-1])))
