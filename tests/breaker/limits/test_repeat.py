import pytest

from burnguard import events as e
from tests.driver import firsts


def play(run, calls, agent="", exact=True):
    """Each call is `input`, `input=result`, `!edit`, `*act`, `~wait` or `?poll`."""
    decisions = []
    for call in calls:
        digest, _, result = call.partition("=")
        effect = {"!": "edit", "*": "act", "~": "wait", "?": "poll"}.get(call[0], "other")
        decisions.append(run.tool(digest=digest, effect=effect, exact=exact, agent=agent))
        if not decisions[-1].blocked:
            run.send(e.ToolResult, digest=digest, result=result or "same", agent=agent)
    return decisions


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        (["a"] * 12, (5, 10)),
        (["a", "b", "c"] * 12, (13, 28)),
        (list("abcde") * 12, (21, 46)),
        ([str(n) for n in range(12)] * 12, (49, 109)),
        ([str(n) for n in range(38)] * 10, (153, 343)),
        ([call for n in range(12) for call in (*"abcde", f"clock={n}")], (25, 55)),
        ([*"abcde", "~sleep"] * 30, (None, None)),
        ([f"{name}={n // 4}" for n in range(30) for name in "abcdefg"], (29, None)),
        (["!flip", "test", "!flop", "test"] * 9, (12, 22)),
        ([f"a={n}" for n in range(30)], (None, None)),
        (["~wait"] * 30, (None, None)),
        (["?poll"] * 30, (None, None)),
        (["~sleep", "check"] * 30, (None, None)),
        (["a", "?poll"] * 12, (9, 19)),
        (["*click"] * 12, (5, 10)),
        (["*click", "look"] * 12, (9, 19)),
        ([call for n in range(30) for call in ("*next", f"look={n}")], (None, None)),
        ([call for n in range(30) for call in (f"*migrate{n}", "test")], (None, None)),
        ([call for n in range(12) for call in ("a", f"clock={n}")], (9, 19)),
        ([call for n in range(12) for call in ("a", f"read{n}")], (9, 19)),
        ([call for n in range(30) for call in (f"!edit{n}", "test")], (None, None)),
        ([call for n in range(12) for call in ("a", *(f"{n}.{m}" for m in range(10)))], (None, None)),
    ],
)
def test_what_is_a_loop(run, calls, expected):
    assert firsts(play(run, calls)) == expected


def test_a_loop_refuses_that_call_alone_and_three_refusals_end_the_turn(run):
    assert [decision.end_turn for decision in play(run, ["a"] * 12)[9:]] == [False, False, True]
    assert not play(run, ["b"])[0].blocked
    assert not play(run, ["a"], agent="other")[0].blocked
    run.send(e.Prompt)
    assert play(run, ["a"])[0].verdict == "OK"


def test_a_childs_edits_count_for_its_ancestors_and_not_its_siblings(run):
    for agent, parent in (("lead", ""), ("editor", "lead"), ("stuck", "")):
        run.send(e.AgentStart, agent=agent, parent=parent)
    seen = {"": [], "lead": [], "stuck": []}
    for n in range(12):
        play(run, [f"!edit{n}"], agent="editor")
        for agent, decisions in seen.items():
            decisions += play(run, ["test"], agent=agent)
    assert [firsts(decisions) for decisions in seen.values()] == [(None, None), (None, None), (5, 10)]


@pytest.mark.parametrize(("seconds", "expected"), [(60, (5, 10)), (300, (None, None))])
def test_a_check_on_a_slow_schedule_is_a_poll(run, seconds, expected):
    decisions = []
    for _ in range(12):
        run.wait(seconds)
        run.send(e.Prompt, person=False)
        decisions += play(run, ["check"])
    assert firsts(decisions) == expected


def test_each_loop_is_one_stop_whatever_passes_between_its_refusals(run):
    for loop in "ab":
        play(run, [loop] * 9)
        refusals = []
        for n in range(3):
            refusals += play(run, [loop])
            run.send(e.Call, id=f"{loop}{n}")
        assert [(it.news, it.end_turn) for it in refusals] == [(True, False), (False, False), (False, True)]
        play(run, [f"read{n}" for n in range(40)])


def test_an_inexact_door_only_warns_of_a_loop(run):
    assert firsts(play(run, ["a"] * 30, exact=False)) == (5, None)
