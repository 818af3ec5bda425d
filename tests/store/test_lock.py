from contextlib import ExitStack

import pytest
from filelock import FileLock, Timeout

from burnguard.store import hurry
from burnguard.store.lock import Busy, locked, show_progress


def test_it_excludes_a_process_that_locks_through_filelock(tmp_path):
    """A proxy of the first release may still be running after an upgrade."""
    with locked(tmp_path / "lock"), pytest.raises(Timeout):
        FileLock(tmp_path / "lock").acquire(timeout=0)
    with FileLock(tmp_path / "lock", timeout=0), pytest.raises(Busy), locked(tmp_path / "lock", patience=0):
        pass


def test_a_holder_that_gets_no_processor_time_is_not_taken_for_stuck(tmp_path, monkeypatch):
    """The patience is over long before the holder gets a turn, and this thread gets none until then either."""
    holder, polls = ExitStack(), iter(range(50))
    holder.enter_context(locked(tmp_path / "lock"))

    def thread_time():
        if next(polls, None) is not None:
            return 0
        with holder:
            show_progress(tmp_path / "lock")
        return 1

    monkeypatch.setattr("burnguard.store.lock.time.thread_time", thread_time)
    with locked(tmp_path / "lock", patience=0.5):
        assert next(polls, None) is None


def test_the_waits_of_one_hook_share_its_time(tmp_path):
    with locked(tmp_path / "lock"), hurry.within(0.6):
        with pytest.raises(Busy), locked(tmp_path / "lock", patience=600):
            pass
        assert hurry.left() == 0
