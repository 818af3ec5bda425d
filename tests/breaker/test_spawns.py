import pytest

from burnguard import events as e
from tests.driver import Driver, firsts


@pytest.fixture
def run(home):
    return Driver(home, mode="enforce")


def spaced(run, spawns, seconds):
    for _ in range(spawns):
        yield run.spawn()
        for start in range(0, seconds, 30):
            run.wait(min(30, seconds - start))
            run.tool()


def test_a_burst_warns_once_at_8_and_refuses_the_16th(run):
    decisions = [run.spawn() for _ in range(20)]
    assert firsts(decisions) == (8, 16)
    assert [step for step, d in enumerate(decisions, 1) if d.speak] == [8, 16, 17, 18, 19, 20]
    assert (run.status().spawns, run.status().verdict) == (15, "STOP")
    assert not run.tool().blocked


def test_shadow_mode_records_and_refuses_nothing(home):
    run = Driver(home)
    decisions = [run.spawn() for _ in range(20)]
    assert firsts(decisions) == (8, 16)
    assert [step for step, d in enumerate(decisions, 1) if d.speak or d.blocked] == [8, 16]
    assert run.status().spawns == 20


def test_a_slow_storm_trips_fanout(run):
    assert firsts(list(spaced(run, 42, 171))) == (24, 41)


def test_past_its_window_the_lifetime_count_only_warns(run):
    assert firsts(list(spaced(run, 50, 300))) == (24, None)


@pytest.mark.parametrize(("seconds", "blocked"), [(59.999, True), (60, False)])
def test_the_window_is_half_open(home, seconds, blocked):
    run = Driver(home, mode="enforce", thresholds={"spawnRate": {"stop": 2, "windowActiveMinutes": 1}})
    run.spawn()
    run.wait(seconds)
    assert run.spawn().blocked == blocked


@pytest.mark.parametrize(("flying", "blocked"), [(None, True), ("child", False), ("call", False)])
def test_an_idle_hour_is_one_active_minute(run, flying, blocked):
    for _ in range(15):
        run.spawn()
    if flying:
        run.send(e.AgentStart, agent="a") if flying == "child" else run.send(e.Call, id="c", source="proxy")
    run.wait(3600)
    assert run.spawn().blocked == blocked


def test_a_clock_set_back_does_not_reopen_or_freeze_the_window(run):
    for _ in range(15):
        run.spawn()
    run.wait(-86400)
    verdicts = []
    for _ in range(16):
        verdicts.append(run.spawn().blocked)
        run.wait(60)
    assert verdicts == [True] * 15 + [False]


def test_depth_follows_the_callers(run):
    run.spawn()
    run.send(e.AgentStart, agent="a")
    assert not run.spawn(agent="a").blocked
    run.send(e.AgentStart, agent="b")
    assert [finding.limit for finding in run.spawn(agent="b").findings] == ["depth"]
    assert (run.status().spawns, run.status().depth) == (2, 2)


def test_a_second_delivery_gets_the_recorded_verdict_and_uses_nothing(run):
    first = [run.spawn(id=f"call{n}") for n in range(16)]
    again = [run.other("s").spawn(id=f"call{n}") for n in range(16)]
    assert [(d.verdict, d.blocked, d.id) for d in again] == [(d.verdict, d.blocked, d.id) for d in first]
    assert run.status().spawns == 15


def test_reservations_are_released_on_a_refusal_or_without_a_start(run):
    for name in "abcd":
        run.spawn(id=name, expires=True)
    run.spawn(id="lasting")
    run.send(e.AgentStart, agent="child")
    run.send(e.SpawnRefused, id="a")  # The child took that one, so its own is released instead.
    run.send(e.SpawnRefused, id="a")
    run.send(e.SpawnRefused, id="b")
    run.wait(119)
    assert run.status().spawns == 3
    run.wait(1)
    assert run.status().spawns == 2


def test_a_known_agent_never_counts_again(run):
    for _ in range(3):
        run.send(e.AgentStart, agent="a")
        run.send(e.AgentStop, agent="a")
    assert run.status().spawns == 1


@pytest.mark.parametrize("how", ["once", "for", "reset"])
def test_agents_that_start_past_a_limit_are_counted_and_barred_until_lifted(run, how):
    for n in range(1, 18):
        run.send(e.AgentStart, agent=f"a{n}", reserved=False)
    assert [run.tool(agent=f"a{n}").end_turn for n in (15, 16, 17)] == [False, True, True]
    assert run.status().spawns == 17
    run.lift(how, "spawnRate")
    assert [run.tool(agent=f"a{n}").blocked for n in (16, 16, 17)] == [False, False, how == "once"]


def test_a_start_that_the_door_refuses_does_not_count(run):
    assert sum(not run.send(e.AgentStart, agent=f"a{n}", refusable=True).blocked for n in range(20)) == 15
    assert run.status().spawns == 15


def test_children_with_sessions_of_their_own_share_the_roots_counts(run):
    run.send(e.AgentStart, agent="child", own_session=True)
    run.other("child").send(e.AgentStart, agent="grandchild", own_session=True)
    run.other("grandchild").use(70)
    assert run.other("grandchild").spawn().blocked
    assert (run.status().spawns, run.status().depth, run.status().tokens) == (2, 2, 70)
