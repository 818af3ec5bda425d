from burnguard import events as e
from tests.driver import Driver, firsts


def test_a_session_budget_is_enforced_in_shadow_mode_with_reservations(home):
    run = Driver(home, budget={"sessionTokens": 1000})
    assert firsts([run.send(e.Call, id=f"c{n}", estimate=100) for n in range(10)]) == (8, 10)
    assert run.status().blocked
    run.send(e.CallEnd, id="c0", outcome="released")
    assert not run.send(e.Call, id="again", estimate=100).blocked
