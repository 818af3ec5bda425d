import pytest

from burnguard import events as e
from tests.driver import Driver


@pytest.fixture
def run(home):
    """A session whose third spawn was refused."""
    run = Driver(home, mode="enforce", thresholds={"fanout": {"stop": 3}}, budget={"sessionTokens": 100})
    assert [run.spawn().blocked for _ in range(3)] == [False, False, True]
    return run


def test_once_is_kept_for_a_request_that_it_lets_pass(run):
    run.lift("once", "fanout")
    assert not run.tool().blocked
    assert run.spawn(depth=3).blocked
    assert [run.spawn().blocked for _ in range(2)] == [False, True]


def test_a_suspension_covers_one_limit_of_one_session_for_its_time(run):
    run.lift("for", "fanout", seconds=30)
    assert [run.spawn().blocked, run.spawn(depth=3).blocked] == [False, True]
    assert [run.other("t").spawn().blocked for _ in range(3)] == [False, False, True]
    run.wait(30)
    assert run.spawn().blocked


def test_reset_restarts_the_count_and_keeps_the_totals(run):
    run.use(100)
    run.lift("reset", "fanout", "sessionTokens")
    assert [run.spawn().blocked for _ in range(3)] == [False, False, True]
    assert (run.status().spawns, run.status().tokens) == (4, 100)


def test_everything_can_be_suspended_and_the_suspension_ended(run):
    run.use(100)
    run.lift("for", session="")
    assert not run.spawn(depth=9).blocked
    run.lift("for", session="", seconds=0)
    assert run.tool().blocked


def test_once_passes_only_the_action_that_was_denied(run):
    def denied(digest):
        return run.tool(rulings=(e.Finding("git.push.force", "STOP", enforced=True, digest=digest),)).blocked

    run.lift("once", "git.push.force", digest="this")
    assert [denied("that"), denied("this"), denied("this")] == [True, False, True]
