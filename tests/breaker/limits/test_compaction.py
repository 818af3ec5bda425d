import pytest

from burnguard import events as e
from tests.driver import firsts


@pytest.mark.parametrize(("minutes", "expected"), [(5, (3, 5)), (10, (3, None)), (15, (None, None))])
def test_compactions_in_30_minutes(run, minutes, expected):
    decisions = []
    for _ in range(8):
        run.send(e.Compaction)
        decisions.append(run.tool())
        for _ in range(minutes):
            run.wait(60)
            run.tool(agent="other")
    assert firsts(decisions) == expected
    run.send(e.Prompt)
    assert run.tool().verdict == "OK"


def test_compactions_hours_apart_are_no_loop_however_little_happens_between(run):
    for _ in range(8):
        run.send(e.Compaction)
        assert run.tool().verdict == "OK"
        run.wait(3600)


def test_each_agent_is_warned_of_its_own_compactions(run):
    for agent in ("", "child"):
        for _ in range(3):
            run.send(e.Compaction, agent=agent)
        assert [run.tool(agent=agent).news for _ in range(2)] == [True, False]
