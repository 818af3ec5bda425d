import pytest

from burnguard import events as e
from tests.driver import USD, Driver


def test_plan_windows(home):
    run = Driver(home, mode="enforce", thresholds={"plan": {"stopPercent": 95, "stopRisePoints": None}})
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


def first_stop(run, points_a_minute, readings_a_minute=1, typing_every=None, **fields):
    """The minute of the first STOP, as a plan's window fills."""
    for step in range(round(100 / points_a_minute * readings_a_minute)):
        minute = step / readings_a_minute
        if typing_every and minute % typing_every == 0:
            assert not run.send(e.Prompt).blocked
        run.send(e.PlanUsage, window="five_hour", percent=minute * points_a_minute, **fields)
        if run.tool(**fields).verdict == "STOP":
            return minute
        run.wait(60 / readings_a_minute)
    return None


@pytest.mark.parametrize(
    "pace, minute",
    [
        ({"points_a_minute": 10}, 5),
        ({"points_a_minute": 3.4}, 15),
        ({"points_a_minute": 3.3}, None),
        ({"points_a_minute": 4, "readings_a_minute": 60}, 12.5),
        ({"points_a_minute": 10, "typing_every": 4}, None),
        ({"points_a_minute": 10, "coverage": e.Coverage()}, None),
    ],
)
def test_a_rise_of_50_points_in_15_minutes_stops_if_no_person_types(run, pace, minute):
    assert first_stop(run, **pace) == minute


def test_a_job_with_its_own_dollars_may_use_the_plan_fast(run):
    run.gateway.record(e.Allowance(id="job", nanos=300 * USD))
    assert first_stop(run, 10, job="job") is None


def test_a_rise_from_before_a_session_began_does_not_stop_it(run):
    first_stop(run, 10)
    run.wait(1)
    assert run.other("later").tool().verdict != "STOP"
