"""Reading many transcripts, on several cores when there is much to read."""

import os
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any, cast

import msgspec
from msgspec import Struct

from burnguard.usage.lines import ALL
from burnguard.usage.records import Cursor, Extract, Response, claim_order
from burnguard.usage.transcripts import reader

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

Progress = Callable[[int, int], None]  # Bytes read, and bytes to read.

PARALLEL_BYTES = 48 << 20
_OPENING_BYTES = 50_000  # Opening a file takes as long as reading this much.
_BATCH_BYTES = 4 << 20
_MOST_WORKERS = 6


class ScanJob(Struct, array_like=True):
    host: str
    path: str
    cursor: Cursor
    size: int  # The bytes that are new.


class SessionPart(Struct, array_like=True):
    """One file's new responses in one session. They stay packed, at a third of the memory."""

    session: str
    project: str
    claim_order: tuple[int, int]
    gaps: bool
    responses: bytes


class ScanResult(Struct, array_like=True):
    job: ScanJob
    parts: list[SessionPart]
    error: str = ""


def scan(jobs: list[ScanJob], meanwhile: Callable[[], object]) -> Iterator[ScanResult]:
    """Results in no order. If the job is large, `meanwhile` runs beside it, so that it is ready afterwards."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers = min(cores, _MOST_WORKERS, len(jobs))
    if workers < 2 or sum(job.size for job in jobs) < PARALLEL_BYTES:
        yield from map(_read, jobs)
        return
    from multiprocessing import get_context
    from multiprocessing.connection import wait

    # A pool's threads and queues would cost a tenth of the whole scan.
    context: Any = get_context("fork" if sys.platform == "linux" and threading.active_count() == 1 else "spawn")
    shares: list[list[ScanJob]] = [[] for _ in range(workers)]
    loads = [0] * workers
    for job in sorted(jobs, key=lambda job: -job.size):
        lightest = loads.index(min(loads))
        shares[lightest].append(job)
        loads[lightest] += job.size + _OPENING_BYTES
    running, left = {}, {job.path: job for job in jobs}
    try:
        for share in shares:
            source, sink = context.Pipe(duplex=False)
            with sink, suppress(OSError):
                process = context.Process(target=_work, args=(share, source, sink), daemon=True)
                process.start()
                running[source] = process
        (other := threading.Thread(target=meanwhile)).start()
        pipes: list[Any] = list(running)
        while pipes:
            for source in cast("list[Connection]", wait(pipes)):
                try:
                    results = source.recv()
                except (EOFError, OSError):
                    pipes.remove(source)
                    continue
                for result in results:
                    del left[result.job.path]
                    yield result
        other.join()
    finally:
        for source, process in running.items():
            process.kill()
            process.join()
            source.close()
    yield from map(_read, left.values())  # The share of a worker that died, or could not start.


def _work(jobs: list[ScanJob], source: "Connection", sink: "Connection") -> None:
    source.close()  # So that sending fails, and ends this process, once the parent is gone.
    with suppress(KeyboardInterrupt, BrokenPipeError):
        results, size = [], 0
        for job in jobs:
            results.append(_read(job))
            size += job.size + _OPENING_BYTES
            if size >= _BATCH_BYTES or job is jobs[-1]:
                sink.send(results)
                results, size = [], 0


def _read(job: ScanJob) -> ScanResult:
    host, extract = reader(job.host), Extract()
    try:
        host.read(job.path, job.cursor, extract, ALL)
    except FileNotFoundError:
        return ScanResult(job, [])
    except OSError as error:
        return ScanResult(job, [], f"{job.path}: {error.strerror}" if error.strerror else str(error))
    thread = host.thread(job.path)
    own = (thread.session if thread else host.name(job.path)).encode(errors="replace").decode()
    sessions: dict[str, list[Response]] = defaultdict(list)
    for response in extract.responses:
        sessions[response.origin or own].append(response)
    if extract.gaps:
        sessions.setdefault(own, [])
    changed = job.cursor.stamp[2] if job.cursor.stamp else 0
    parts = [
        SessionPart(id, extract.project, claim_order(each, changed), bool(extract.gaps), msgspec.msgpack.encode(each))
        for id, each in sessions.items()
    ]
    return ScanResult(job, parts)
