"""`burn usage --team`."""

from functools import cache
from pathlib import Path
from typing import Any

import click
import msgspec

from burnguard.commands._history import warn
from burnguard.commands._output import print_json
from burnguard.commands._usage_view import show
from burnguard.gateway import Gateway
from burnguard.reports.all_usage import Spending
from burnguard.reports.budget import CapStanding
from burnguard.reports.selection import Selection
from burnguard.reports.usage import Grouping, UsageReport, summarise
from burnguard.team import budgets, database, sync, usage
from burnguard.text import plain

_NOT_IN_TOTALS = ("input", "cacheWrite", "cacheRead", "output", "responses")


def report_on_team(by: Grouping, selection: Selection, html: Path | None, as_json: bool) -> None:
    if by in usage.NOT_KEPT:
        raise click.UsageError(f"the team's database keeps daily totals, so --team cannot group by {by}")
    gateway, selection = Gateway(), usage.with_remotes(selection)
    address = sync.address(gateway)
    sync.sync_if_member(gateway, "report")
    with database.opened(address) as connection:

        @cache
        def spending_by(grouping: Grouping) -> list[Spending]:
            if html and grouping == "model":  # The page needs the days in any case, and they keep the models apart.
                return spending_by("day")
            return usage.spending(connection, grouping, selection)

        report = summarise(spending_by(by), [], by, selection)
        if html:
            from burnguard.commands._usage_page import usage_page

            groupings: list[Grouping] = [by, "person", "project", "model", "machine"]
            caps = _budgets_section(budgets.budgets(connection))
            html.write_text(usage_page(spending_by, [], selection, groupings, budgets=caps), encoding="utf-8")
    if as_json:
        print_json(_as_json(report))
        return
    if html:
        click.echo(f"Wrote {plain(str(html))}")
    elif report.rows or report.filters or report.since or report.until:
        show(report, is_of_team=True)
    else:
        click.echo("No machine has reported any usage to the team yet.")
    warn(report.warnings)


def _budgets_section(standing: list[budgets.Budget]) -> str:
    from burnguard.commands._usage_page import budgets_section

    caps = [
        CapStanding(each.period, None, each.person or "the team", "usd", each.cap_usd, each.spent_usd, 0, 0, {})
        for each in standing
        if each.cap_usd
    ]
    return budgets_section(caps) if caps else ""


def _as_json(report: UsageReport) -> dict[str, Any]:
    keys: dict[str, Any] = msgspec.to_builtins(report)
    for row in (keys["total"], *keys["rows"]):
        for key in _NOT_IN_TOTALS:
            del row[key]
    return keys
