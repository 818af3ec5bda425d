"""Read many transcripts for the ledger, on several cores when there is much to read."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec import Struct

from burnguard.usage.counting import ClaimOrder, by_maker, claim_order
from burnguard.usage.lines import describe_error
from burnguard.usage.records import Cursor, Extract
from burnguard.usage.transcripts import Transcript

PARALLEL_BYTES = 48 << 20  # Below this, starting workers takes longer than they save.
_OPENING_BYTES = 50_000  # Opening a file takes as long as reading this much.
_BATCH_BYTES = 16 << 20
_MOST_WORKERS = 6


class ScanJob(Struct, array_like=True):
    transcript: Transcript
    cursor: Cursor
    size: int  # How many bytes are new.
    corrects: bool = False  # The ledger has these responses already, but counted by older rules.


class SessionPart(Struct, array_like=True):
    """One session's new responses in one transcript."""

    session: str
    project: str
    claim_order: ClaimOrder
    gaps: bool
    responses: bytes  # As msgpack, which takes a third of the memory.
    corrects: bool = False


class ScanResult(Struct, array_like=True):
    job: ScanJob  # Its cursor has moved to the end.
    parts: list[SessionPart]
    error: str = ""


def scan(jobs: list[ScanJob]) -> Iterator[ScanResult]:
    """One result for each job, in no particular order."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers, unread = min(cores, _MOST_WORKERS, len(jobs)), {job.transcript: job for job in jobs}
    if workers > 1 and sum(job.size for job in jobs) >= PARALLEL_BYTES:
        for result in _in_workers(jobs, workers):
            del unread[result.job.transcript]
            yield result
    yield from map(_read, unread.values())


def _in_workers(jobs: list[ScanJob], workers: int) -> Iterator[ScanResult]:
    """This ends early if a worker dies, or if the system allows no pool."""
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
    from multiprocessing import get_context

    # Forking spares each worker its imports, but is safe only on Linux, and only with one thread.
    context = get_context("fork" if sys.platform == "linux" and threading.active_count() == 1 else "spawn")
    with (
        suppress(BrokenExecutor, OSError, NotImplementedError),
        ProcessPoolExecutor(workers, context, initializer=_end_with_parent) as pool,
    ):
        for results in pool.map(_read_all, _batches(jobs)):
            yield from results


def _batches(jobs: list[ScanJob]) -> Iterator[list[ScanJob]]:
    """The largest files come first, so that the workers finish at about the same time."""
    batch, size = [], 0
    for job in sorted(jobs, key=lambda job: -job.size):
        batch.append(job)
        size += job.size + _OPENING_BYTES
        if size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    yield batch


def _end_with_parent() -> None:
    """Without this, a pool's worker prints a traceback on Ctrl-C, and waits for ever if its parent is killed."""
    import signal
    from multiprocessing import parent_process

    def wait_for_parent() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=wait_for_parent, daemon=True).start()


def _read_all(jobs: list[ScanJob]) -> list[ScanResult]:
    return [_read(job) for job in jobs]


def _read(job: ScanJob) -> ScanResult:
    extract = Extract()
    try:
        job.transcript.read_to_end(job.cursor, extract)
    except FileNotFoundError:
        return ScanResult(job, [])
    except OSError as error:
        return ScanResult(job, [], describe_error(job.transcript.path, error))
    own_session = job.transcript.session_id()
    sessions = by_maker(extract.responses, own_session)
    if extract.gaps:
        sessions.setdefault(own_session, [])
    changed_at = job.cursor.stamp[2] if job.cursor.stamp else 0
    pack = msgspec.msgpack.encode
    parts = [
        SessionPart(id, extract.project, claim_order(own, changed_at), bool(extract.gaps), pack(own), job.corrects)
        for id, own in sessions.items()
    ]
    return ScanResult(job, parts)
