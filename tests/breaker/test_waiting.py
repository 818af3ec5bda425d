"""Who waits for the calls in flight, in which order, and what that leaves in the journal."""

import random

import pytest

from burnguard import events as e
from burnguard.breaker.limits import LIMITS, brake
from burnguard.breaker.limits.schema import IN_DOLLARS, IN_TOKENS
from burnguard.breaker.pieces import Session
from burnguard.store.journal import Position
from tests.driver import USD, Driver
from tests.leasing import in_a_team, sync

CENT = USD // 100
ONE_AT_A_TIME = {"mode": "enforce", "thresholds": {"localCompute": {"warnConcurrent": None, "stopConcurrent": 2}}}


def ask(run, id, wait_ms=60_000, job="", **fields):
    """A call whose input is 1 token and 1 cent, and whose output may be 15 more of each."""
    amounts = {"estimate": 1, "nanos": CENT, "max_output": 15, "max_output_nanos": 15 * CENT, "upstream": "u"}
    joined = e.Joined(session=run.session, host="claude-proxy", job=job, folder=str(run.home))
    call = e.Call(session=run.session, host="claude-proxy", id=id, source="proxy", **amounts | fields)
    decision = run.gateway.try_submit([joined, call], wait_ms=wait_ms)
    assert not decision.fault
    return "waits" if decision.waiting_in else "refused" if decision.blocked else "runs"


def finish(run, id, used=16):
    run.gateway.record(
        e.Usage(
            session=run.session, host="claude-proxy", id=id, source="proxy", tokens=e.Tokens(used), nanos=used * CENT
        )
    )


def records(run):
    return [item for _, item in run.gateway.journal.read(Position()) if isinstance(item, e.Record)]


CAPS = [
    *(
        {f"{period}{unit}": level}
        for period in ("session", "day", "week", "month")
        for unit, level in (("Usd", 1), ("Tokens", 100))
    ),
    {"hosts": {"claude": {"dayUsd": 1}}},
    {"projects": {"/": {"weekTokens": 100}}},
]


@pytest.mark.parametrize("budget", CAPS, ids=str)
def test_forty_calls_at_once_pass_a_cap_by_one_response_at_most(home, budget):
    run = Driver(home, budget=budget)
    assert [ask(run, str(n)) for n in range(40)] == ["runs"] * 7 + ["waits"] * 33
    assert not run.tool().blocked  # Reservations refuse nothing.
    for n in range(7):
        finish(run, str(n))
    assert {ask(run, str(n)) for n in range(7, 40)} == {"refused"}


def test_forty_calls_at_once_pass_a_teams_cap_by_one_response_at_most(home):
    run = in_a_team(home)
    sync(run, 1, spent=99)
    assert [ask(run, str(n)) for n in range(40)] == ["runs"] * 7 + ["waits"] * 33
    for n in range(7):
        finish(run, str(n))
    assert {ask(run, str(n)) for n in range(7, 40)} == {"refused"}


@pytest.mark.parametrize("allowance", [{"nanos": USD}, {"tokens": 100}], ids=str)
def test_the_sessions_of_a_job_wait_for_each_other_and_for_no_one_else(home, allowance):
    run = Driver(home)
    run.gateway.record(e.Allowance(id="job", **allowance))
    assert [ask(run.other("outside"), f"o{n}") for n in range(8)] == ["runs"] * 8
    assert [ask(run, "a", job="job", max_output=99, max_output_nanos=USD), ask(run.other("t"), "b", job="job")] == [
        "runs",
        "waits",
    ]


def test_every_limit_on_tokens_or_dollars_says_which_calls_share_it():
    spend = [limit for limit in LIMITS.values() if limit.unit in (IN_TOKENS, IN_DOLLARS)]
    assert spend and [limit.name for limit in spend if not limit.shared_by] == []


def test_a_lone_request_runs_whatever_it_might_use_and_the_next_runs_when_it_used_little(home):
    run = Driver(home, budget={"sessionUsd": 1})
    assert [ask(run, "a", max_output_nanos=50 * USD), ask(run, "b"), ask(run.other("t"), "c")] == [
        "runs",
        "waits",
        "runs",
    ]
    finish(run, "a")
    assert ask(run, "b") == "runs"


