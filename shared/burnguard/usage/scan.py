"""Reading many transcripts, on several cores when there is much to read."""

import os
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec
from msgspec import Struct

from burnguard.usage.lines import ALL
from burnguard.usage.readers import reader
from burnguard.usage.records import Cursor, Found, Response, seniority

Progress = Callable[[int, int], None]  # Bytes read, and bytes to read.

_PARALLEL_BYTES = 48 << 20
_BATCH_BYTES = 4 << 20
_MOST_WORKERS = 6


class Job(Struct, array_like=True):
    host: str
    path: str
    cursor: Cursor
    size: int  # The bytes that are new.


class Piece(Struct, array_like=True):
    """One file's new responses in one session. They stay packed, at a third of the memory."""

    session: str
    project: str
    seniority: tuple[int, int]
    gaps: bool
    responses: bytes


class Result(Struct, array_like=True):
    job: Job
    pieces: list[Piece]
    error: str = ""


@contextmanager
def scanning(jobs: list[Job]) -> Iterator[Iterator[list[Result]]]:
    """Start reading, so that the caller can do something else before it takes the results."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    batches, pool = list(_batches(jobs)), None
    if cores > 1 and len(batches) > 1 and sum(job.size for job in jobs) > _PARALLEL_BYTES:
        import multiprocessing
        import signal

        method = "fork" if sys.platform == "linux" and threading.active_count() == 1 else "spawn"
        try:
            workers, quiet = min(cores, _MOST_WORKERS), (signal.SIGINT, signal.SIG_IGN)
            pool = multiprocessing.get_context(method).Pool(workers, signal.signal, quiet)
        except (OSError, ImportError):  # A sandbox may have no semaphores.
            pool = None
    if pool is None:
        yield map(_read_all, batches)
        return
    with pool:
        yield pool.imap_unordered(_read_all, batches)


def _batches(jobs: list[Job]) -> Iterator[list[Job]]:
    batch, size = [], 0
    for job in sorted(jobs, key=lambda job: -job.size):
        batch.append(job)
        size += job.size
        if size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _read_all(jobs: list[Job]) -> list[Result]:
    return [_read(job) for job in jobs]


def _read(job: Job) -> Result:
    host, found = reader(job.host), Found()
    try:
        host.read(job.path, job.cursor, found, ALL)
    except FileNotFoundError:
        return Result(job, [])
    except OSError as error:
        return Result(job, [], f"{job.path}: {error.strerror}" if error.strerror else str(error))
    thread = host.thread(job.path)
    own = (thread.session if thread else host.name(job.path)).encode(errors="replace").decode()
    sessions: dict[str, list[Response]] = defaultdict(list)
    for response in found.responses:
        sessions[response.origin or own].append(response)
    if found.gaps:
        sessions.setdefault(own, [])
    changed = job.cursor.stamp[2] if job.cursor.stamp else 0
    pieces = [
        Piece(id, found.project, seniority(each, changed), bool(found.gaps), msgspec.msgpack.encode(each))
        for id, each in sessions.items()
    ]
    return Result(job, pieces)
