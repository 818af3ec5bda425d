"""Run a function in a copy of this process, and receive what it yields.

A copy needs no imports of its own. Loading `multiprocessing` for this would add a tenth to the first `burn usage`.
"""

import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from selectors import EVENT_READ, DefaultSelector

_SIZE_BYTES = 8
_PIPE_BYTES = 1 << 20


def can_fork() -> bool:
    """Forking is safe only on Linux, and only with one thread."""
    return sys.platform == "linux" and threading.active_count() == 1


@contextmanager
def forked[T](produce: Callable[[], Iterable[T]], copies: int = 1) -> Iterator[Iterator[T]]:
    """What the copies yield, as it arrives. If one fails or cannot start, the rest of its items are simply missing."""
    pipes: dict[int, int] = {}  # By process id.
    parent_is_gone, parent_is_alive = os.pipe()
    try:
        with suppress(OSError):
            for _ in range(copies):
                pid, pipe = _start(produce, parent_is_gone, parent_is_alive)
                pipes[pid] = pipe
        yield _received(pipes.values())
    finally:
        for descriptor in (parent_is_alive, parent_is_gone, *pipes.values()):
            os.close(descriptor)
        for pid in pipes:
            _end(pid)  # A later copy may hold this one's pipes open, so it would never end by itself.


def _end(pid: int) -> None:
    if sys.platform != "win32":
        with suppress(ProcessLookupError, ChildProcessError):  # These come if the program ignores SIGCHLD.
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)


def _start(produce: Callable[[], Iterable[object]], parent_is_gone: int, parent_is_alive: int) -> tuple[int, int]:
    if sys.platform == "win32":
        raise OSError("Windows cannot fork")
    reading, writing = os.pipe()
    _widen(writing)
    try:
        if pid := os.fork():
            return pid, reading
        try:
            os.close(parent_is_alive)
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            threading.Thread(target=_exit_when_closed, args=(parent_is_gone,), daemon=True).start()
            with open(writing, "wb") as pipe:
                for data in map(pickle.dumps, produce()):
                    pipe.write(len(data).to_bytes(_SIZE_BYTES) + data)
                    pipe.flush()
        finally:
            os._exit(0)
    except OSError:
        os.close(reading)
        raise
    finally:
        os.close(writing)


def _widen(pipe: int) -> None:
    """Let a copy work on while this process is busy with what came before."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)


def _exit_when_closed(pipe: int) -> None:
    os.read(pipe, 1)
    os._exit(1)


def _received[T](pipes: Iterable[int]) -> Iterator[T]:
    with DefaultSelector() as selector:
        for pipe in pipes:
            selector.register(pipe, EVENT_READ, bytearray())
        while selector.get_map():
            for (_, pipe, _, arrived), _ in selector.select():
                arrived += (piece := os.read(pipe, 1 << 16))
                if not piece:
                    selector.unregister(pipe)
                while len(arrived) >= (end := _SIZE_BYTES + int.from_bytes(arrived[:_SIZE_BYTES])):
                    yield pickle.loads(arrived[_SIZE_BYTES:end])
                    del arrived[:end]
