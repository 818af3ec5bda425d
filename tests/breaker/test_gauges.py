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


def test_a_stop_that_returns_after_an_override_is_news(run):
    run.use(1, nanos=60 * USD)
    assert [run.tool().news for _ in range(2)] == [True, False]
    run.lift("for", "unattended", seconds=60)
    assert not run.tool().speak
    run.wait(60)
    assert [run.tool().news for _ in range(2)] == [True, False]


def test_a_warning_at_the_proxy_still_reaches_the_agent(run):
    assert run.send(e.Call, source="proxy", id="c", nanos=30 * USD).verdict == "WARN"
    assert [run.tool().news for _ in range(2)] == [True, False]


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


def test_sessions_count_again_when_their_job_has_ended(run):
    run.gateway.record(e.Allowance(id="job", until=run.clock()))
    assert firsts([run.other(f"s{n}").send(e.SessionStart, job="job") for n in range(22)]) == (10, 20)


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


def test_a_full_weekly_window_does_not_hide_the_five_hour_one(run):
    for window in ("seven_day", "five_hour"):
        run.send(e.PlanUsage, window=window, percent=85)
        assert [run.tool().news for _ in range(2)] == [True, False]


def test_the_proxy_alone_warns_of_each_filling_of_a_plan_window(home):
    run, seen = Driver(home, mode="enforce", thresholds={"plan": {"stopPercent": 95}}), []
    for n, percent in enumerate((79, 85, 99, 5, 85)):
        run.wait(601)
        run.send(e.PlanUsage, e.Coverage(), window="five_hour", percent=percent)
        decision = run.send(e.Call, e.Coverage(), source="proxy", id=f"c{n}")
        seen.append((decision.verdict, decision.news))
    assert seen == [("OK", False), ("WARN", True), ("WARN", False), ("OK", False), ("WARN", True)]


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
