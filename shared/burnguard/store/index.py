"""The folded state at one position of the journal, by key. A cache: deleting it changes no answer.

SQLite's rollback mode holds no lock between statements and leaves one file, so it survives forks and deletion.
"""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from burnguard.store.home import make_dir, open_private
from burnguard.store.journal import Position, Row

Key = tuple[str, str, str]
Unusable = sqlite3.Error

_POSITION: Key = ("", "", "position")
_SCHEMA = """CREATE TABLE IF NOT EXISTS state (kind TEXT, session TEXT, name TEXT, value BLOB,
             PRIMARY KEY (kind, session, name)) WITHOUT ROWID"""
_KEY = "kind = ? AND session = ? AND name = ?"


def index_path(home: Path) -> Path:
    return home / "cache" / "index.sqlite"


def delete_index(path: Path) -> None:
    for name in (f"{path}-journal", path):
        with suppress(FileNotFoundError):
            os.unlink(name)


class Index:
    def __init__(self, path: Path, *, writable: bool) -> None:
        """A writable index is used under the lock. Any other stays as it is now until it is closed."""
        self._path = str(path)
        if writable and not path.exists():
            delete_index(make_dir(path.parent) / path.name)  # A stray rollback journal would spoil the new file.
            os.close(open_private(path, os.O_RDWR | os.O_CREAT))
        self._inode = os.stat(path).st_ino
        # A writer does not wait for readers: it saves later.
        self._db = sqlite3.connect(path, timeout=0.02 if writable else 1, isolation_level=None, check_same_thread=False)
        try:
            self._db.execute("PRAGMA synchronous = NORMAL")
            self._db.execute(_SCHEMA if writable else "BEGIN")
        except Unusable:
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
        rows = self._db.execute(f"SELECT value FROM state WHERE {_KEY}", key).fetchall()
        return rows[0][0] if rows else None

    def scan(self, kind: str) -> Iterator[tuple[Key, bytes]]:
        for session, name, value in self._db.execute("SELECT session, name, value FROM state WHERE kind = ?", (kind,)):
            yield (kind, session, name), value

    def rows(self) -> Iterator[Row]:
        return (Row(*row) for row in self._db.execute("SELECT * FROM state WHERE kind != ''"))

    def save(self, changes: Iterable[tuple[Key, bytes | None]], position: Position | None) -> None:
        """Write all of it or none. A value of None deletes; a position of None marks a load that is not done."""
        rows = [*changes, (_POSITION, position and msgspec.msgpack.encode(position))]
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            self._db.executemany("REPLACE INTO state VALUES (?, ?, ?, ?)", [(*k, v) for k, v in rows if v is not None])
            self._db.executemany(f"DELETE FROM state WHERE {_KEY}", [k for k, v in rows if v is None])

    def clear(self) -> None:
        self._db.execute("DELETE FROM state")
