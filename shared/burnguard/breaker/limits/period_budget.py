"""The user's caps for a day, a week and a month, in tokens and in dollars: on the machine, a project or a host."""

from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import PurePath
from typing import NamedTuple

from burnguard import events as e
from burnguard.breaker import spending
from burnguard.breaker.context import Attempt, SessionContext
from burnguard.breaker.limits import shared
from burnguard.breaker.limits.schema import IN_DOLLARS, IN_TOKENS, Cause, Gauge, Limit, Unit, budget_gauge
from burnguard.breaker.pieces import Flight, Machine, Session
from burnguard.breaker.spending import EVERYWHERE, Measure
from burnguard.breaker.state import State
from burnguard.policy import Caps, Policy
from burnguard.policy.merging import LOWER_WINS, MergeRule


class Period(NamedTuple):
    name: str
    so_far: str
    longest: int  # With the hour that the end of summer time adds.

    def span(self, starts: e.Starts) -> tuple[int, int]:
        start: int = getattr(starts, self.name)
        return start, start + self.longest


DAY = Period("day", "today", e.DAY + e.HOUR)
WEEK = Period("week", "this week", 7 * e.DAY + e.HOUR)
MONTH = Period("month", "this month", 31 * e.DAY + e.HOUR)
PERIODS = (DAY, WEEK, MONTH)

_UNITS: dict[Measure, Unit] = {"tokens": IN_TOKENS, "nanos": IN_DOLLARS}
_SUFFIXES: dict[Measure, str] = {"tokens": "Tokens", "nanos": "Usd"}  # Of the policy's keys and the limits' names.
_AFTER_FIGURE: dict[Measure, str] = {"tokens": "tokens", "nanos": "at list prices"}
_PRIVATE = MergeRule(lambda user, _: user, "only your own policy can name a project or a host", lambda user, _: user)


def cap_of(caps: Caps, period: Period, measure: Measure) -> int | None:
    return _UNITS[measure].whole(getattr(caps, _field_of(period, measure)))


def _field_of(period: Period, measure: Measure) -> str:
    """The name of the cap in `Caps`, such as `day_usd`."""
    return f"{period.name}_{_SUFFIXES[measure].lower()}"


def folders_to_track(policy: Policy) -> tuple[str, ...]:
    """The folders whose spending the policy's caps read. There are none unless some period has a cap."""
    budget = policy.budget
    if not (budget.projects or budget.hosts):
        return (EVERYWHERE,) if _caps_a_period(budget) else ()
    folders = [folder for folder, caps in budget.projects.items() if _caps_a_period(caps)]
    return (EVERYWHERE, *folders) if folders or any(map(_caps_a_period, (budget, *budget.hosts.values()))) else ()


def _caps_a_period(caps: Caps) -> bool:
    return bool(
        caps.day_usd or caps.day_tokens or caps.week_usd or caps.week_tokens or caps.month_usd or caps.month_tokens
    )


def spent(
    state: State, starts: e.Starts, period: Period, measure: Measure, folder: str = EVERYWHERE, host: str = ""
) -> int:
    """What counts against a cap on the machine, a folder or a host, since the period began or the count was reset."""
    return _spent(state, state.get(Machine) or Machine(), starts, period, measure, folder, host)


def _spent(
    state: State, machine: Machine, starts: e.Starts, period: Period, measure: Measure, folder: str, host: str
) -> int:
    if not (folder or host):
        return _on_machine(state, machine, period.name + _SUFFIXES[measure], measure, *period.span(starts))
    amount = sum(spending.in_folder(state, folder, host, measure, *period.span(starts)).values())
    if (floor := machine.folder_floors.get(folder, {}).get(f"{measure} {host}")) is None:
        return amount
    return max(0, min(amount, spending.running_total(state, folder, host, measure) - floor))


def _on_machine(state: State, machine: Machine, limit: str, measure: Measure, start: int, end: int) -> int:
    return spending.on_machine(state, measure, start, end, machine.floors.get(limit))


def _with_hosts(gauge: Gauge, context: SessionContext, period: Period, measure: Measure, folder: str) -> Gauge:
    """A STOP says which hosts spent it. The first release's did not, and its records have no start of the week."""
    if gauge.reaches_stop and context.starts.week:
        hosts = spending.in_folder(context.state, folder, "", measure, *period.span(context.starts))
        spenders = ((host or "unknown", amount) for host, amount in hosts.items() if amount > 0)
        gauge.by_host = tuple(sorted(spenders, key=lambda each: (-each[1], each[0])))
    return gauge


def _machine_limit(period: Period, measure: Measure) -> Limit:
    name, unit = period.name + _SUFFIXES[measure], _UNITS[measure]
    key = _field_of(period, measure)

    def gauges(context: SessionContext, attempt: Attempt) -> Iterable[Gauge]:
        if (level := getattr(context.policy.budget, key)) is None:
            return ()
        start, end = period.span(context.starts)
        value = _on_machine(context.state, context.machine, name, measure, start, end)
        gauge = budget_gauge(name, value, round(level * unit.scale), getattr(attempt, measure))
        if context.machine.prices and measure == "nanos":
            gauge.assumed = spending.has_assumed(context.state, EVERYWHERE, "", start, end)
        return (_with_hosts(gauge, context, period, measure, EVERYWHERE),)

    def cause(context: SessionContext, finding: e.Finding) -> Cause:
        return Cause(f"{period.span(context.starts)[0]} {context.machine.floors.get(name)}", period.longest)

    return Limit(
        name=name,
        title=f"{period.name} budget",
        unit=unit,
        after_figure=f"{_AFTER_FIGURE[measure]} {period.so_far}",
        gauges=gauges,
        stops="work",
        is_on=lambda policy: getattr(policy.budget, key),
        shared_by=shared.by_all,
        opt_in=True,
        blind_spot=shared.needs_prices if measure == "nanos" else shared.needs_usage,
        reset=shared.reset_machine_count(name, spending.MACHINE_SERIES[measure]),
        resume_option="--for 30m",
        common_to=shared.every_session,
        cause=cause,
        section="budget",
        keys={name: LOWER_WINS},
    )


