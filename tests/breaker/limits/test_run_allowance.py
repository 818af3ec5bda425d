from burnguard import events as e
from tests.driver import USD, Driver, firsts, spend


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
