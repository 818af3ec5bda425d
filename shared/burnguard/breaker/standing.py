"""How a session stands between decisions, for reports and receipts."""

from collections.abc import Iterable
from functools import reduce

from msgspec.structs import replace

from burnguard.breaker.fold import best_coverage
from burnguard.breaker.gauges import Gauge, Panel
from burnguard.breaker.judge import conclude, lift
from burnguard.breaker.loops import COMPACTION_WINDOW_MS
from burnguard.breaker.pieces import HostCoverage, Session
from burnguard.breaker.state import State
from burnguard.events import Coverage, Decision, Value
from burnguard.limits import LIMITS
from burnguard.policy import Policy


class Counts(Value, frozen=True, omit_defaults=False, rename="camel"):
    """None is a figure that no door can see."""

    spawns: int | None
    depth: int | None
    tokens: int | None
    estimated_tokens: int


def coverage(doors: Iterable[HostCoverage]) -> Coverage:
    """The best that any of the doors sees of each plane, lowered where usage went unreported."""
    doors = list(doors)
    best = reduce(best_coverage, {door.coverage for door in doors}, Coverage())
    measured = any(door.measured for door in doors)
    if any(door.unreported or door.gaps for door in doors) or (measured and best.usage == "missing"):
        return replace(best, usage="estimated" if measured else "missing")
    return best


def planes(covered: Coverage) -> dict[str, str]:
    return {"spawns": covered.spawns, "depth": covered.depth, "usage": covered.usage}


def counts(session: Session, covered: Coverage) -> Counts:
    return Counts(
        None if covered.spawns == "missing" else session.spawns,
        None if covered.depth == "missing" else max(session.depths, default=0),
        None if covered.usage == "missing" else session.tokens,
        session.estimated,
    )


def gauges(panel: Panel) -> list[Gauge]:
    return [*panel.spawns(), *panel.depth(max(panel.session.depths, default=0)), *panel.spend(), *panel.plan()]


def limits_in_force(policy: Policy) -> list[str]:
    """One line for each limit that is on."""
    return [
        f"{LIMITS[gauge.limit].title}: "
        + ", ".join(
            f"{verb} at {LIMITS[gauge.limit].show(n)}"
            for verb, n in (("warns", gauge.warn), ("stops", gauge.stop))
            if n
        )
        + f" {LIMITS[gauge.limit].what}"
        for gauge in Panel(State(), "", Session(), policy, 0, 0).catalogue()
        if gauge.warn or gauge.stop
    ]


def standing(panel: Panel) -> Decision:
    """The figures as they are, and each limit that tripped for as long as the same request would trip it again."""
    tripped, now = dict(panel.session.tripped), [gauge for gauge in gauges(panel) if gauge.limit != "depth"]
    if panel.session.admission == "waiting":
        now += panel.storm()
    for gauge in now:
        if (last := tripped.pop(gauge.limit, None)) is not None:
            gauge.asked = last.asked
    levels = panel.policy.thresholds
    stops = {"depth": levels.depth.stop, "repeat": levels.repeat.stop, "compaction": levels.compaction.stop}
    if panel.now - panel.session.last_at >= COMPACTION_WINDOW_MS:
        tripped.pop("compaction", None)
    for last in tripped.values():
        if last.limit in stops:
            now.append(Gauge(last.limit, last.value, None, stops[last.limit], subject=last.subject))
        elif LIMITS[last.limit].gate == "request":
            now += (gauge for gauge in panel.compute(last.subject) if gauge.limit == last.limit)
    found = [finding for gauge in now if (finding := gauge.finding(panel.policy))]
    return conclude(lift(panel, found, once=False)[0])
