"""A limit that the administrator has set holds against every way of lifting one. A user's own still gives way."""

import pytest

from burnguard import cards
from burnguard import events as e
from burnguard.breaker.limits import LIMITS
from burnguard.reports.replay import replay
from tests.breaker.limits.test_table import TRIPS
from tests.driver import USD, Driver, firsts, spend

SETTABLE = [name for name in TRIPS if LIMITS[name].section and TRIPS[name][0]]
HUGE_JOB = e.Allowance(id="job", nanos=10**6 * USD, tokens=10**12, spawns=10**6, until=10**14)


def keys_of(name):
    limit, keys = LIMITS[name], TRIPS[name][0]
    return {"budget": keys} if limit.section == "budget" else {"thresholds": {limit.threshold: keys}}


def first_refusal(run, name):
    return next(decision for _ in range(9) if (decision := TRIPS[name][1](run)).blocked)


@pytest.mark.parametrize("name", SETTABLE)
def test_nothing_lifts_it(home, system, name):
    system(**keys_of(name), administrator={"contact": "it@example.com"})
    run = Driver(home, mode="shadow")
    run.gateway.record(HUGE_JOB)
    run.send(e.Joined, job="job")
    run.lift("for", session="")
    refusal = first_refusal(run, name)
    assert [finding.limit for finding in refusal.findings if finding.refuses] == [name]
    assert "ask it@example.com" in cards.card(refusal)
    assert "ask it@example.com" in cards.for_model(refusal)
    assert "run this yourself" not in cards.card(refusal)
    assert (run.status().blocked, run.status().resume) == (True, None)
    for how in ("once", "for", *["reset"] * (not LIMITS[name].reset_by_prompt)):
        run.lift(how, name)
        assert TRIPS[name][1](run).blocked, how
    assert replay(run.gateway.journal).differences == []


@pytest.mark.parametrize("may_lift", [True, ["budget"], ["budget.dayUsd"]])
def test_the_administrator_can_let_users_lift_it(home, system, may_lift):
    system(budget={"dayUsd": 3}, administrator={"mayLift": may_lift})
    run = Driver(home)
    assert "run this yourself: burn resume" in cards.card(first_refusal(run, "dayUsd"))
    run.lift("for", "dayUsd")
    assert not run.tool().blocked


def test_leave_to_lift_one_cap_is_no_leave_to_lift_another(home, system):
    system(budget={"dayUsd": 3, "sessionUsd": 1}, administrator={"mayLift": ["budget.sessionUsd"]})
    run = Driver(home)
    run.lift("for")
    assert [decision.blocked for decision in spend(run, 3, usd=1)] == [False, False, True]


@pytest.mark.parametrize("how", ["for", "reset"])
@pytest.mark.parametrize("key", ["sessionUsd", "dayUsd"])
def test_a_users_lower_cap_can_be_lifted_as_far_as_the_administrators(home, system, key, how):
    system(budget={key: 10})
    run = Driver(home, budget={key: 6})
    own = list(spend(run, 6, usd=1))[-1]
    assert own.blocked
    assert not cards.is_fixed(own)
    run.lift(how, key)
    later = list(spend(run, 4, usd=1))
    assert [decision.blocked for decision in later] == [False, False, False, True]
    assert later[-1].findings[0].threshold == 10 * USD


def test_a_job_still_replaces_the_thresholds_that_the_administrator_has_not_set(home, system):
    system(budget={"dayUsd": 100}, thresholds={"fanout": {"stop": 5}})
    run = Driver(home)
    run.gateway.record(HUGE_JOB)
    assert firsts(spend(run, 20, job="job")) == (16, 20)


def test_sessions_under_a_job_count_toward_the_administrators_storm(home, system):
    system(thresholds={"sessions": {"stop": 3}})
    run = Driver(home)
    run.gateway.record(HUGE_JOB)
    assert [run.other(name).send(e.Prompt, job="job").blocked for name in "abc"] == [False, False, True]


def test_a_request_waits_for_calls_in_flight_even_while_the_user_has_suspended_everything(home, system):
    system(budget={"dayUsd": 1})
    run = Driver(home)
    run.lift("for", session="")
    calls = [e.Call(session="s", id=id, source="proxy", nanos=1, max_output_nanos=USD) for id in "ab"]
    assert [bool(run.gateway.try_submit([call], wait_ms=1000).waiting_in) for call in calls] == [False, True]
