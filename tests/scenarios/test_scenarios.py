import pytest

from tests.helpers import ROOT
from tests.scenarios import healthy
from tests.scenarios.clients import Claude
from tests.scenarios.incidents import INCIDENTS, OPUS
from tests.scenarios.page import page
from tests.scenarios.world import play

BY_NAME = {incident.name: incident for incident in INCIDENTS}


@pytest.mark.parametrize("name", ["1", "2", "3", "4", "6", "7", "8", "10b", "11", "12", "13b", "14", "15a"])
@pytest.mark.slow
def test_an_incident_stops_before_half_its_cost_or_duration(name):
    incident = BY_NAME[name]
    stop = play(incident.script).first["STOP"]
    reported = ((stop.minute, incident.minutes), (stop.usd, incident.usd), (stop.tokens, incident.tokens))
    assert min(spent / whole for spent, whole in reported if whole) < 0.5


@pytest.mark.slow
def test_all_but_one_incident_stop_with_hooks_and_the_status_line():
    """9a is incident 9 without the status line."""
    assert [each.name for each in INCIDENTS if "STOP" not in play(each.script).first] == ["5", "9a"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["4", "8", "10b"])
def test_a_runaway_that_nothing_else_ends_is_stopped_at_50_dollars(name):
    assert 50 <= play(BY_NAME[name].script).first_by_limit["STOP", "unattended spend"].usd < 52


@pytest.mark.parametrize("script", healthy.HEALTHY)
@pytest.mark.slow
def test_a_healthy_session_is_counted_and_never_stopped(script):
    world = play(script)
    assert "STOP" not in world.first
    assert world.counted == pytest.approx(world.usd)


def undeclared(script):
    def without_burn_run(world):
        world.declare = lambda **allowance: None
        return script(world)

    return without_burn_run


def two_rounds_of_reviewers(world):
    client = healthy.begun(Claude(world, OPUS))
    for _ in range(2):
        for _ in range(12):
            client.spawn()
        yield 600


def restless_reading(world):
    client = healthy.begun(Claude(world, OPUS))
    for number in range(60):
        client.read() if number % 4 else client.shell("git status")
        yield 10


@pytest.mark.parametrize(
    ("script", "limit"),
    [
        (undeclared(healthy.overnight), "unattended spend"),
        (undeclared(healthy.worktrees), "session storm"),
        (two_rounds_of_reviewers, "spawn rate"),
        (restless_reading, "repeated call"),
    ],
)
def test_the_wanted_work_that_the_page_says_is_stopped(script, limit):
    assert play(script, until_stop=True).first["STOP"].limit == limit


@pytest.mark.slow
def test_the_page_is_not_stale():
    assert (ROOT / "docs/incidents.md").read_text() == page(), "run: python -m tests.scenarios.page > docs/incidents.md"
