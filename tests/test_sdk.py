import asyncio
import pickle

import pytest

from burnguard import BurnStop, Guard
from tests.helpers import write_policy


def counts(guard):
    status = guard.status()
    return status["tokens"], status["estimatedTokens"], status["callsInFlight"]


def test_usage_replaces_the_estimate():
    guard = Guard("s")
    with guard.before_call(120_000) as call:
        assert counts(guard) == (0, 120_000, 1)
        call.complete(87_000, output=1000, usd=0.25)
    assert (counts(guard), guard.status()["usd"]) == ((87_000, 0, 0), 0.25)


@pytest.mark.parametrize(("error", "expected"), [(ConnectionError, (0, 0, 0)), (KeyboardInterrupt, (None, 50, 0))])
def test_an_error_releases_the_estimate_and_an_interruption_keeps_it(error, expected):
    guard = Guard("s")
    with pytest.raises(error), guard.before_call(50):
        raise error
    assert counts(guard) == expected


def test_the_body_of_a_blocked_lease_never_runs(tmp_path):
    write_policy(tmp_path, mode="enforce")
    with pytest.raises(BurnStop, match="depth") as stop, Guard("s", home=tmp_path).before_spawn(2):
        pytest.fail("it ran")
    assert pickle.loads(pickle.dumps(stop.value)).decision == stop.value.decision


def test_a_child_that_crashes_counts_and_one_that_never_started_does_not():
    guard = Guard("s")
    with pytest.raises(ZeroDivisionError), guard.before_spawn(0):
        raise ZeroDivisionError
    guard.before_spawn(0).fail()
    with guard.before_spawn(0) as spawn:
        spawn.fail()
    assert guard.status()["spawns"] == 1


def test_tasks_share_the_limits(home):
    write_policy(home, mode="enforce")
    guard = Guard("s")

    async def child():
        async with await guard.abefore_spawn(0), await guard.abefore_call(10) as call:
            call.complete(7)

    async def many():
        return await asyncio.gather(*(child() for _ in range(30)), return_exceptions=True)

    assert sum(isinstance(result, BurnStop) for result in asyncio.run(many())) == 15
    assert counts(guard) == (105, 0, 0)


def test_a_warning_is_logged_once(caplog):
    for _ in range(12):
        Guard("s").before_spawn(0)
    assert [record.message[:21] for record in caplog.records] == ["burn WARN: spawn rate"]


def test_names_stay_text_in_headers():
    assert Guard("é\r\nx: 1").before_call(1, "c 1").headers == {
        "x-burn-session": "%C3%A9%0D%0Ax:%201",
        "x-burn-call": "c%201",
    }


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: Guard(""),
        lambda: Guard("s").before_spawn(-1),
        lambda: Guard("s").before_call(float("nan")),
        lambda: Guard("s").before_call("5"),
        lambda: Guard("s").before_call(1).complete(5, output=6),
    ],
)
def test_wrong_arguments_are_named(misuse):
    with pytest.raises(ValueError, match=r"session_id|parent_depth|tokens"):
        misuse()
