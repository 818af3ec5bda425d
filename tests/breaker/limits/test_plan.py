from burnguard import events as e
from tests.driver import Driver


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
