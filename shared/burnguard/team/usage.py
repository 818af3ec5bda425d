"""The team's daily totals, in the form that `burn usage` reports on. The database adds them up."""

import os
from datetime import date, datetime, time

from burnguard.guards.project import project_folder
from burnguard.reports.all_usage import Spending
from burnguard.reports.selection import Selection
from burnguard.reports.usage import BY_TIME, Grouping
from burnguard.team import projects
from burnguard.team.database import Connection
from burnguard.usage.ledger import QuarterTotal

NOT_KEPT = ("window", "session", "branch")  # The groupings that daily totals cannot give.
_NAMES = ("person", "machine", "project", "host")


def with_remotes(selection: Selection) -> Selection:
    """The team knows a folder's project by its git remote."""

    def known_as(name: str) -> str:
        folder = os.path.expanduser(name)
        is_path = os.path.isdir(folder) and (os.sep in folder or folder in (os.curdir, os.pardir))
        return projects.name_of(project_folder(os.path.abspath(folder))) if is_path else name

    return selection._replace(projects=tuple(map(known_as, selection.projects)))


def spending(connection: Connection, by: Grouping, selection: Selection) -> list[Spending]:
    """Totals by model, and by no more else than this grouping and the filters need."""
    needed = {by, "project" if selection.projects else "", "host" if selection.hosts else ""}
    names = ", ".join(name if name in needed else "''" for name in _NAMES)
    groups = ", ".join(["model", *(name for name in _NAMES if name in needed), *["day"] * (by in BY_TIME)])
    query = (
        f"select {names}, model, max(day), sum(tokens)::float, sum(nanos)::float, sum(assumed_nanos)::float,"
        " sum(estimated_tokens)::float, sum(estimated_nanos)::float"
        f" from burn.spend where day between %s and %s group by {groups}"
    )
    rows = connection.execute(query.encode(), [selection.since or date.min, selection.until or date.max]).fetchall()
    machines: dict[str, str] = {}
    if by == "machine":
        machines = dict(connection.execute("select machine, machine || ' ' || name from burn.machine_status"))
    found = []
    for person, machine, project, host, model, day, *figures in rows:
        tokens, nanos, assumed, estimate, estimated_nanos = map(round, figures)
        noon = round(datetime.combine(day, time(12)).timestamp() * 1000)
        # The kinds of token are not kept, so all of them stand as input, and no report shows them apart.
        used = QuarterTotal(noon, model, (nanos + assumed) or None, input=tokens, assumed=assumed)
        machine = machines.get(machine) or machine
        found.append(Spending("", host, project, used, estimate, estimated_nanos, person=person, machine=machine))
    return found
