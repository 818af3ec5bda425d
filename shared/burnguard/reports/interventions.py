"""What burn has stopped and saved, added up from the journal."""

from collections import defaultdict
from collections.abc import Container
from typing import NamedTuple

from burnguard.breaker.limits import LIMITS
from burnguard.events import Record, Saved
from burnguard.reports.audit import Outcome, outcome_of
from burnguard.store.journal import Damage, Journal


class Stopped(NamedTuple):
    cause: str  # A limit's title, or a guard's rule.
    outcome: Outcome
    times: int
    sessions: int
    last_at: int


class Interventions(NamedTuple):
    stopped: list[Stopped]
    saves: list[tuple[int, Saved]]  # Those made before destructive commands, with their times, the latest first.
    warnings: list[str]


def interventions(journal: Journal, start: int, end: int, sessions: Container[str] | None = None) -> Interventions:
    records: dict[tuple[str, Outcome], list[tuple[int, str]]] = defaultdict(list)
    saves, warnings = [], []
    for item in journal.items():
        if isinstance(item, Damage):
            warnings.append(f"journal/{item}, so stops and saves may be missing")
        elif start <= item.at < end and (sessions is None or item.event.session in sessions):
            if isinstance(item.event, Saved) and item.event.cause == "command":
                saves.append((item.at, item.event))
            elif ruling := _ruling(item):
                records[ruling].append((item.at, item.event.session))
    stopped = [
        Stopped(*ruling, len(found), len({session for _, session in found}), max(found)[0])
        for ruling, found in records.items()
    ]
    stopped.sort(key=lambda each: (each.outcome == "shadow", -each.times))
    return Interventions(stopped, saves[::-1], warnings)


def _ruling(record: Record) -> tuple[str, Outcome] | None:
    """The finding that refused a request, or else one that would have outside shadow mode."""
    findings = record.decision.findings if record.decision else ()
    stops = [finding for finding in findings if finding.verdict == "STOP" and not finding.lifted]
    if not stops:
        return None
    first = max(stops, key=lambda finding: finding.refuses)
    return LIMITS[first.limit].title if first.limit in LIMITS else f"rule {first.limit}", outcome_of(first)