def test_the_estimated_input_of_a_call_in_flight_is_waited_for_too(home):
    run = Driver(home, budget={"sessionUsd": 1})
    assert [ask(run, id, nanos=60 * CENT, max_output_nanos=0) for id in "ab"] == ["runs", "waits"]
    finish(run, "a", 6)  # Most of it was cached.
    assert ask(run, "b", nanos=60 * CENT) == "runs"


def test_a_request_that_is_refused_in_any_case_does_not_wait(home):
    run = Driver(home, **ONE_AT_A_TIME, budget={"sessionUsd": 1})
    assert [ask(run, "a"), ask(run, "b", nanos=2 * USD)] == ["runs", "refused"]
    run.gateway.record(brake.pull("s"))
    assert ask(run, "c") == "refused"


def test_nobody_waits_for_a_limit_in_shadow_mode_or_one_that_is_lifted(home):
    run = Driver(home, thresholds=ONE_AT_A_TIME["thresholds"], budget={"sessionUsd": 1})
    assert [ask(run, "a"), ask(run, "b", max_output_nanos=USD), ask(run, "c")] == ["runs", "runs", "waits"]
    run.lift("for", "sessionUsd")
    assert ask(run, "c") == "runs"


def test_two_proxies_keep_one_order_and_asking_again_records_nothing(home):
    one = Driver(home, **ONE_AT_A_TIME)
    two = one.other("t")
    assert [ask(one, "a"), ask(two, "b"), ask(one, "c")] == ["runs", "waits", "waits"]
    before = len(records(one))
    assert {ask(run, id) for _ in range(20) for run, id in ((two, "b"), (one, "c"))} == {"waits"}
    assert len(records(one)) == before and not any(record.receipt for record in records(one))
    finish(one, "a")
    assert [ask(one, "new"), ask(one, "c"), ask(one, "other", upstream="v"), ask(two, "b")] == [
        "waits",
        "waits",
        "runs",
        "runs",
    ]


@pytest.mark.parametrize("how", ["leaves", "dies", "lapses"])
def test_a_place_that_nobody_waits_in_holds_no_one_up(home, how):
    one = Driver(home, **ONE_AT_A_TIME)
    two = one.other("t")
    assert [ask(one, "a"), ask(two, "b", 1000), ask(one, "c")] == ["runs", "waits", "waits"]
    finish(one, "a")
    assert ask(one, "c") == "waits"
    if how == "leaves":
        two.gateway.record(e.CallEnd(session="t", id="b", source="proxy", outcome="released"))
    elif how == "dies":
        two.gateway.after_fork_in_child()  # It lets go of the lock that shows its process to be alive.
    else:
        one.wait(1)
    assert ask(one, "c") == "runs"


def test_on_its_last_try_a_full_server_refuses_and_reservations_still_hold(home):
    run = Driver(home, **ONE_AT_A_TIME, budget={"sessionUsd": 1})
    assert ask(run, "a", max_output_nanos=USD) == "runs"
    assert [ask(run, "b", 0), ask(run, "c", 0, upstream="")] == ["refused", "waits"]


@pytest.mark.parametrize("seed", range(5))
def test_in_any_order_of_events_a_cap_is_passed_by_one_response_at_most(home, seed):
    chance, first = random.Random(seed), Driver(home, budget={"dayUsd": 3})
    proxies, running = [first, first.other("t")], []
    pending = [(chance.choice(proxies), str(n), chance.randint(1, 50)) for n in range(60)]
    for _ in range(2000):
        if running and chance.random() < 0.2:
            run, id, cap = running.pop(chance.randrange(len(running)))
            finish(run, id, 1 + chance.randint(0, cap))
        elif pending:
            run, id, cap = call = chance.choice(pending[:12])
            if (outcome := ask(run, id, max_output_nanos=cap * CENT)) != "waits":
                pending.remove(call)
                running += [call] * (outcome == "runs")
    assert not pending and not running
    assert 2.99 * USD <= first.gateway.read(lambda state: sum(s.nanos for *_, s in state.all(Session))) <= 3.5 * USD
