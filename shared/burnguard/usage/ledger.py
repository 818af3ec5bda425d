"""Every response that burn has seen in a transcript. This is user data: the hosts delete their own after a while.

It is one SQLite file of msgpack values, so an update is all or nothing and concurrent runs take turns.
It holds ids, times, model names, project folders and counts.
"""

import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct

from burnguard.errors import BurnError
from burnguard.events import QUARTER
from burnguard.policy import Policy
from burnguard.store.frames import seal, unseal
from burnguard.store.home import make_dir, open_private
from burnguard.usage import price_table
from burnguard.usage.prices import price_all
from burnguard.usage.records import Cursor, Response, merge
from burnguard.usage.scan import Progress, ScanJob, SessionPart, scan
from burnguard.usage.transcripts import HOSTS, reader, stamp

FILE = "history.sqlite"
FORMAT = 1
_PATIENCE = 600  # Seconds to wait while another run reads a long history.
_SCHEMA = (
    "CREATE TABLE files (path BLOB PRIMARY KEY, cursor BLOB) WITHOUT ROWID",
    "CREATE TABLE sessions (number INTEGER PRIMARY KEY, id TEXT, host TEXT, project TEXT, last INTEGER,"
    " gaps INTEGER, prices BLOB, totals BLOB, UNIQUE (id, host))",
    "CREATE TABLE responses (session INTEGER PRIMARY KEY, list BLOB)",
    "CREATE TABLE owners (key TEXT PRIMARY KEY, session INTEGER) WITHOUT ROWID",
    f"PRAGMA user_version = {FORMAT}",
)


class QuarterTotal(Struct, array_like=True, gc=False):
    """One model's usage in a quarter of an hour."""

    at: int
    model: str
    nanos: int | None = 0
    input: int = 0
    cache_write: int = 0
    cache_read: int = 0
    output: int = 0
    responses: int = 0


class LedgerSession(Struct):
    number: int
    id: str
    host: str
    project: str
    gaps: bool
    totals: list[QuarterTotal]


_pack = msgspec.msgpack.Encoder().encode
_cursor = msgspec.msgpack.Decoder(Cursor).decode
_totals = msgspec.msgpack.Decoder(list[QuarterTotal]).decode
_responses = msgspec.msgpack.Decoder(list[Response]).decode


