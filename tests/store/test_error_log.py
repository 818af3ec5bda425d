import errno
import os
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import pytest

from burnguard.errors import BurnError
from burnguard.policy.spelling import number
from burnguard.store import error_log
from burnguard.store.error_log import MAX_ENTRIES
from tests.helpers import logged_errors


def fail(home, error):
    with error_log.contained(home, "a test"):
        raise error


def test_an_entry_has_the_types_and_frames_and_no_content(home):
    with error_log.contained(home, "a test"):
        try:
            number(b"hunter2")
        except TypeError as cause:
            raise OSError(errno.EACCES, "hunter2", "/hunter2") from cause
    [text] = logged_errors(home)
    for expected in ("in a test", "PermissionError (EACCES)", "Caused by TypeError", "burnguard.policy.spelling:"):
        assert expected in text
    assert "hunter2" not in text and "/" not in text
    assert {path.stat().st_mode & 0o777 for path in home.rglob("*")} == {0o700, 0o600}


def test_repeats_push_nothing_out_whatever_calls_led_to_them(home):
    def nested(depth):
        return nested(depth - 1) if depth else number(None)

    fail(home, KeyError())
    for depth in range(3 * MAX_ENTRIES):
        with error_log.contained(home, "a test"):
            nested(depth)
    assert sorted(text.splitlines()[2] for text in logged_errors(home)) == ["AttributeError", "KeyError"]


def test_a_full_log_drops_the_error_that_was_seen_longest_ago(home):
    kinds = [type(f"Error{n}", (Exception,), {}) for n in range(MAX_ENTRIES + 1)]
    for age, kind in enumerate(kinds[:-1]):
        fail(home, kind())
        os.utime(error_log.entries(home)[0][1], (age, age))
    fail(home, kinds[0]())
    fail(home, kinds[-1]())
    kept = {text.splitlines()[2].rpartition(".")[2] for text in logged_errors(home)}
    assert {kind.__name__ for kind in kinds} - kept == {"Error1"}


def test_an_endless_recursion_makes_a_small_entry(home):
    def endless():
        endless()

    with error_log.contained(home, "a test"):
        endless()
    [text] = logged_errors(home)
    assert "more frames" in text and len(text.splitlines()) == 4 + error_log.MAX_FRAMES


def fail_in_many_ways(home):
    for n in range(MAX_ENTRIES + 20):
        fail(home, type(f"Error{n}", (Exception,), {})())


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
@pytest.mark.slow
def test_many_processes_leave_whole_entries_within_the_bound(home):
    with ProcessPoolExecutor(4, get_context("fork")) as pool:
        list(pool.map(fail_in_many_ways, [home] * 4))
    texts = logged_errors(home)
    assert MAX_ENTRIES - 4 <= len(texts) == len(os.listdir(error_log.folder(home))) <= MAX_ENTRIES
    assert all(text.endswith(" in fail\n") for text in texts)


def test_an_expected_error_is_not_logged_errors(home):
    fail(home, BurnError("the policy is invalid"))
    assert not home.exists()


def test_a_log_that_cannot_be_written_raises_nothing(home):
    home.write_text("not a folder")
    assert error_log.record(home, KeyError(), "a test") is None
    assert error_log.entries(home) == []
