"""The answers of a team's database, given to a `Driver` without one."""

from burnguard import events as e
from burnguard.breaker import team_totals
from tests.driver import USD, Driver


def in_a_team(home, **options):
    run = Driver(home, **options)
    run.gateway.record(e.TeamSwitch(is_on=True, place=1))
    return run


def member(run):
    return run.gateway.read(team_totals.membership)


def sync(run, room, *, period="day", spent=0, unleased=50, **fields):
    run.gateway.record(e.TeamSync(e.new_id(), machine="" if member(run).machine else "m", **fields))
    sent = member(run)
    starts = team_totals.first_day(period, sent.now // e.DAY)
    counted, cap = team_totals.in_period(sent.totals_sent, period, starts), e.TeamCap("", 100 * USD, spent * USD)
    lease = e.Lease(period, starts, counted, room * USD, unleased * USD, (cap,))
    run.gateway.record(e.Leased(sent.number + 1, (lease,), run.clock()))
    run.wait(1)


def go_offline(run, **fields):
    run.gateway.record(e.TeamOutage(began=run.clock(), **fields))
    run.wait(1)
