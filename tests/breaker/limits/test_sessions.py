from burnguard import events as e
from tests.driver import firsts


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
