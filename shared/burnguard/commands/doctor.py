from collections.abc import Sequence

import click

from burnguard.commands._common import console, json_option, print_json
from burnguard.commands._wiring import hosts_argument, named
from burnguard.errors import BurnError
from burnguard.gateway import Gateway
from burnguard.setup import wiring
from burnguard.setup.doctor import Diagnosis, doctor
from burnguard.setup.wiring.contract import Scope
from burnguard.text import plain

_MARKS = {"ok": ("ok", "green"), "warn": ("warn", "yellow"), "fail": ("FAIL", "bold red")}


@click.command()
@hosts_argument
@click.option("--require-enforce", is_flag=True, help="Also fail if runaways only get a warning (shadow mode).")
@json_option
def command(names: Sequence[str], require_enforce: bool, as_json: bool) -> None:
    """Check that burn would really stop your agents, and exit 1 if not.

    It checks the policy and burn's files, and sends a test call that must be refused through each installed hook. A
    HOST that you name must be wired.
    """
    scope = Scope.here()
    report = doctor(Gateway(), scope, named(names, wiring.installed()), require_enforce=require_enforce)
    if as_json:
        print_json(report)
    else:
        _show(report)
    if not report.ok:
        raise BurnError(f"{sum(check.state == 'fail' for check in report.checks)} check(s) failed")


def _show(report: Diagnosis) -> None:
    from rich.table import Table
    from rich.text import Text

    grid = Table.grid(padding=(0, 2))
    for _ in range(3):
        grid.add_column(overflow="fold")
    for check in report.checks:
        fix = f"\nFix: {plain(check.fix)}" if check.fix else ""
        grid.add_row(Text(*_MARKS[check.state]), check.subject, Text(plain(check.text.replace("\n", " ")) + fix))
    console().print(grid)
