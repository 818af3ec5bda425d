"""When a job that has spent its allowance is to be ended."""

import pytest

from burnguard import events as e
from burnguard.breaker import overruns
from burnguard.jobs.supervisor import read_job
from tests.driver import USD, Driver


def spent_job(home, **allowance):
    run = Driver(home)
    run.gateway.record(e.Allowance(id="job", **(allowance or {"nanos": USD})))
    run.tool(job="job")
    run.use(100, nanos=2 * USD)
    return run


def cause(run):
    return overruns.why_to_end(read_job(run.gateway, "job"), run.clock())


def respond(run, source="transcript"):
    run.use(1, e.new_id(), nanos=1, source=source)


@pytest.mark.parametrize("allowance", [{"nanos": USD}, {"tokens": 50}])
@pytest.mark.parametrize("kind", [e.Tool, e.Call, e.Prompt, e.Spawn])
def test_asking_again_ends_it_from_any_of_its_sessions(home, allowance, kind):
    run = spent_job(home, **allowance)
    run.wait(60)
    assert run.tool().blocked and cause(run) == ""
    run.wait(2)
    run.other("next").send(kind, job="job")
    assert cause(run) == "asking"


def test_a_job_that_is_refused_reports_and_tidies_up_is_left_alone(home):
    run = spent_job(home)
    run.tool(), run.tool()
    for step in "ab":
        run.wait(20)
        run.send(e.PausePoint, step=step)
        respond(run)
    run.send(e.TurnEnd)
    run.wait(3600)
    assert cause(run) == ""


def test_after_several_refusals_at_once_it_has_five_seconds(home):
    run = spent_job(home)
    run.tool(), run.tool(), run.tool()
    run.wait(4.9)
    assert cause(run) == ""
    run.wait(0.1)
    assert cause(run) == "asking"


@pytest.mark.parametrize(("source", "expected"), [("transcript", "spending"), ("api", "spending"), ("proxy", "")])
def test_spending_ends_it_unless_the_calls_were_admitted(home, source, expected):
    run = spent_job(home)
    for _ in range(3):
        run.wait(1)
        respond(run, source)
    assert cause(run) == expected


def test_a_pause_ends_it(home):
    run = spent_job(home)
    assert [run.send(e.PausePoint, step=step).paused for step in "abc"][-1]
    assert cause(run) == "paused"


@pytest.mark.parametrize("how", ["for", "reset"])
def test_a_person_can_let_it_go_on(home, how):
    run = spent_job(home)
    run.tool(), run.tool(), run.tool()
    run.lift(how, "runUsd")
    for _ in range(5):
        run.wait(10)
        assert not run.tool().blocked
        respond(run)
        assert cause(run) == ""


def test_spawns_and_time_end_nothing(home):
    run = spent_job(home, spawns=0, nanos=3 * USD, until=Driver(home).clock() + 60_000)
    for _ in range(5):
        run.wait(2)
        assert run.spawn().blocked
    run.wait(60)
    for _ in range(5):
        run.wait(2)
        run.use(1, e.new_id(), nanos=USD)
        run.tool()
    assert cause(run) == ""


@pytest.mark.parametrize(("prompt", "attended"), [({}, True), ({"headless": "p"}, False), ({"person": False}, False)])
def test_only_a_typed_prompt_shows_a_person(home, prompt, attended):
    run = spent_job(home)
    run.send(e.Prompt, project="shop", **prompt)
    assert read_job(run.gateway, "job").attended == attended
