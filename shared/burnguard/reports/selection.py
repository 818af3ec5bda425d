"""The part of the usage that a report is asked for: some days, projects, hosts or models."""

import os
import re
from collections.abc import Callable, Collection
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

from burnguard.errors import BurnError
from burnguard.guards.project import project_folder
from burnguard.hosts import HOSTS
from burnguard.reports.all_usage import Spending

_EARLIEST, _LATEST = date(1971, 1, 1), date(3000, 1, 1)
_MOST_NAMED = 8


class Chosen(NamedTuple):
    spending: list[Spending]
    of_hosts: list[Spending]  # All that the chosen hosts used, on any day, project and model.
    matched: dict[str, list[str]]  # By filter, the names that it matched.
    warnings: list[str]


class Selection(NamedTuple):
    """Days are local, and both ends are included. A filter with several values takes what matches any of them."""

    since: date | None = None
    until: date | None = None
    projects: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    models: tuple[str, ...] = ()

    @property
    def start(self) -> int:
        return _midnight(self.since) if self.since else 0

    @property
    def end(self) -> int:
        return _midnight(min(self.until or _LATEST, _LATEST) + timedelta(days=1))

    def choose(self, everything: list[Spending]) -> Chosen:
        matched, warnings = dict[str, list[str]](), list[str]()

        def keep(
            spending: list[Spending],
            kind: str,
            values: tuple[str, ...],
            name_of: Callable[[Spending], str],
            matching: Callable[[str, Collection[str]], list[str]],
        ) -> list[Spending]:
            if not values:
                return spending
            known, names = {name_of(spent) or "unknown" for spent in everything}, set[str]()
            for value in values:
                names.update(found := matching(value, known))
                if not found:
                    warnings.append(f"no {kind} in the history matches {value!r}{_listed(known)}")
            matched[kind] = sorted(names)
            return [spent for spent in spending if (name_of(spent) or "unknown") in names]

        of_hosts = keep(everything, "host", self.hosts, lambda spent: spent.host, _hosts_named)
        spending = keep(of_hosts, "project", self.projects, lambda spent: spent.project, _projects_named)
        spending = keep(spending, "model", self.models, lambda spent: spent.used.model, _models_named)
        start, end = self.start, self.end
        return Chosen([spent for spent in spending if start <= spent.used.at < end], of_hosts, matched, warnings)


EVERYTHING = Selection()


def _midnight(day: date) -> int:
    return round(datetime.combine(min(max(day, _EARLIEST), _LATEST), time()).timestamp() * 1000)


def _listed(known: Collection[str]) -> str:
    more = f" and {len(known) - _MOST_NAMED:,} more" if len(known) > _MOST_NAMED else ""
    return f"; it has {', '.join(sorted(known)[:_MOST_NAMED])}{more}" if known else ""


def _hosts_named(value: str, known: Collection[str]) -> list[str]:
    """A host's name takes in the calls of it that only the proxy saw, as it does in a budget."""
    from burnguard.breaker.spending import host_of

    found = [host for host in known if value.lower() in (host.lower(), host_of(host))]
    if not found and value.lower() not in HOSTS:
        raise BurnError(f"no host is called {value!r}; choose from {', '.join(sorted({*HOSTS, *known}))}")
    return found


def _projects_named(value: str, known: Collection[str]) -> list[str]:
    """By a project's name or git remote, or else by a folder: one in any of its worktrees, or one above it."""
    from burnguard.breaker.spending import is_within

    if named := [root for root in known if value in (os.path.basename(root), None if os.path.isabs(root) else root)]:
        return named
    path = os.path.abspath(os.path.expanduser(value))
    folders = (project_folder(path), path) if value else ()
    return [root for root in known if any(is_within(root, folder) for folder in folders)]


def _models_named(value: str, known: Collection[str]) -> list[str]:
    """By its whole name, with or without a date, or else by any part of it."""
    whole = re.compile(rf"{re.escape(value)}(?:[-@]\d{{4}}-?\d\d-?\d\d)?", re.IGNORECASE)
    exact = [model for model in known if whole.fullmatch(model)]
    return exact or [model for model in known if value and value.lower() in model.lower()]
