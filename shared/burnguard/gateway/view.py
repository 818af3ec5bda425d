"""One process's folded state, kept up with the journal: the index, plus the records since, folded in memory."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import batched
from pathlib import Path

import msgspec

from burnguard.breaker.fold import fold
from burnguard.breaker.pieces import Machine
from burnguard.breaker.state import Key, State
from burnguard.events import Record
from burnguard.store import error_log, hurry, reserve
from burnguard.store.index import INDEX_ERRORS, Index, delete_index, is_held_by_reader, is_temporary
from burnguard.store.journal import Damage, Journal, Position, PrunedWhileReading, Row
from burnguard.store.lock import Rebuilding, show_progress

SAVE_EVERY = 256  # Records. A new process folds at most this many, and saving empties the memory.
_REBUILD_STEP = 5000  # Records or rows between two saves of a rebuild.
_PROGRESS_STEP = 256
_READING_TIME = 0.1  # Processor seconds that a hook may spend on a private copy, which no later hook gains from.
# What a damaged index raises. Any read may be the first to meet the damage.
BAD_INDEX = (*INDEX_ERRORS, msgspec.DecodeError)


class Rows(dict[Key, bytes]):
    """A checkpoint in memory, where there can be no index."""

    load = dict.get

    def scan(self, kind: str, sessions: Collection[str] | None) -> Iterable[tuple[Key, bytes]]:
        return [(key, row) for key, row in self.items() if key[0] == kind and (sessions is None or key[1] in sessions)]


class View:
    """A writable view is used under the lock. A read-only one is a private copy of one moment, and saves nothing."""

    def __init__(self, journal: Journal, index_path: Path | None, *, writable: bool) -> None:
        self.journal, self._path, self._writable = journal, index_path, writable
        self.index: Index | None = None
        self.state = State()
        self.position = Position()
        self.on_progress: Callable[[], None] = lambda: None  # Called often in a rebuild. It may raise to end it.
        self.rebuild_step = _REBUILD_STEP
        self._unsaved = 0
        self._loaded = self._has_refilled = False
        self.met_full_disk = False  # The last records were written into the reserve.

    @property
    def is_loaded(self) -> bool:
        return self._loaded and not (self.index and self.index.replaced())

    def is_current(self) -> bool:
        return self.is_loaded and self.journal.ends_at(self.position)

    def close(self) -> None:
        """Forget what is in memory. The next `catch_up` starts from the disk."""
        if self.index:
            self.index.close()
        self.index, self._loaded = None, False

    def discard_index(self) -> None:
        self.close()
        if self._writable and self._path:
            delete_index(self._path)
        else:
            self._path = None

    def catch_up(self, last: int | None = None) -> None:
        if self.index and self.index.replaced():
            self.close()
        for run in self.tail(last):
            for record in run:
                fold(self.state, record)
        if self._unsaved >= SAVE_EVERY:
            self.save(wait=self._unsaved >= 2 * SAVE_EVERY)

    def tail(self, last: int | None = None) -> Iterator[list[Record]]:
        """The records that the state lacks, in runs. The caller folds each run in before it asks for the next."""
        # Once another process has saved past our position, our changes in memory are older than the index.
        saved = self.index.position() if self.index else None
        reload = not (self._loaded and self.journal.contains(self.position)) or bool(saved and saved > self.position)
        if reload:
            self._load()
        for position, item in self.journal.read_runs(self.position, last, longest=_PROGRESS_STEP, may_have_gaps=reload):
            self.position = position
            if isinstance(item, list):
                yield item
                self._unsaved += len(item)
                if self._unsaved % _PROGRESS_STEP < len(item):
                    self._report_progress()
                if self._unsaved >= self.rebuild_step:
                    self.save(wait=True)
            elif item is not None:
                self._note_damage(item)

    def append(self, records: list[Record], *, sync: bool) -> None:
        """Write records that have already been folded into the state."""
        home = self.journal.home
        if sync:
            show_progress(home / "lock")  # Waiting for the disk is a step of its own.
        self.position, self.met_full_disk = reserve.drawing_on(home, partial(self._write, records, sync))
        if not self._has_refilled or self._unsaved + len(records) >= SAVE_EVERY:
            reserve.refill(home, is_new=self.position.segment == 1 and self.position.end < reserve.SMALL * 4)
            self._has_refilled = True
        self._unsaved += len(records)
        if self._unsaved >= SAVE_EVERY:
            try:
                self.save()
            except Exception as error:  # The records are written, so the caller must not see a failure and try again.
                error_log.record(self.journal.home, error, "saving the index")
                with suppress(OSError):
                    self.discard_index()

    def save_despite_readers(self) -> None:
        """Raise if a reader keeps the index from being saved, so that the caller can replace the index."""
        try:
            self.save(required=True, wait=True)
        except (*INDEX_ERRORS, OSError) as error:
            if is_held_by_reader(error) or not is_temporary(error):
                raise

    def save(self, *, required: bool = False, wait: bool = False) -> None:
        """Unless it is `required`, a save that a reader or a full disk prevents is tried again later."""
        self._unsaved = 0
        if not (self._writable and self.index):
            return
        try:
            self.journal.sync(self.position)  # After a power cut, the index must not be ahead of the journal.
            self.index.save(self.state.changes(), self.position, self._newest_segment(), wait=wait)
        except (*INDEX_ERRORS, OSError) as error:
            if required or not is_temporary(error):
                raise
            return  # The changes stay in memory for the next try.
        self.state = State(self.index)

    def _load(self) -> None:
        self._open_index()
        saved = self.index.position() if self.index else None
        self._unsaved, self._loaded = 0, True
        if saved and self.journal.contains(saved):
            self.state, self.position = State(self.index), saved
            return
        self.position = Position()
        if self.index and self._writable and not self.index.is_empty():
            self.discard_index()
            self._open_index()
        damage: list[Damage] = []
        if self.index and self._writable and self._copy_checkpoint_to(self.index, damage):
            self.state = State(self.index)
        else:
            self.close()  # An index that is held open keeps a writer from filling it.
            self.state = State(Rows(self._checkpoint_rows(damage)))
        self._loaded = True
        for each in damage:
            self._note_damage(each)

    def _copy_checkpoint_to(self, index: Index, damage: list[Damage]) -> bool:
        """False if the disk has no room for it."""
        try:
            for batch in batched(self._checkpoint_rows(damage), _REBUILD_STEP):
                index.save(batch, None, self._newest_segment(), wait=True)
        except INDEX_ERRORS as error:
            if is_held_by_reader(error) or not is_temporary(error):
                raise
            self.discard_index()
            return False
        return True

    def _write(self, records: list[Record], sync: bool) -> Position:
        self.position = self.journal.make_room(self.position, records[0].at)  # A second try must not do this again.
        return self.journal.append(self.position, records, sync=sync)

    def _report_progress(self) -> None:
        try:
            self.on_progress()
        except Rebuilding:
            self.save()  # Whoever goes on with it starts from here.
            raise

    def _open_index(self) -> None:
        if self.index is None and self._path:
            with suppress(OSError):
                self.index = Index(self._path, writable=self._writable)

    def _newest_segment(self) -> int:
        return max(self.journal.numbers(), default=0)

    def _checkpoint_rows(self, damage: list[Damage]) -> Iterator[tuple[Key, bytes]]:
        for number, item in enumerate(self.journal.checkpoint(), 1):
            if not number % _PROGRESS_STEP:
                self.on_progress()
            if isinstance(item, Row):
                yield (item.kind, item.session, item.name), item.value
            elif isinstance(item, Damage):
                damage.append(item)

    def _note_damage(self, damage: Damage) -> None:
        machine = self.state.edit(Machine)
        machine.damage = list(dict.fromkeys([*machine.damage, str(damage)]))[:10]


def read_copy[T](journal: Journal, index: Path, ask: Callable[[State], T]) -> T:
    """Answer a question from a private view. If the index is damaged or keeps being replaced, do without it.

    For a hook that has no time for that, it raises Rebuilding.
    """
    for _ in range(2):
        try:
            return _read(journal, index, ask)
        except PrunedWhileReading:
            pass
        except BAD_INDEX:
            break
    return _read(journal, None, ask)


def _read[T](journal: Journal, index: Path | None, ask: Callable[[State], T]) -> T:
    began, cpu_at_start = time.monotonic(), time.thread_time()

    def stop_if_late() -> None:
        if hurry.is_on() and time.thread_time() - cpu_at_start > _READING_TIME:
            raise Rebuilding

    with closing(View(journal, index, writable=False)) as view:
        view.on_progress = stop_if_late
        try:
            with journal.unpruned():
                view.catch_up()
            return ask(view.state)
        except BAD_INDEX as error:
            if index and view.index and not (is_temporary(error) or view.index.replaced()):
                view.close()
                with suppress(OSError):
                    delete_index(index)  # The next holder of the lock rebuilds it.
            raise
        finally:
            hurry.spend(time.monotonic() - began)