class Ledger:
    def __init__(self, db: sqlite3.Connection, policy: Policy) -> None:
        self._db, self._policy = db, policy
        self._prices = _pack((price_table.stamp().encode(errors="replace"), policy.prices))
        self.warnings: list[str] = []

    def sessions(self, since: int = 0) -> Iterator[LedgerSession]:
        query = "SELECT number, id, host, project, gaps, last, totals FROM sessions WHERE last >= ?"
        for number, id, host, project, gaps, last, totals in self._db.execute(query, (since,)):
            yield LedgerSession(
                number, id, host, project, bool(gaps), _totals(unseal(totals, f"{id} {host} {project} {last}"))
            )

    def responses(self, session: LedgerSession | int) -> list[Response]:
        """The responses that a session made itself, oldest first."""
        number = session if isinstance(session, int) else session.number
        row = self._db.execute("SELECT list FROM responses WHERE session = ?", (number,)).fetchone()
        return _responses(unseal(row[0], str(number))) if row else []

    def holds(self, key: str) -> bool:
        return self._owner(key) is not None

    def update(self, env: Mapping[str, str], progress: Progress | None) -> None:
        with self._db:
            with price_table.preparing():
                paths = {path: host for host in HOSTS for path in reader(host).transcripts(env)}
                before = self._db.execute("PRAGMA data_version").fetchone()
                jobs, gone = self._stale(paths)
                if not jobs and not self._mispriced():
                    return
                self._db.execute("BEGIN IMMEDIATE")
                if self._db.execute("PRAGMA data_version").fetchone() != before:  # Another run got here first.
                    jobs, gone = self._stale(paths)
                parts = self._read(jobs, progress)
                for host, id in sorted(parts, key=lambda session: max(part.claim_order for part in parts[session])):
                    self._add(host, id, parts.pop((host, id)))
            for number in self._mispriced():
                self._total(number, self.responses(number))
            self._db.executemany("DELETE FROM files WHERE path = ?", [(p,) for p in gone if not os.path.exists(p)])

    def _stale(self, paths: dict[str, str]) -> tuple[list[ScanJob], list[bytes]]:
        cursors, jobs = dict(self._db.execute("SELECT path, cursor FROM files")), []
        for path, host in paths.items():
            packed = cursors.pop(os.fsencode(path), None)
            cursor = _cursor(unseal(packed)) if packed else Cursor()
            try:
                now = stamp(host, path)
            except OSError:
                continue
            if now != cursor.stamp:
                jobs.append(ScanJob(host, path, cursor, now[1] - (cursor.offset if cursor.offset <= now[1] else 0)))
        return jobs, list(cursors)

    def _mispriced(self) -> list[int]:
        return [row[0] for row in self._db.execute("SELECT number FROM sessions WHERE prices != ?", (self._prices,))]

    def _read(self, jobs: list[ScanJob], progress: Progress | None) -> dict[tuple[str, str], list[SessionPart]]:
        parts: dict[tuple[str, str], list[SessionPart]] = defaultdict(list)
        done, size = 0, sum(job.size for job in jobs)
        for result in scan(jobs):
            job = result.job
            if result.error:
                self.warnings.append(f"not counted: {result.error}")
            else:
                self._db.execute("REPLACE INTO files VALUES (?, ?)", (os.fsencode(job.path), seal(_pack(job.cursor))))
            for part in result.parts:
                parts[job.host, part.session].append(part)
            done += job.size
            if progress:
                progress(done, size)
        return parts

    def _add(self, host: str, id: str, parts: list[SessionPart]) -> None:
        project = max(parts, key=lambda part: (bool(part.project), part.claim_order[0])).project
        self._db.execute(
            "INSERT INTO sessions (id, host, project, gaps) VALUES (?, ?, ?, ?) ON CONFLICT (id, host) DO UPDATE"
            " SET gaps = gaps OR excluded.gaps, project = coalesce(nullif(project, ''), excluded.project)",
            (id, host, project, any(part.gaps for part in parts)),
        )
        (number,) = self._db.execute("SELECT number FROM sessions WHERE id = ? AND host = ?", (id, host)).fetchone()
        known = self.responses(number)
        new = list(merge((_responses(part.responses) for part in parts), known).values())[len(known) :]
        keys = msgspec.json.encode([response.key for response in new]).decode()  # Thrice as fast as one at a time.
        claim = "INSERT OR IGNORE INTO owners SELECT value, ? FROM json_each(?)"
        if self._db.execute(claim, (number, keys)).rowcount < len(new):
            new = [response for response in new if self._owner(response.key) == number]
        responses = sorted(known + new, key=lambda response: response.at)
        self._db.execute("REPLACE INTO responses VALUES (?, ?)", (number, seal(_pack(responses), str(number))))
        self._db.execute("UPDATE sessions SET prices = x'' WHERE number = ?", (number,))

    def _owner(self, key: str) -> int | None:
        row = self._db.execute("SELECT session FROM owners WHERE key = ?", (key,)).fetchone()
        return row[0] if row else None

    def _total(self, number: int, responses: list[Response]) -> None:
        slots: dict[tuple[int, str], list[Response]] = defaultdict(list)
        for response in responses:
            slots[response.at // QUARTER, response.model].append(response)
        totals = []
        for (quarter, model), slot in slots.items():
            used, nanos = price_all(slot, self._policy)
            parts = used.input, used.cache_write, used.cache_read, used.output
            totals.append(QuarterTotal(quarter * QUARTER, model, nanos, *parts, len(slot)))
        last = responses[-1].at if responses else 0
        id, host, project = self._db.execute(
            "SELECT id, host, project FROM sessions WHERE number = ?", (number,)
        ).fetchone()
        values = last, self._prices, seal(_pack(totals), f"{id} {host} {project} {last}"), number
        self._db.execute("UPDATE sessions SET last = ?, prices = ?, totals = ? WHERE number = ?", values)


@contextmanager
def open_ledger(
    home: Path, policy: Policy, env: Mapping[str, str] = os.environ, progress: Progress | None = None
) -> Iterator[Ledger]:
    """The ledger, brought up to date with the transcripts."""
    path = home / FILE
    try:
        with ExitStack() as stack:
            try:
                if not os.access(path, os.W_OK):
                    os.close(open_private(make_dir(home) / FILE, os.O_RDWR | os.O_CREAT))
                db = stack.enter_context(_connect(path))
                ledger = _updated(db, path, policy, env, progress)
            except (OSError, sqlite3.OperationalError) as error:  # A full disk, or a folder that is read-only.
                scratch = stack.enter_context(_connect(":memory:"))
                if path.is_file():
                    stack.enter_context(_connect(path)).backup(scratch)
                ledger = _updated(scratch, path, policy, env, progress)
                ledger.warnings.append(f"new usage was not saved in {path}: {getattr(error, 'strerror', error)}")
            yield ledger
    except (sqlite3.DatabaseError, msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BurnError(
            f"cannot read {path}: {error}; restore it, or move it away to start again from the transcripts"
        ) from None


def _connect(path: Path | str) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(path, timeout=_PATIENCE, isolation_level=None))


def _updated(
    db: sqlite3.Connection, path: Path, policy: Policy, env: Mapping[str, str], progress: Progress | None
) -> Ledger:
    if not _format(db):
        with db:
            db.execute("BEGIN IMMEDIATE")
            for statement in () if _format(db) else _SCHEMA:
                db.execute(statement)
    if _format(db) != FORMAT:
        raise BurnError(f"{path} has format {_format(db)}, and this burn reads format {FORMAT}; upgrade burn")
    ledger = Ledger(db, policy)
    ledger.update(env, progress)
    return ledger


def _format(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])
