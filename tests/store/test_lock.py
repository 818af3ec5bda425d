import pytest
from filelock import FileLock, Timeout

from burnguard.store.lock import Busy, locked


def test_it_excludes_a_process_that_locks_through_filelock(tmp_path):
    """A proxy of the first release may still be running after an upgrade."""
    with locked(tmp_path / "lock"), pytest.raises(Timeout):
        FileLock(tmp_path / "lock").acquire(timeout=0)
    with FileLock(tmp_path / "lock", timeout=0), pytest.raises(Busy), locked(tmp_path / "lock", patience=0):
        pass
