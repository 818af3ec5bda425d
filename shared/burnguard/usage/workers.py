"""Do a piece of work for each of many transcripts, on several cores when there is much to read."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

PARALLEL_BYTES = 48 << 20  # Below this, starting workers takes longer than they save.
_OPENING_BYTES = 50_000  # Opening a file takes as long as reading this much.
_BATCH_BYTES = 16 << 20
_MOST_BATCHES = 1000  # Their numbers fit in the smallest pipe.
_MOST_WORKERS = 6


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel[Job, Result](
    work: Callable[[Job], Result], jobs: Sequence[Job], size_of: Callable[[Job], int], *, is_sorted: bool = False
) -> Iterator[tuple[Job, Result]]:
    """Each job with its result, in no particular order. It must be possible to pickle all three.

    The largest jobs are begun first, so that the workers finish at about the same time, unless the caller has sorted
    them in a better way.
    """
    jobs = jobs if is_sorted else sorted(jobs, key=size_of, reverse=True)
    workers, size = min(cores(), _MOST_WORKERS, len(jobs)), sum(map(size_of, jobs))
    batch_bytes = max(_BATCH_BYTES, (size + len(jobs) * _OPENING_BYTES) // _MOST_BATCHES)
    left = dict(enumerate(_batches(jobs, size_of, batch_bytes)))
    if workers > 1 and size >= PARALLEL_BYTES:
        from burnguard.usage.forks import can_fork

        # Both ways give up if a worker dies, or if the system allows none. This process then does what is left.
        for number, results in (_in_forks if can_fork() else _in_new_processes)(work, [*left.values()], workers):
            yield from zip(left.pop(number), results, strict=True)
    yield from ((job, work(job)) for batch in left.values() for job in batch)


def _in_forks[Job, Result](
    work: Callable[[Job], Result], batches: list[list[Job]], workers: int
) -> Iterator[tuple[int, list[Result]]]:
    from burnguard.usage.forks import forked

    def take_batches() -> Iterator[tuple[int, list[Result]]]:
        while taken := os.read(queue, 2):
            yield (number := int.from_bytes(taken)), _do_all(work, batches[number])

    queue, filling = os.pipe()
    with open(filling, "wb") as pipe:
        pipe.write(b"".join(number.to_bytes(2) for number in range(len(batches))))
    with open(queue, "rb"), forked(take_batches, workers) as results:
        yield from results


def _in_new_processes[Job, Result](
    work: Callable[[Job], Result], batches: list[list[Job]], workers: int
) -> Iterator[tuple[int, list[Result]]]:
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
    from multiprocessing import get_context

    with (
        suppress(BrokenExecutor, OSError, NotImplementedError),
        ProcessPoolExecutor(workers, get_context("spawn"), initializer=_end_with_parent) as pool,
    ):
        yield from enumerate(pool.map(partial(_do_all, work), batches))


def _batches[Job](jobs: Sequence[Job], size_of: Callable[[Job], int], batch_bytes: int) -> Iterator[list[Job]]:
    batch, size = [], 0
    for job in jobs:
        batch.append(job)
        size += size_of(job) + _OPENING_BYTES
        if size >= batch_bytes:
            yield batch
            batch, size = [], 0
    yield batch


def _end_with_parent() -> None:
    """Without this, a pool's worker prints a traceback on Ctrl-C, and waits for ever if its parent is killed."""
    import signal
    import threading
    from multiprocessing import parent_process

    def wait_for_parent() -> None:
        if parent := parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=wait_for_parent, daemon=True).start()


def _do_all[Job, Result](work: Callable[[Job], Result], batch: list[Job]) -> list[Result]:
    return [work(job) for job in batch]
