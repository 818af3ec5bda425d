"""`burn policy calibrate`."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from burnguard import cards
from burnguard.commands._common import duration, json_option, print_json
from burnguard.commands._history import progress_bar, warn
from burnguard.commands._layout import table_lines
from burnguard.commands._output import print_lines
from burnguard.commands._policy_edit import edit_policy
from burnguard.gateway import Gateway

if TYPE_CHECKING:
    from burnguard.reports.past.calibrate import Calibration, Levels

SHOWN = 5


@click.command()
@click.option("--since", type=duration, metavar="TIME", help="Only sessions active so far back, such as 30d.")
@click.option("--write", is_flag=True, help="Put the proposed thresholds into your policy.")
@json_option
def calibrate(since: int | None, write: bool, as_json: bool) -> None:
    """Propose thresholds from your own history.

    It shows which of your past sessions each would have stopped.
    """
    from burnguard.reports.past import calibrate as calibration
    from burnguard.reports.past.events import read_history

    gateway = Gateway()
    policy = gateway.policy_file.load()
    with progress_bar() as progress:
        history = read_history(policy, progress=progress, since=gateway.clock() - since if since else 0)
    with progress_bar("Replaying") as progress:
        report = calibration.calibrate(history, policy, progress)

    def change(keys: dict[str, Any]) -> None:
        for limit, levels in report.thresholds.items():
            keys.setdefault("thresholds", {}).setdefault(limit, {}).update(levels)

    if write and report.thresholds:
        edit_policy(gateway.home, change)
        gateway.record()
        report.written = True
    if as_json:
        print_json(report)
    else:
        print_lines(_lines(report, calibration.ENOUGH))
        warn(report.warnings)


def _lines(report: "Calibration", enough: int) -> Iterator[str]:
    if not report.session_count:
        yield "Found no sessions, so the thresholds stay as they are."
        return
    yield f"From {report.session_count:,} sessions. Levels are warn / stop.\n"
    headers = ["Limit", "Ordinary", "Now", "Stops", "Proposed", "Would stop"]
    rows = (
        [
            each.limit,
            "-" if each.ordinary is None else cards.show_figure(each.limit, each.ordinary),
            *(_levels(each.limit, each.now), f"{each.stopped_now:,}"),
            "same" if each.proposed == each.now else _levels(each.limit, each.proposed),
            f"{len(each.would_stop):,}",
        ]
        for each in report.proposals
    )
    yield from table_lines(headers, rows, right=range(1, len(headers)))
    yield f"\nOrdinary is your highest figure that is no outlier. It takes {enough} sessions to tell."
    stopped = []
    for each in report.proposals:
        for one in each.would_stop[:SHOWN]:
            peak = cards.show_figure(each.limit, one.peak)
            stopped.append([each.limit, one.session[:13], one.project[:20], one.began[:10], peak])
        if more := each.would_stop[SHOWN:]:
            stopped.append([each.limit, f"{len(more):,} more", "see --json", "", ""])
    if stopped:
        yield from ["", *table_lines(["Would stop", "Session", "Project", "Began", "Peak"], stopped, right=[4])]
    if report.written:
        yield "\nWrote the proposed thresholds to your policy."
    else:
        todo = "To adopt them: burn policy calibrate --write" if report.thresholds else "There is nothing to change."
        yield f"\nNothing was written. {todo}"


def _levels(limit: str, levels: "Levels") -> str:
    return " / ".join(cards.show_figure(limit, level).removesuffix(".00") for level in (levels.warn, levels.stop))
