import gc
import os
import time
from datetime import date
from typing import get_args

import click

from burnguard.commands._common import console, json_option, print_json, table
from burnguard.commands._history import day, progress_bar, warn
from burnguard.events import NANOS_PER_USD
from burnguard.reports.common import LIST_PRICES, money
from burnguard.reports.usage import Grouping, SessionRow, UsageReport, UsageRow, usage
from burnguard.store.home import state_dir
from burnguard.text import count, dollars, plain
from burnguard.usage.transcripts import folder_variables


@click.command()
@click.option("--by", type=click.Choice(get_args(Grouping)), default="day", show_default=True, help="How to group it.")
@click.option("--since", type=day, metavar="DAY", help="The first day: 2026-09-30, today, yesterday, 7d or 2w.")
@click.option("--until", type=day, metavar="DAY", help="The last day.")
@json_option
def command(by: Grouping, since: date | None, until: date | None, as_json: bool) -> None:
    """Show tokens and list dollars over all history, in local time.

    It reads the hosts' transcripts and burn's journal, and keeps the counts, so they outlive the transcripts.
    """
    if since and until and since > until:
        raise click.UsageError(f"--since {since} is after --until {until}")
    gc.disable()  # Nothing here makes reference cycles, and looking for them would take a tenth of the time.
    with progress_bar() as progress:
        report = usage(state_dir(), by, since, until, progress=progress)
    if as_json:
        print_json(report)
    else:
        _show(report)
        warn(report.warnings)


def _show(report: UsageReport) -> None:
    out, total = console(), report.total
    if not report.rows:
        nothing = f"No usage found. If your transcripts are elsewhere, set {folder_variables()}."
        out.print("No usage on those days." if report.since or report.until else nothing)
        return
    if report.by == "session":
        headers = ["Session", "Project", "Last day", "Tokens", "USD"]
    else:
        headers = ["Week of" if report.by == "week" else report.by.title(), "Input", "Write", "Read", "Output"]
        headers += ["Tokens", "USD"]
    grid = table(
        headers,
        (_row(row, report.by) for row in [*report.rows, total]),
        right=headers[-6:] if len(headers) > 5 else headers[-2:],
    )
    grid.rows[-1].style = "bold"
    out.print(grid)
    out.print()
    if total.unpriced_tokens:
        models = f"model{'s' * (len(report.unpriced_models) > 1)}: {', '.join(report.unpriced_models)}"
        out.print(plain(f"{count(total.unpriced_tokens)} tokens have no price ({models})."))
    if report.assumed_models:
        from burnguard.usage.price_notes import about_assumed

        providers = {each.model: each.provider or "" for each in report.assumed_models}
        *words, line = about_assumed(providers, time.time_ns() // 10**6)
        out.print("\n".join(words))
        out.print(line, soft_wrap=True)
    if total.estimated_tokens:
        price = f" (~{dollars(total.estimated_usd * NANOS_PER_USD)})" if total.estimated_usd else ""
        out.print(f"Calls that reported no usage add an estimated {count(total.estimated_tokens)} tokens{price}.")
    out.print(LIST_PRICES if report.by == "session" else f"Write and Read are the prompt cache's. {LIST_PRICES}")


def _row(row: UsageRow, by: Grouping) -> list[str]:
    figures = [count(row.tokens), money(row) + "+" * (0 < row.unpriced_tokens < row.tokens)]
    if isinstance(row, SessionRow):
        return [row.key, os.path.basename(row.project)[:11], row.last_day, *figures]
    if by == "session":
        return ["Total", "", "", *figures]
    name = "Total" if row.key == "total" else row.key
    return [name, *map(count, (row.input, row.cache_write, row.cache_read, row.output)), *figures]
