from burnguard import events as e
from burnguard.gateway.batch import local_midnight
from tests.driver import USD, Driver, firsts, spend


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
