"""The machine's side of a team's budget. The database's answers are given here; tests/real has the database."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from burnguard import cards
from burnguard import events as e
from burnguard.breaker import fold
from burnguard.breaker.limits import team_lease
from burnguard.breaker.state import State
from burnguard.breaker.team_totals import Membership, TeamDay
from burnguard.gateway.prune import prune
from burnguard.reports.replay import replay
from tests.driver import USD
from tests.leasing import go_offline, in_a_team, member, sync


@pytest.fixture
def run(home):
    driver = in_a_team(home)
    yield driver
    assert replay(driver.gateway.journal).differences == []


def dollars_until_refused(run):
    for dollars in range(20):
        if run.tool().blocked:
            return dollars
        run.use(1, nanos=USD)
    return None


def must_ask(run):
    return team_lease.lack(member(run), run.gateway.policy(), 0, run.clock(), run.clock()) is not None


def test_a_machine_asks_only_when_it_is_new_or_its_lease_is_spent_or_over(run):
    assert must_ask(run)
    sync(run, 4)
    run.use(1, nanos=USD)
    assert (must_ask(run), team_lease.is_running_low(member(run))) == (False, False)
    run.use(1, nanos=2 * USD)
    assert (must_ask(run), team_lease.is_running_low(member(run))) == (False, True)
    run.use(1, nanos=USD)
    assert must_ask(run)
    sync(run, 4)
    run.wait(86_400)
    assert must_ask(run)


def test_a_months_lease_outlasts_midnight(run):
    sync(run, 4, period="month")
    run.wait(86_400)
    assert not must_ask(run)


def test_the_cap_warns_then_stops_and_nothing_lifts_it(run):
    sync(run, 30, spent=79)
    run.use(1, nanos=USD)
    assert cards.card(run.tool()) == "burn WARN: team budget (today): $80.00 at list prices; stops at $100.00."
    run.use(1, nanos=20 * USD)
    for how in ("once", "for", "reset"):
        run.lift(how, *team_lease.NAMES)
        assert [finding.limit for finding in run.tool().findings if finding.refuses] == ["teamBudget"]
    assert "To go on" not in cards.card(run.tool())


def test_what_others_hold_cannot_be_spent(run):
    sync(run, 2, unleased=0)
    assert dollars_until_refused(run) == 2
    assert "leased to other machines" in cards.card(run.tool())


@pytest.mark.parametrize(("is_under_ci", "allowed"), [(False, 5), (True, 0)])
def test_the_offline_allowance_is_given_once_a_period(run, is_under_ci, allowed):
    sync(run, 2)
    go_offline(run, is_under_ci=is_under_ci)
    assert dollars_until_refused(run) == 2 + allowed
    sync(run, 1)
    go_offline(run, is_under_ci=is_under_ci)
    assert dollars_until_refused(run) == 1
    run.wait(86_400)
    assert dollars_until_refused(run) == allowed


def test_there_is_no_allowance_before_a_first_sync_or_past_a_spent_cap(run):
    go_offline(run)
    assert dollars_until_refused(run) == 0
    sync(run, 0, spent=100, unleased=0)
    go_offline(run)
    assert dollars_until_refused(run) == 0


def test_a_lease_is_given_up_before_the_database_hears_of_it(run):
    sync(run, 9)
    run.gateway.record(e.TeamSync("lost", gives_back=True))
    assert must_ask(run)


def test_setting_the_clock_back_gives_no_new_lease(run):
    sync(run, 2, unleased=0)
    run.use(1, nanos=USD)
    run.wait(-86_400)
    assert dollars_until_refused(run) == 1


def test_a_lease_and_what_was_spent_of_it_outlast_pruning(run):
    sync(run, 3, period="month", unleased=0)
    run.use(1, nanos=USD)
    for _ in range(2):
        run.wait(4 * 86_400 + 1)
        run.tool()
    prune(run.gateway, e.DAY)
    assert run.gateway.journal.layout()[0]
    assert dollars_until_refused(run) == 2


def test_work_that_names_no_team_is_not_held_back(run):
    sync(run, 0, spent=100)
    run.gateway.record(e.TeamSwitch())
    assert not run.tool().blocked


STEPS = st.sampled_from(["spend", "spend", "sync", "request lost", "answer lost", "wait", "clock ahead", "clock back"])


@given(st.lists(STEPS, max_size=40))
def test_whatever_is_lost_and_however_the_clock_jumps_the_database_ends_with_each_dollar_once(steps):
    state, database, spent, now, error = State(), Counter(), 0, 1_800_000_000_000, 0

    def record(event):
        fold.fold(state, e.Record(now + error, event))

    record(e.TeamSwitch(is_on=True, place=1))
    record(e.TeamSync("first", machine="m"))
    for step in [*steps, "sync"]:
        now += 7 * e.HOUR if step == "wait" else 1000
        error += {"clock ahead": e.DAY, "clock back": -e.DAY}.get(step, 0)
        if step == "spend":
            record(e.Usage(session="s", id=e.new_id(), tokens=e.Tokens(1), nanos=USD))
            spent += USD
        elif step == "sync" or step.endswith("lost"):
            record(e.TeamSync(e.new_id(), offset=-error))
            for day in state.get(Membership).unsent if step != "request lost" else ():
                total = sum(amount.nanos for amount in state.get(TeamDay, "", str(day)).sending.values())
                assert day <= now // e.DAY and total >= database[day]
                database[day] = total
            if step == "sync":
                record(e.Leased())
    assert (database.total(), state.get(Membership).unsent) == (spent, [])
