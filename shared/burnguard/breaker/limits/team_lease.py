"""One budget across machines. The team's database leases each machine a part of it, so that decisions stay local.

A machine whose lease has merely run out is not refused here. The gateway first has it renewed, and records either the
database's answer or an outage. `lack` tells the gateway when.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from burnguard import events as e
from burnguard.breaker import team_syncs, team_totals
from burnguard.breaker.context import Attempt, SessionContext
from burnguard.breaker.limits import shared
from burnguard.breaker.limits.schema import IN_DOLLARS, Cause, Gauge, Limit, budget_gauge
from burnguard.breaker.team_totals import Membership
from burnguard.policy import OFFLINE_USD, Policy

# These are in milliseconds.
_SLOW_TRY = 1000
_PAUSE_AFTER_SLOW_TRY = 10_000
_OUTAGE_IS_CURRENT_FOR = 90_000  # After that the machine tries the database again before it spends past its lease.

_ADMINISTRATOR = "the team's administrator"  # Nobody can lift these limits on their own machine.
SO_FAR = {"day": "today", "month": "this month"}
# The subjects of findings. They are stored, so they never change.
_ALL_LEASED = "leased"
_NEVER_SYNCED = "new"
_OFFLINE = "offline"
_OUTAGES: dict[str, str] = {
    "unreachable": "the team's database cannot be reached",
    "slow": "the team's database did not answer in time",
    "refused": "the team's database refuses this machine",
    "schema": "the team's database needs `burn team setup`, or a newer burn",
    "address": "the address of the team's database is invalid",
    "driver": "burn was installed without its extra `team`",
    "unrecorded": "burn cannot sync until it can write to its journal again",
}


class Lack(NamedTuple):
    """A request cannot be judged until the database has been asked."""

    needed: int  # Nanodollars.
    tried_at: int  # As in `Membership`.


def subject_of(person: str, period: e.TeamPeriod) -> str:
    return f"{person}, {SO_FAR[period]}" if person else SO_FAR[period]


def alert(verdict: e.Verdict, person: str, period: e.TeamPeriod, spent: int, cap: int) -> e.Finding:
    """What `onWarn` or `onStop` is told on the machine that the database has chosen."""
    finding = e.Finding(BUDGET.name, verdict, spent, cap, subject=subject_of(person, period))
    return replace(finding, enforced=True, fixed_by=_ADMINISTRATOR) if verdict == "STOP" else finding


def lack(member: Membership, policy: Policy, needed: int, now: int, waits_since: int) -> Lack | None:
    """None if a request of this price can be judged now: a lease covers it, or the database has had its chance."""
    leases = (team_totals.current(member, lease, now) for lease in member.leases)
    if member.number and all(team_totals.room_left(member, lease) > needed for lease in leases):
        return None
    is_refused, is_fresh = any(_without_lease(member, policy, needed, now)), waits_since <= member.tried_at <= now
    if member.outage:
        # Another try is worth a wait if it may spare a refusal, unless the last one has just kept a request waiting.
        was_slow = member.outage_at - member.outage.began > _SLOW_TRY
        holds_for = _OUTAGE_IS_CURRENT_FOR if not is_refused else _PAUSE_AFTER_SLOW_TRY * was_slow
        if is_fresh or 0 <= now - member.outage_at < holds_for:
            return None
    return None if is_fresh and is_refused else Lack(needed, member.tried_at)


def is_running_low(member: Membership) -> bool:
    """Whether to renew ahead of need."""
    return any(lease.room and 2 * team_totals.room_left(member, lease) < lease.room for lease in member.leases)


def _offline_allowance(member: Membership, policy: Policy) -> int:
    usd = policy.team.offline_usd
    if usd is None:
        usd = 0 if member.outage and member.outage.is_under_ci else OFFLINE_USD
    return round(usd * e.NANOS_PER_USD)


def caps(member: Membership, now: int) -> Iterator[tuple[e.TeamPeriod, e.TeamCap]]:
    """Each cap, with what had been spent at the last sync and what this machine has spent since."""
    for granted in member.leases:
        lease = team_totals.current(member, granted, now)
        since = lease.room - team_totals.room_left(member, lease)
        for cap in granted.caps:
            yield lease.period, e.TeamCap(cap.person, cap.nanos, cap.spent * (lease is granted) + since)


def _cap_gauges(member: Membership, asked: int, now: int) -> Iterator[Gauge]:
    for period, cap in caps(member, now):
        gauge = budget_gauge(BUDGET.name, cap.spent, cap.nanos, asked)
        gauge.subject, gauge.fixed_by = subject_of(cap.person, period), _ADMINISTRATOR
        yield gauge


def _without_lease(member: Membership, policy: Policy, asked: int, now: int) -> Iterator[Gauge]:
    """A gauge for each lease that does not cover the request, if no more is to be had."""
    if not member.number and member.outage:
        yield Gauge(LEASE.name, 0, None, 0, always_enforced=True, subject=f"{_NEVER_SYNCED} {member.outage.reason}")
    for granted in member.leases:
        lease = team_totals.current(member, granted, now)
        if (beyond := -team_totals.room_left(member, lease)) + asked < 0:
            continue
        if member.outage:
            spent, allowance = team_totals.spent_offline(member, lease) + beyond, _offline_allowance(member, policy)
            if spent + asked >= allowance:
                yield Gauge(LEASE.name, spent, None, allowance, asked, True, f"{_OFFLINE} {member.outage.reason}")
        elif lease is granted and beyond + asked >= lease.unleased:
            yield Gauge(LEASE.name, beyond, None, lease.unleased, asked, True, _ALL_LEASED)


def _membership(context: SessionContext, attempt: Attempt) -> Membership | None:
    return context.state.get(Membership)


def _budget_gauges(context: SessionContext, attempt: Attempt) -> Iterable[Gauge]:
    member = context.state.get(Membership)
    return list(_cap_gauges(member, attempt.nanos, context.now)) if member and member.is_on else ()


def _lease_gauges(context: SessionContext, attempt: Attempt) -> Iterable[Gauge]:
    member = context.state.get(Membership)
    if not (member and member.is_on):
        return ()
    gauge = next(_without_lease(member, context.policy, attempt.nanos, context.now), None)
    if gauge is None or any(cap.reaches_stop for cap in _budget_gauges(context, attempt)):
        return ()  # A spent cap is the better reason.
    gauge.fixed_by = _ADMINISTRATOR
    return (gauge,)


def _lease_words(finding: e.Finding) -> str:
    kind, _, reason = finding.subject.partition(" ")
    if kind == _ALL_LEASED:
        return "team budget: what remains of it is leased to other machines, until they spend it or go idle"
    if kind == _NEVER_SYNCED:
        return f"team budget: this machine has no lease yet, and {_OUTAGES.get(reason, reason)}"
    allowance = f" and the {IN_DOLLARS.show(finding.threshold)} allowed offline" if finding.threshold else ""
    return f"team budget: {_OUTAGES.get(reason, reason)}, and this machine has spent its lease{allowance}"


BUDGET: Limit = Limit(
    name="teamBudget",
    title="team budget",
    unit=IN_DOLLARS,
    after_figure="at list prices",
    gauges=_budget_gauges,
    stops="work",
    may_fire=_membership,
    shared_by=shared.by_all,
    opt_in=True,
    blind_spot=shared.needs_prices,
    resume_option="--for 30m",
    announced_for_each=lambda _, finding: finding.subject,
    cause=lambda *_: Cause(),
    is_alerted_here=lambda _: False,  # The database chooses one machine to run `onWarn` and `onStop`.
    observers={
        e.TeamSwitch: team_syncs.note_switch,
        e.TeamSync: team_syncs.note_sync,
        e.Leased: team_syncs.note_leased,
        e.TeamOutage: team_syncs.note_outage,
    },
)

LEASE: Limit = Limit(
    name="teamLease",
    title="team budget",
    unit=IN_DOLLARS,
    after_figure="past this machine's lease",
    words=_lease_words,
    gauges=_lease_gauges,
    stops="work",
    may_fire=_membership,
    shared_by=shared.by_all,
    opt_in=True,
    resume_option="--for 30m",
    cause=lambda *_: Cause(),
    is_alerted_here=lambda finding: finding.subject != _ALL_LEASED,
)

NAMES = (BUDGET.name, LEASE.name)
