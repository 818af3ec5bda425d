"""Headless sessions with one prompt share their unattended spend."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from burnguard import cards
from burnguard import events as e
from burnguard.breaker import chains, forget
from burnguard.breaker.pieces import HeadlessChains
from burnguard.reports.replay import replay
from tests.driver import USD, Driver


@pytest.fixture
def machine(home):
    return Driver(home, mode="enforce", thresholds={"sessions": {"warn": None, "stop": None}})


def start(machine, prompt="p", project="shop", **fields):
    run = machine.other(e.new_id())
    run.send(e.SessionStart, **fields)
    run.first = run.send(e.Prompt, project=project, headless=prompt, **fields)
    return run


def whole_run(machine, usd=10, **fields):
    run = start(machine, **fields)
    if not run.first.blocked:
        run.use(1, nanos=usd * USD)
    run.send(e.SessionEnd)
    return run


def stopped_loop(machine):
    runs = [whole_run(machine) for _ in range(6)]
    assert [run.first.blocked for run in runs] == [False] * 5 + [True]
    return runs[-1]


def test_a_loop_is_warned_once_and_stopped_at_the_usual_levels(machine):
    firsts = [whole_run(machine).first for _ in range(8)]
    assert [decision.verdict for decision in firsts] == ["OK"] * 3 + ["WARN"] * 2 + ["STOP"] * 3
    assert [number for number, decision in enumerate(firsts) if decision.news] == [3, 5]
    assert "unattended spend (5 headless runs of one prompt): $50.00" in cards.card(firsts[-1])
    assert replay(machine.gateway.journal).differences == []


def test_sessions_side_by_side_are_stopped_together(machine):
    runs = [start(machine) for _ in range(5)]
    for run in runs:
        assert not run.tool().blocked
        run.use(1, nanos=10 * USD)
    assert all(run.tool().blocked for run in runs)


@pytest.mark.parametrize("other", [{"prompt": "q"}, {"project": "blog"}])
def test_another_prompt_or_project_has_its_own_count_and_clears_nothing(machine, other):
    stopped_loop(machine)
    assert whole_run(machine, **other).first.verdict == "OK"
    assert whole_run(machine).first.blocked


@pytest.mark.parametrize(("gap", "stops"), [(600, True), (601, False)])
def test_a_chain_lasts_ten_minutes_from_its_last_work(machine, gap, stops):
    long = start(machine)
    for _ in range(5):
        long.wait(500)
        long.use(1, nanos=10 * USD)
    long.send(e.SessionEnd)
    machine.wait(gap)
    assert whole_run(machine).first.blocked == stops


def test_refused_sessions_do_not_extend_a_chain(machine):
    stopped_loop(machine)
    refused = []
    for _ in range(4):
        machine.wait(180)
        refused.append(whole_run(machine).first.blocked)
    assert refused == [True, True, True, False]


def test_a_session_that_was_only_silent_overlaps_the_next(machine):
    whole_run(machine, 30)
    silent = start(machine)
    machine.wait(1800)
    later = start(machine)
    later.use(1, nanos=25 * USD)
    assert not later.tool().blocked
    silent.send(e.SessionEnd)
    assert later.tool().blocked


def test_a_stopped_session_stays_stopped_when_its_chain_starts_again(machine):
    whole_run(machine, 40)
    stopped = start(machine)
    stopped.use(1, nanos=10 * USD)
    assert stopped.tool().blocked
    machine.wait(1800)
    later = start(machine)
    assert stopped.tool().blocked
    assert later.tool().verdict == "OK"


@pytest.mark.parametrize(
    ("prompt", "clears"),
    [
        ({"project": "shop"}, True),
        ({"project": "blog"}, False),
        ({"project": "shop", "person": False}, False),
        ({"project": "shop", "agent": "child"}, False),
    ],
)
def test_a_person_who_types_in_the_project_clears_it(machine, prompt, clears):
    stopped_loop(machine)
    assert machine.send(e.Prompt, **prompt).verdict == "OK"
    assert whole_run(machine).first.blocked != clears


def test_a_notification_does_not_move_a_session_to_another_chain(machine):
    whole_run(machine, 45)
    run = start(machine)
    run.send(e.Prompt, person=False, project="shop", headless="a task has ended")
    run.use(1, nanos=5 * USD)
    assert run.tool().blocked


def test_a_loop_that_resumes_one_session_is_a_chain(machine):
    refused = []
    for _ in range(6):
        machine.send(e.SessionStart, fresh=False)
        refused.append(machine.send(e.Prompt, project="shop", headless="p").blocked)
        machine.use(1, nanos=10 * USD)
        machine.send(e.SessionEnd)
    assert refused == [False] * 5 + [True]


@pytest.mark.parametrize(("how", "passes"), [("reset", 5), ("once", 1), ("for", 7)])
def test_lifting_a_refused_session_works_for_the_next_runs(machine, how, passes):
    stopped_loop(machine).lift(how, "unattended")
    assert [not whole_run(machine).first.blocked for _ in range(7)] == [True] * passes + [False] * (7 - passes)
    assert replay(machine.gateway.journal).differences == []


def test_an_allowance_in_dollars_replaces_the_count(machine):
    machine.gateway.record(e.Allowance(id="job", nanos=500 * USD))
    assert not any(whole_run(machine, job="job").first.blocked for _ in range(8))
    assert whole_run(machine).first.verdict == "OK"


def test_the_state_is_bounded_and_pruned(machine, monkeypatch):
    monkeypatch.setattr(chains, "MAX_CHAINS", 3)
    for prompt in "abcade":
        whole_run(machine, 1, prompt=prompt)

    def kept(state, before):
        forget.forget(state, before, set())
        return [list(project.by_prompt) for _, _, project in state.all(HeadlessChains)]

    assert machine.gateway.read(lambda state: kept(state, machine.clock())) == [["a", "d", "e"]]
    assert machine.gateway.read(lambda state: kept(state, machine.clock() + 1)) == []


@given(st.lists(st.tuples(st.sampled_from("pq-"), st.integers(1, 40), st.sampled_from([1, 300, 700])), max_size=12))
def test_any_series_of_runs_is_judged_as_a_plain_tally_would(tmp_path_factory, steps):
    machine = Driver(tmp_path_factory.mktemp("chains") / "burn", mode="enforce")
    spent, worked_at = {}, {}
    for prompt, usd, seconds in steps:
        machine.wait(seconds)
        if prompt == "-":
            machine.send(e.Prompt, project="shop")
            spent.clear()
            continue
        if machine.clock() - worked_at.get(prompt, 0) > 600_000:
            spent[prompt] = 0
        refused = spent.get(prompt, 0) >= 50
        assert whole_run(machine, usd, prompt=prompt).first.blocked == refused
        if not refused:
            spent[prompt], worked_at[prompt] = spent.get(prompt, 0) + usd, machine.clock()
    assert replay(machine.gateway.journal).differences == []
