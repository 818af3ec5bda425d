import pytest

from burnguard import events as e
from burnguard.gateway.batch import local_midnight
from tests.driver import USD, Driver, firsts


@pytest.fixture
def run(home):
    return Driver(home, mode="enforce")


def spend(run, times, usd=5, **fields):
    for _ in range(times):
        run.use(1, nanos=usd * USD, **fields)
        yield run.tool(**fields)


def test_unattended_dollars_stop_until_a_person_types(run):
    assert firsts(list(spend(run, 10))) == (5, 10)
    assert run.send(e.Prompt, person=False).blocked
    assert run.send(e.Prompt).verdict == "OK"
    assert firsts(list(spend(run, 10))) == (5, 10)


def test_unattended_only_warns_where_prompts_are_unseen(run):
    assert firsts(list(spend(run, 20, coverage=e.Coverage(usage="authoritative")))) == (5, None)


def test_backlog_is_never_unattended(run):
    run.tool()
    run.wait(86400)
    run.send(e.SessionStart, fresh=False)
    run.use(1, "old", source="transcript", nanos=900 * USD, at=run.clock() - 1000)
    assert (run.tool().verdict, run.status().usd) == ("OK", 900)


def play(run, calls, agent="", exact=True):
    """Each call is `input`, `input=result`, `!edit` or `~wait`."""
    decisions = []
    for call in calls:
        digest, _, result = call.partition("=")
        effect = {"!": "edit", "~": "wait"}.get(call[0], "other")
        decisions.append(run.tool(digest=digest, effect=effect, exact=exact, agent=agent))
        if not decisions[-1].blocked:
            run.send(e.ToolResult, digest=digest, result=result or "same", agent=agent)
    return decisions


@pytest.mark.parametrize(
    ("calls", "expected"),
    [
        (["a"] * 12, (5, 10)),
        (["a", "b", "c"] * 12, (13, 28)),
        (["!flip", "test", "!flop", "test"] * 9, (12, 22)),
        ([f"a={n}" for n in range(30)], (None, None)),
        (["~poll"] * 30, (None, None)),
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


def test_an_inexact_door_only_warns_of_a_loop(run):
    assert firsts(play(run, ["a"] * 30, exact=False)) == (5, None)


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


def test_a_storm_of_sessions_holds_the_new_ones_until_the_rate_falls(run):
    sessions = [run.other(f"s{n}") for n in range(22)]
    decisions = [session.send(e.SessionStart) for session in sessions]
    assert firsts(decisions) == (10, 20)
    assert [step for step, d in enumerate(decisions, 1) if d.speak] == [10, 20, 21, 22]
    assert [session.tool().blocked for session in sessions[18:21]] == [False, True, True]
    assert not run.other("joined midway").tool().blocked
    assert not run.other("resumed").send(e.SessionStart, fresh=False).blocked
    run.wait(300)
    assert not sessions[20].tool().blocked


def test_plan_windows(home):
    run = Driver(home, mode="enforce", thresholds={"plan": {"stopPercent": 95}})
    resets_at, found = run.clock() + e.HOUR, []
    for percent in (10, 29, 30, 80, 95):
        run.send(e.PlanUsage, window="five-hour", percent=percent, resets_at=resets_at)
        found.append({(f.limit, f.verdict) for f in run.tool().findings})
        run.wait(290 if percent < 30 else 601)
    assert found == [set(), set(), {("planRise", "WARN")}, {("plan", "WARN")}, {("plan", "STOP")}]
    run.wait(3600)
    assert run.tool().verdict == "OK"


def test_a_session_budget_is_enforced_in_shadow_mode_with_reservations(home):
    run = Driver(home, budget={"sessionTokens": 1000})
    assert firsts([run.send(e.Call, id=f"c{n}", estimate=100) for n in range(10)]) == (8, 10)
    assert run.status().blocked
    run.send(e.CallEnd, id="c0", outcome="released")
    assert not run.send(e.Call, id="again", estimate=100).blocked


def test_a_day_budget_covers_every_session_until_local_midnight(home):
    run = Driver(home, budget={"dayUsd": 40})
    midnight = local_midnight(run.clock())
    run.use(1, "yesterday", source="transcript", nanos=90 * USD, at=midnight - 1)
    run.use(1, "today", source="transcript", nanos=30 * USD, at=midnight)
    other = run.other("other")
    assert firsts(list(spend(other, 5, usd=2))) == (1, 5)
    assert run.tool().blocked
    run.clock.now = midnight + e.DAY
    assert run.tool().verdict == "OK"


def test_an_allowance_replaces_thresholds_and_is_shared(home):
    run = Driver(home)
    run.gateway.record(e.Allowance(id="job", spawns=50, nanos=300 * USD, until=run.clock() + e.HOUR))
    sessions = [run.other(f"s{n}") for n in range(25)]
    assert {session.send(e.SessionStart, job="job").verdict for session in sessions} == {"OK"}
    assert sum(not sessions[n % 2].spawn().blocked for n in range(60)) == 50
    assert firsts(list(spend(sessions[2], 6, usd=50))) == (5, 6)
    assert sessions[3].tool().blocked
    run.wait(3600)
    assert not sessions[3].tool().blocked