def _project_gauges(measure: Measure, context: SessionContext, attempt: Attempt) -> Iterable[Gauge]:
    if not (projects := context.policy.budget.projects):
        return ()
    return [
        _with_hosts(gauge, context, period, measure, folder)
        for folder, caps in projects.items()
        if spending.is_within(context.session.folder, folder)
        for period, gauge in _gauges_of(caps, context, attempt, measure, folder, "")
    ]


def _host_gauges(measure: Measure, context: SessionContext, attempt: Attempt) -> Iterable[Gauge]:
    if not (hosts := context.policy.budget.hosts):
        return ()
    return [
        gauge
        for host in spending.hosts_of(context.session)
        if host in hosts
        for _, gauge in _gauges_of(hosts[host], context, attempt, measure, EVERYWHERE, host)
    ]


def _gauges_of(
    caps: Caps, context: SessionContext, attempt: Attempt, measure: Measure, folder: str, host: str
) -> Iterator[tuple[Period, Gauge]]:
    for period in PERIODS:
        if (cap := cap_of(caps, period, measure)) is not None:
            value = _spent(context.state, context.machine, context.starts, period, measure, folder, host)
            gauge = budget_gauge(_narrow_name(host, measure), value, cap, getattr(attempt, measure))
            gauge.subject = subject_of(folder, host, period)
            gauge.group = host or folder
            if context.machine.prices and measure == "nanos":
                gauge.assumed = spending.has_assumed(context.state, folder, host, *period.span(context.starts))
            yield period, gauge


def subject_of(folder: str, host: str, period: Period) -> str:
    return f"{host or PurePath(folder).name or folder}, {period.so_far}"


def _narrow_cause(kind: str, context: SessionContext, finding: e.Finding) -> Cause:
    """The subject names the host and the period, but two projects can have one name."""
    period = next((each for each in PERIODS if finding.subject.endswith(each.so_far)), DAY)
    covering = (
        folder for folder in context.policy.budget.projects if spending.is_within(context.session.folder, folder)
    )
    named = (folder for folder in covering if subject_of(folder, "", period) == finding.subject)
    folder = EVERYWHERE if kind == "host" else next(named, EVERYWHERE)
    resets = sum(context.machine.folder_floors.get(folder, {}).values())
    return Cause(f"{period.span(context.starts)[0]} {resets} {folder}", period.longest)


def _projects_of_call(context: SessionContext, flight: Flight) -> list[str]:
    session = context.state.get(Session, flight.session) or Session()
    return [folder for folder in context.policy.budget.projects if spending.is_within(session.folder, folder)]


def _hosts_of_call(context: SessionContext, flight: Flight) -> list[str]:
    return [*spending.hosts_of(context.state.get(Session, flight.session) or Session())]


def _narrow_name(host: str, measure: Measure) -> str:
    return ("host" if host else "project") + _SUFFIXES[measure]


def _reset_projects(measure: Measure, state: State, id: str, session: Session, now: int) -> None:
    for folder in state.edit(Machine).tracked:
        if folder and spending.is_within(session.folder, folder):
            _count_from_now(state, measure, folder, "", now)


def _reset_hosts(measure: Measure, state: State, id: str, session: Session, now: int) -> None:
    for host in spending.hosts_of(session):
        _count_from_now(state, measure, EVERYWHERE, host, now)


def _count_from_now(state: State, measure: Measure, folder: str, host: str, now: int) -> None:
    machine = state.edit(Machine)
    total = spending.running_total(state, folder, host, measure)
    machine.folder_floors.setdefault(folder, {})[f"{measure} {host}"] = total
    machine.floors[_narrow_name(host, measure)] = now  # By this, the paused agents of other sessions notice the reset.


def _narrow_limit(kind: str, measure: Measure) -> Limit:
    gauges, reset = (_host_gauges, _reset_hosts) if kind == "host" else (_project_gauges, _reset_projects)
    return Limit(
        name=kind + _SUFFIXES[measure],
        title=f"{kind} budget",
        unit=_UNITS[measure],
        after_figure=_AFTER_FIGURE[measure],
        gauges=partial(gauges, measure),
        stops="work",
        is_on=lambda policy: policy.budget.hosts if kind == "host" else policy.budget.projects,
        shared_by=_hosts_of_call if kind == "host" else _projects_of_call,
        opt_in=True,
        blind_spot=shared.needs_prices if measure == "nanos" else shared.needs_usage,
        reset=partial(reset, measure),
        resume_option="--for 30m",
        common_to=shared.same_host if kind == "host" else shared.same_project,
        cause=partial(_narrow_cause, kind),
        section="budget",
        keys={f"{kind}s": _PRIVATE},
        announced_for_each=lambda _, finding: finding.subject,
    )


LIMITS = (
    *(_machine_limit(period, measure) for period in PERIODS for measure in spending.MEASURES),
    *(_narrow_limit(kind, measure) for kind in ("project", "host") for measure in spending.MEASURES),
)
