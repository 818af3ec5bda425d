"""A wall clock that jumps switches no limit off, and refuses nothing for good."""

import pytest

from burnguard import events as e
from burnguard.gateway.upkeep import tidy
from burnguard.reports.replay import replay
from tests.driver import USD, Driver

DAY, YEAR = 86400, 365 * 86400


@pytest.fixture(autouse=True)
def replays_alike(home):
    yield
    assert replay(Driver(home).gateway.journal).differences == []


@pytest.mark.parametrize("jump", [-YEAR, -3600, -1, 3600, YEAR])
def test_a_jump_frees_no_spawn_and_no_budget(home, jump):
    run = Driver(home, mode="enforce", budget={"sessionTokens": 100})
    spender = run.other("t")
    spender.use(100)
    assert not any(run.spawn().blocked for _ in range(15))
    for step in (jump, -jump):
        run.wait(step)
        assert run.spawn().blocked and spender.tool().blocked


def test_spend_after_the_clock_is_set_back_is_unattended_and_on_the_allowance(home):
    run = Driver(home)
    run.gateway.record(e.Allowance(id="job", tokens=1000))
    run.send(e.Prompt, job="job")
    run.wait(-3600)
    run.use(1000, nanos=7 * USD)
    assert {figure.limit: figure.value for figure in run.status().limits}["unattended"] == 7
    assert run.tool().blocked


def test_what_was_spent_while_the_clock_was_ahead_does_not_use_up_every_day_until_then(home):
    run = Driver(home, budget={"dayTokens": 100})
    run.wait(YEAR)
    run.use(100)
    assert run.tool().blocked
    run.wait(-YEAR)
    assert not run.tool().blocked
    run.use(100)
    assert run.tool().blocked


def test_reservations_made_while_the_clock_was_ahead_still_expire(home):
    run = Driver(home)
    run.wait(YEAR)
    run.send(e.Call, id="c", estimate=50)
    run.spawn(expires=True)
    run.wait(-YEAR)
    run.tool()
    assert (run.status().spawns, run.status().estimated_tokens) == (1, 50)
    run.wait(1000)
    assert (run.status().spawns, run.status().estimated_tokens) == (0, 0)


@pytest.mark.parametrize("jump", [YEAR, -YEAR])
def test_pruning_goes_on_after_a_jump(home, jump):
    run = Driver(home)
    for step in (0, jump, -jump, *[DAY] * 10):
        run.wait(step)
        run.use(1)
        tidy(run.gateway)
    assert len(run.gateway.journal.numbers()) <= 9
    assert run.status().tokens == 13
