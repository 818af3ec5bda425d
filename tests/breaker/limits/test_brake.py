import pytest

from burnguard import cards
from burnguard import events as e
from burnguard.breaker.limits import brake
from burnguard.reports.replay import replay
from tests.driver import Driver


@pytest.fixture
def run(home):
    run = Driver(home)  # In shadow mode.
    run.tool()
    yield run
    assert replay(run.gateway.journal).differences == []


def stop(run, session="s"):
    run.gateway.record(brake.pull(session))


@pytest.mark.parametrize("kind", [e.Tool, e.Spawn, e.Call, e.Prompt])
def test_it_refuses_all_work_of_that_session_and_a_prompt_does_not_lift_it(run, kind):
    stop(run)
    run.send(e.Prompt)
    run.wait(30 * 24 * 3600)
    refusal = run.send(kind, agent="child")
    assert refusal.blocked and refusal.end_turn
    assert "resume" not in cards.for_model(refusal)
    assert not run.other("t").send(kind).blocked


def test_the_brake_on_all_holds_new_sessions_and_frees_them_one_by_one_or_together(run):
    stop(run, "")
    new = run.other("new")
    assert cards.way_out(new.send(e.Prompt)) == "burn resume --all"
    run.lift("reset", "brake")
    assert (run.tool().blocked, new.tool().blocked) == (False, True)
    stop(run, "")
    assert run.tool().blocked
    run.lift("reset", "brake", session="")
    assert (run.tool().blocked, new.tool().blocked) == (False, False)


@pytest.mark.parametrize("stopped", ["s", ""])
@pytest.mark.parametrize(("how", "limits", "session"), [("for", (), ""), ("for", ["brake"], "s"), ("once", (), "s")])
def test_only_an_override_that_was_granted_after_it_gets_past_it(run, stopped, how, limits, session):
    run.lift(how, *limits, session=session)
    stop(run, stopped)
    assert run.tool().blocked
    run.lift(how, *limits, session=session)
    assert not run.tool().blocked


def test_a_host_that_cannot_end_a_turn_is_paused(run):
    stop(run)
    assert [run.send(e.PausePoint, step=step).paused for step in "abc"] == [False, False, True]
    run.lift("reset", "brake", session="")
    assert not run.send(e.PausePoint, step="c").blocked
