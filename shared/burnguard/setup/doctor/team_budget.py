"""Whether this machine can use the database that its team's budget is kept in."""

from collections.abc import Iterator

from burnguard.gateway import Gateway, leases
from burnguard.setup.wiring.contract import Check
from burnguard.team import budgets, database


def team_budget(gateway: Gateway) -> Iterator[Check]:
    if not (address := leases.database_of(gateway.user_policy()[0])):
        return
    try:
        with database.opened(address, seconds=10) as connection:
            me, caps = database.value(connection, "select session_user::text"), budgets.caps(connection)
    except database.TeamError as error:
        yield Check("fail", str(error), "Until it can be used, this machine stops once it has spent its lease.")
        return
    if any(cap.person in (None, me) for cap in caps):
        yield Check("ok", f"the team's database answers, and knows you as {me}")
    else:
        yield Check("warn", f"the team's database answers, but has no cap for {me}", "burn team budget --day 200")
