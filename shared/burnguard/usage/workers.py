"""Do a piece of work for each of many transcripts, on several cores when there is much to read."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

PARALLEL_BYTES = 48 << 20  # Below this, starting workers takes longer than they save.
_OPENING_BYTES = 50_000  # Opening a file takes as long as reading this much.
_BATCH_BYTES = 16 << 20
_MOST_WORKERS = 6


def in_parallel[Job, Result](
    work: Callable[[Job], Result], jobs: Sequence[Job], size_of: Callable[[Job], int]
) -> Iterator[tuple[Job, Result]]:
    """Each job with its result, in no particular order. It must be possible to pickle all three."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers, done = min(cores, _MOST_WORKERS, len(jobs)), 0
    batches = list(_batches(jobs, size_of))
    if workers > 1 and sum(map(size_of, jobs)) >= PARALLEL_BYTES:
        for results in _in_workers(work, batches, workers):
            yield from zip(batches[done], results, strict=True)
            done += 1
    yield from ((job, work(job)) for batch in batches[done:] for job in batch)


def _in_workers[Job, Result](
    work: Callable[[Job], Result], batches: list[list[Job]], workers: int
) -> Iterator[list[Result]]:
    """This ends early if a worker dies, or if the system allows no pool."""
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
    from multiprocessing import get_context

    # Forking spares each worker its imports, but is safe only on Linux, and only with one thread.
    context = get_context("fork" if sys.platform == "linux" and threading.active_count() == 1 else "spawn")
    with (
        suppress(BrokenExecutor, OSError, NotImplementedError),
        ProcessPoolExecutor(workers, context, initializer=_end_with_parent) as pool,
    ):
        yield from pool.map(partial(_do_all, work), batches)


def _batches[Job](jobs: Sequence[Job], size_of: Callable[[Job], int]) -> Iterator[list[Job]]:
    """The largest jobs come first, so that the workers finish at about the same time."""
    batch, size = [], 0
    for job in sorted(jobs, key=size_of, reverse=True):
        batch.append(job)
        size += size_of(job) + _OPENING_BYTES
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


def _do_all[Job, Result](work: Callable[[Job], Result], batch: list[Job]) -> list[Result]:
    return [work(job) for job in batch]
