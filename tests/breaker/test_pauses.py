import re

import pytest

from burnguard import cards
from burnguard import events as e
from burnguard.breaker import pauses
from burnguard.breaker.forget import forget
from burnguard.breaker.limits import LIMITS
from burnguard.breaker.pieces import Refusal, Session
from burnguard.reports.replay import replay
from tests.breaker.limits.test_table import CAN_STOP, repeat, tripped
from tests.driver import USD, Driver
from tests.helpers import write_policy

WEEK = 7 * 24 * 3600
# A broken policy file lets running work go on.
STOP_AN_AGENT = [name for name in CAN_STOP if e.PausePoint in LIMITS[name].judged_events and name != "policyFile"]


def ask(run, agent="", step=""):
    return run.send(e.PausePoint, agent=agent, step=step)


def held(run, times=3, agent=""):
    return [ask(run, agent).paused for _ in range(times)]


def paused_agents(run):
    return run.gateway.read(lambda state: pauses.paused_agents(state.get(Session, run.session)))


@pytest.fixture
def run(home):
    """Its root is held by the day's budget."""
    run = Driver(home, budget={"dayUsd": 5})
    run.use(1, nanos=6 * USD)
    assert held(run) == [False, False, True]
    return run


@pytest.mark.parametrize("name", STOP_AN_AGENT)
def test_each_limit_holds_through_any_time_until_its_own_line_is_run(home, name):
    run, _, _ = tripped(home, name)
    assert held(run)[-1]
    run.wait(WEEK)
    pause = ask(run)
    assert pause.paused and [finding.limit for finding in pause.findings] == [name]
    assert run.status().blocked and paused_agents(run) == [""]
    run.lift(re.search(r"--(\w+)", cards.way_out(pause))[1], name)
    assert not ask(run).blocked and paused_agents(run) == []
    assert replay(run.gateway.journal).differences == []


def test_nothing_is_held_or_announced_below_a_stop_or_in_shadow_mode(home):
    run = Driver(home, budget={"sessionUsd": 70})
    run.use(1, nanos=60 * USD)
    assert [ask(run) for _ in range(4)] == [e.Decision()] * 4
    assert run.tool().news


def test_hooks_that_lead_up_to_one_request_count_once(home):
    run = Driver(home, budget={"sessionUsd": 5})
    run.use(1, nanos=6 * USD)
    assert [ask(run, step=step).paused for step in "aaabbac"] == [False] * 6 + [True]


def test_each_agent_may_report_and_none_wakes_at_midnight(run):
    run.wait(WEEK)
    assert held(run, agent="child") == [False, False, True]
    assert held(run.other("another session")) == [False] * 3


def test_a_prompt_that_no_person_typed_wakes_nobody(run):
    run.wait(WEEK)
    assert run.send(e.Prompt, person=False).blocked
    assert ask(run).paused


@pytest.mark.parametrize(
    "policy, wakes",
    [
        ({"budget": {"dayUsd": 7}}, True),
        ({"mode": "shadow"}, True),
        ({"budget": {"dayUsd": 6}}, False),
        ({"budget": {"dayUsd": 5, "sessionUsd": 99}}, False),
    ],
)
def test_only_a_level_above_the_figure_wakes_it(run, policy, wakes):
    run.wait(WEEK)
    write_policy(run.home, **policy)
    assert ask(run).paused != wakes


def test_a_reset_of_the_machines_count_wakes_every_session(run):
    run.other("another session").lift("reset", "dayUsd")
    assert not ask(run).blocked


def test_once_passes_one_request_and_is_not_spent_on_a_report(home):
    run = Driver(home, budget={"sessionUsd": 5})
    run.use(1, nanos=6 * USD)
    run.lift("once", "sessionUsd")
    run.send(e.TurnEnd)
    assert held(run, 4) == [False, False, False, True]


def test_the_end_of_a_suspension_is_a_new_stop(run):
    run.lift("for", "dayUsd", seconds=60)
    assert held(run) == [False] * 3
    run.wait(61)
    assert held(run) == [False, False, True]


@pytest.mark.parametrize(
    "kind, fields", [(e.TurnEnd, {"interrupted": True}), (e.Prompt, {}), (e.SessionStart, {"fresh": False})]
)
def test_a_person_ends_it_but_a_spent_budget_holds_again(run, kind, fields):
    if kind is not e.SessionStart:
        run.send(kind, **fields)
        assert ask(run).paused
    run.wait(WEEK)
    run.send(kind, **fields)
    assert paused_agents(run) == [] and not ask(run).blocked


def test_a_prompt_that_should_have_been_refused_gets_no_request(run):
    other = run.other("another session")
    assert other.send(e.Prompt).blocked
    assert ask(other).paused


def test_a_loop_holds_only_its_own_agent_after_the_third_refusal(home):
    run = Driver(home, mode="enforce")
    assert [repeat(run).blocked for _ in range(11)].count(True) == 2
    assert held(run) == [False] * 3
    assert repeat(run).end_turn
    assert not run.tool(digest="another call", effect="edit").blocked
    assert held(run) == [False, False, True]
    assert held(run, agent="child") == [False] * 3
    assert ask(run).paused
    run.lift("reset", "repeat")
    assert not ask(run).blocked
    assert replay(run.gateway.journal).differences == []


def test_pruning_keeps_the_id_that_was_printed(run):
    id = ask(run).id
    run.wait(2 * WEEK)

    def is_kept(state):
        forget(state, run.clock() - WEEK * 1000, set())
        return state.get(Refusal, "", id) is not None

    assert run.gateway.read(is_kept)
    run.send(e.SessionEnd)
    assert not run.gateway.read(is_kept)
