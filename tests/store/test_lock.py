import time
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from filelock import FileLock, Timeout

from burnguard import events as e
from burnguard.gateway import Gateway
from burnguard.hook.worker.requests import MOST_WAITING
from burnguard.store import hurry, lock
from burnguard.store.lock import Busy, locked
from tests.helpers import write_policy


def test_it_excludes_a_process_that_locks_through_filelock(tmp_path):
    """A proxy of the first release may still be running after an upgrade."""
    with locked(tmp_path / "lock"), pytest.raises(Timeout):
        FileLock(tmp_path / "lock").acquire(timeout=0)
    with FileLock(tmp_path / "lock", timeout=0), pytest.raises(Busy), locked(tmp_path / "lock", patience=0):
        pass


@pytest.mark.parametrize("sign", ["the load", "late pauses"])
def test_a_holder_that_waits_for_the_processor_is_not_taken_for_stuck(tmp_path, monkeypatch, sign):
    """It lets go after ten seconds, on a clock that only the waiter's pauses move."""
    holder, clock = ExitStack(), SimpleNamespace(now=0)
    holder.enter_context(locked(tmp_path / "lock"))

    def sleep(seconds):
        clock.now += seconds + (sign == "late pauses")
        if clock.now > 10:
            holder.close()

    monkeypatch.setattr(lock, "time", SimpleNamespace(monotonic=lambda: clock.now, sleep=sleep))
    monkeypatch.setattr(lock, "_is_overloaded", lambda: sign == "the load")
    with locked(tmp_path / "lock"):
        assert clock.now > 10


def test_the_waits_of_one_hook_share_its_time(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "_is_overloaded", lambda: False)
    with locked(tmp_path / "lock"), hurry.within(0.6):
        with pytest.raises(Busy), locked(tmp_path / "lock", patience=600):
            pass
        assert hurry.left() == 0


@pytest.mark.parametrize(
    ("event", "failure_mode", "seconds"),
    [(e.Tool, "open", 3.5), (e.Prompt, "open", 3.5), (e.Spawn, "open", 20), (e.Tool, "closed", 20)],
)
def test_on_an_overloaded_machine_only_what_would_be_refused_waits_long(
    home, monkeypatch, event, failure_mode, seconds
):
    write_policy(home, mode="enforce", failureMode=failure_mode)
    clock = SimpleNamespace(now=0)

    def sleep(pause):
        clock.now += pause

    monkeypatch.setattr(lock, "time", SimpleNamespace(monotonic=lambda: clock.now, sleep=sleep, time=time.time))
    monkeypatch.setattr(lock, "_is_overloaded", lambda: True)
    with locked(home / "lock"), hurry.within(MOST_WAITING):
        decision = Gateway(home).submit([event(session="s", host="claude")])
    assert (decision.blocked, bool(decision.fault)) == (seconds == 20, True)
    assert clock.now == pytest.approx(seconds, abs=0.3)
