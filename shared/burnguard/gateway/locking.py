"""Exclusive use of the state: a mutex among this process's threads, then a file lock among processes."""

import threading
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from burnguard.gateway.view import BAD_INDEX, View
from burnguard.platforms.files import OPEN_FILES_STAY
from burnguard.platforms.locks import is_held
from burnguard.store import hurry, reserve
from burnguard.store.index import index_path
from burnguard.store.journal import Journal
from burnguard.store.lock import Rebuilding, Wait, locked, note_rebuilding, show_progress

_SHOW_EVERY = 0.1  # Seconds between the signs of progress in a rebuild.
_LEAST_CATCHING_UP = 0.1  # Processor seconds, which a hook spends on it even if it has used up its time.


class LockedView:
    """This process's writable view, which only the holder of the lock can reach."""

    def __init__(self, home: Path, journal: Journal, clock: Callable[[], int]) -> None:
        self.mutex = threading.RLock()
        self._home, self._clock, self._lock_path = home, clock, home / "lock"
        self._view = View(journal, index_path(home), writable=True)
        weakref.finalize(self, self._view.close)

    @contextmanager
    def hold(self, patience: float) -> Iterator[View]:
        """Take the lock and catch up with the journal.

        Raises Busy if a holder stalls for `patience` seconds, and Rebuilding if a hook has no time to catch up.
        """
        left = patience if self.mutex.acquire(blocking=False) else self._wait_for_threads(patience)
        try:
            with locked(self._lock_path, left):
                try:
                    self._catch_up()
                    yield self._view
                except BAD_INDEX:
                    self._view.discard_index()
                    raise
                except BaseException:
                    self._view.close()  # It may hold changes that were never written.
                    raise
                finally:
                    if OPEN_FILES_STAY and self._view.index:
                        self._view.index.leave_until_needed()
        finally:
            self.mutex.release()

    def reset_in_child(self) -> None:
        """After a fork, drop the parent's mutex and its connection to the index."""
        self.mutex = threading.RLock()
        self._view.close()

    def _catch_up(self) -> None:
        if self._view.is_current():
            return
        progress = self._view.on_progress = _Progress(self._home)
        was_loaded = self._view.is_loaded
        try:
            if not was_loaded and self._view.journal.needs_upgrade():
                self._upgrade(progress)
            self._view.catch_up()
        except Rebuilding:
            from burnguard.gateway.detached import start_module

            with suppress(OSError):
                if not is_held(self._home / "rebuild.lock"):
                    start_module("burnguard.gateway.rebuild", self._home)
            raise
        finally:
            hurry.spend(time.monotonic() - progress.began)
        if not was_loaded or progress.shown_at != progress.began:
            note_rebuilding(self._home, False)

    def _upgrade(self, progress: "_Progress") -> None:
        from burnguard.store.upgrade import upgrade

        self._view.close()
        reserve.drawing_on(self._home, lambda: upgrade(self._view.journal, self._clock(), progress))

    def _wait_for_threads(self, patience: float) -> float:
        """Wait for the mutex for as long as its holder shows progress. Return the patience that is left."""
        wait = Wait(self._lock_path, patience)
        try:
            while not self.mutex.acquire(timeout=wait.next_pause()):
                pass
        finally:
            wait.end()
        return wait.patience_left


class _Progress:
    """Called often while catching up. It tells those who wait, and ends the work of a hook that is out of time."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self.began = self.shown_at = time.monotonic()
        self._cpu_at_start = time.thread_time()

    def __call__(self) -> None:
        now = time.monotonic()
        if now - self.shown_at >= _SHOW_EVERY:
            self.shown_at = now
            show_progress(self._home / "lock")
            note_rebuilding(self._home, True)
            if now - self.began > hurry.left() and time.thread_time() - self._cpu_at_start > _LEAST_CATCHING_UP:
                raise Rebuilding
