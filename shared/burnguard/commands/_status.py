"""Gather and print `burn status`. People run it often, so it loads neither click nor rich."""

import os

from burnguard import hosts
from burnguard.breaker.limits.period_budget import folders_to_track
from burnguard.commands._output import print_json, print_lines
from burnguard.gateway import Gateway
from burnguard.guards.project import checkout
from burnguard.reports.status import Status, status
from burnguard.store.holds import Holds
from burnguard.store.last_call import last_called


def run(session: str = "", *, everything: bool = False, as_json: bool = False) -> None:
    gateway = Gateway()
    prepare(gateway)
    if as_json:
        print_json(gather(gateway, True, session))
    else:
        show(gateway, everything, session)


def show(gateway: Gateway, everything: bool = False, only: str = "", *, next_steps: bool = True) -> None:
    from burnguard.commands._status_view import Screen

    print_lines(Screen(gateway, gather(gateway, everything, only), detail=bool(only)).whole(next_steps=next_steps))


def prepare(gateway: Gateway) -> None:
    if Holds(gateway.home).names():
        from burnguard.gateway import holds  # It loads the guards.

        holds.tidy(gateway)
    count_history(gateway)


def count_history(gateway: Gateway) -> None:
    """The caps then show what `burn usage` does."""
    if not folders_to_track(gateway.policy(checkout(os.getcwd()))):
        return
    from burnguard.gateway import history

    if history.is_worth_importing(gateway.home, gateway.policy()):
        from burnguard.commands._history import progress_bar, warn
        from burnguard.history_import import import_history

        with progress_bar() as progress:
            warnings = import_history(gateway, progress=progress)
        warn(warnings)


def gather(gateway: Gateway, everything: bool, only: str) -> Status:
    report = status(gateway, everything, only, checkout(os.getcwd()))
    for host in hosts.manifests():
        if os.path.isdir(host.folder(os.environ)) or last_called(gateway.home, host.name):
            from burnguard.setup import upgrades
            from burnguard.setup.wiring import remembered
            from burnguard.setup.wiring.contract import Scope

            if host.asks_for_trust:
                report.warnings += remembered.warnings(host, Scope.here(), gateway.home)
            problems = upgrades.problems(host, gateway, Scope.here())
            report.warnings += (f"{problem.text}. See `burn doctor`." for problem in problems)
    return report
