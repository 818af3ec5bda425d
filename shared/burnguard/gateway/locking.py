"""Exclusive use of the state: a mutex among this process's threads, then a file lock among processes."""

import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from burnguard.gateway.view import BAD_INDEX, View
from burnguard.store.index import index_path
from burnguard.store.journal import Journal
from burnguard.store.lock import LONGEST_WAIT, Busy, last_progress, locked, show_progress


class LockedView:
    """This process's writable view, which only the holder of the lock can reach."""

    def __init__(self, home: Path, journal: Journal, clock: Callable[[], int]) -> None:
        self._clock = clock
        self.mutex = threading.RLock()
        self._lock_path = home / "lock"
        self._view = View(journal, index_path(home), writable=True)
        self._view.on_progress = partial(show_progress, self._lock_path)
        weakref.finalize(self, self._view.close)

    @contextmanager
    def hold(self, patience: float) -> Iterator[View]:
        """Take the lock and catch up with the journal. Raises Busy if a holder stalls for `patience` seconds."""
        left = patience if self.mutex.acquire(blocking=False) else self._wait_for_threads(patience)
        try:
            with locked(self._lock_path, left):
                try:
                    self._upgrade_if_needed()
                    self._view.catch_up()
                    yield self._view
                except BAD_INDEX:
                    self._view.discard_index()
                    raise
                except BaseException:
                    self._view.close()  # It may hold changes that were never written.
                    raise
        finally:
            self.mutex.release()

    def reset_in_child(self) -> None:
        """After a fork, drop the parent's mutex and its connection to the index."""
        self.mutex = threading.RLock()
        self._view.close()

    def _upgrade_if_needed(self) -> None:
        if not self._view.is_loaded and self._view.journal.needs_upgrade():
            from burnguard.store.upgrade import upgrade

            self._view.close()
            upgrade(self._view.journal, self._clock())

    def _wait_for_threads(self, patience: float) -> float:
        """Wait for the mutex for as long as its holder shows progress. Return the patience that is left."""
        began = time.monotonic()
        while True:
            start, progress = time.monotonic(), last_progress(self._lock_path)
            taken = self.mutex.acquire(timeout=patience)
            moved = patience > 0 and progress != last_progress(self._lock_path)
            if taken:
                return patience if moved else patience - (time.monotonic() - start)
            if not moved or time.monotonic() + patience - began >= LONGEST_WAIT:
                raise Busy
