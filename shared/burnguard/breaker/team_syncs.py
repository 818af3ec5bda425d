"""Fold in the events of a machine's syncs with its team's database. `team/sync.py` records them."""

from msgspec.structs import replace

from burnguard import events as e
from burnguard.breaker import spending, team_totals
from burnguard.breaker.pieces import Charge, Machine, Session
from burnguard.breaker.state import State
from burnguard.breaker.team_totals import Membership, TeamDay, TeamImports

_DAYS_KEPT = 62
_MOST_TOKENS = 20


def switch_for(state: State, place: int | None) -> e.TeamSwitch | None:
    """The event that the journal lacks, if any. `place` is None for a process that names no team."""
    member = state.get(Membership)
    if place is None:
        return e.TeamSwitch() if member and member.is_on else None
    if member and member.is_on and member.place == place:
        return None
    is_copy = member is not None and member.place != place
    return e.TeamSwitch(is_on=True, place=place, copied_at=member.now if member and is_copy else None)


def note_switch(state: State, session: Session, event: e.TeamSwitch, now: int) -> None:
    member = state.edit(Membership)
    if event.copied_at is not None:  # The original keeps the id and the leases, and reports what was spent before.
        for day in member.totals:
            state.drop(TeamDay, "", str(day))
        for id in [id for id, _, _ in state.all(TeamImports)]:
            state.drop(TeamImports, id, "")
        state.put(member := Membership(offset=member.offset, now=member.now, counts_from=event.copied_at + 1))
    member.is_on, member.place = event.is_on, event.place or member.place


def note_sync(state: State, session: Session, event: e.TeamSync, now: int) -> None:
    member = state.edit(Membership)
    member.offset, member.now = event.offset, now + event.offset
    if member.counts_from is None:
        member.counts_from = event.counts_from
        _count_earlier_spending(state, member, event.counts_from - member.offset, now)
    if event.machine:
        _take_new_id(state, member, event.machine)
    _count_imports(state, member, event.shares_transcripts)
    _move_future_to_today(state, member)
    if event.sends_all:
        member.unsent = list(member.totals)
    for day in member.unsent:
        totals = state.edit(TeamDay, "", str(day))
        totals.sending = dict(totals.shares)
    member.totals_sent = dict(member.totals)
    member.tokens = [*member.tokens[:1], *member.tokens[1:][-_MOST_TOKENS:], event.token]
    team_totals.forget_old_pace(member)
    if event.gives_back:  # The machine stops counting on its leases before the database can grant them to another.
        member.leases = tuple(
            replace(lease, room=lease.room - max(0, team_totals.room_left(member, lease))) for lease in member.leases
        )
        member.gave_back_at = (state.get(Machine) or Machine()).decisions


def note_leased(state: State, session: Session, event: e.Leased, now: int) -> None:
    member = state.edit(Membership)
    if not member.machine:  # The state directory was emptied during the sync.
        return
    for earlier in member.leases if member.outage else ():
        lease = team_totals.current(member, earlier, now)
        spent = team_totals.spent_offline(member, lease) + max(0, -team_totals.room_left(member, lease))
        member.spent_offline[lease.period] = lease.starts, spent
    member.number, member.tokens, member.leases = event.number, member.tokens[-1:], event.leases
    member.outage, member.tried_at, member.synced_at = None, event.began, event.began
    for day in list(member.unsent):
        totals = state.edit(TeamDay, "", str(day))
        if totals.sending is not None:
            totals.sent, totals.sending = totals.sending, None
            if totals.sent == totals.shares:
                member.unsent.remove(day)
    for day in [day for day in member.totals if day < member.now // e.DAY - _DAYS_KEPT and day not in member.unsent]:
        del member.totals[day]
        state.drop(TeamDay, "", str(day))


def note_outage(state: State, session: Session, event: e.TeamOutage, now: int) -> None:
    member = state.edit(Membership)
    member.outage, member.outage_at, member.tried_at = event, now, event.began


def _count_earlier_spending(state: State, member: Membership, start: int, now: int) -> None:
    """A machine that joins brings what it has spent since `start`."""
    first_whole_quarter = start + -start % e.QUARTER
    for at in range(max(first_whole_quarter, now - now % e.QUARTER - spending.KEPT_MS), now + 1, e.QUARTER):
        for share, amount in spending.by_share(state, at, at + e.QUARTER).items():
            team_totals.add(state, at, share, amount)
    for id, _, charge in list(state.all(Charge)) if start < first_whole_quarter else ():
        is_in_time = start <= charge.at < first_whole_quarter
        if is_in_time and charge.counted and spending.counts_on_machine(state.get(Session, id) or Session(), charge):
            amount = e.Amount(charge.tokens.total + charge.estimate, charge.nanos or 0)
            team_totals.add(state, charge.at, spending.share_of(charge), amount)
    member.recent = {}  # Its first lease is small, whatever it has spent.


def _take_new_id(state: State, member: Membership, machine: str) -> None:
    """What the database has under the old id stays there, so only the rest is reported under the new one."""
    for day in list(member.totals):
        totals = state.edit(TeamDay, "", str(day))
        for share, amount in totals.sent.items():
            team_totals.add_on_day(state, day, share, e.Amount(-amount.tokens, -amount.nanos))
        totals.sent = {}
    member.leases = tuple(e.Lease(lease.period, lease.starts) for lease in member.leases)
    member.machine, member.number, member.tokens = machine, 0, []


def _count_imports(state: State, member: Membership, shares_transcripts: bool) -> None:
    """Where another state directory may have counted the same transcripts, only corrections count."""
    for id, _, imports in list(state.all(TeamImports)):
        for day, shares in list(imports.days.items()):
            if day < member.now // e.DAY - _DAYS_KEPT:
                del state.edit(TeamImports, id).days[day]
            elif not shares_transcripts or sum(amount.nanos for amount in shares.values()) <= 0:
                for share, amount in state.edit(TeamImports, id).days.pop(day).items():
                    team_totals.add_on_day(state, day, share, amount)
        if not (state.get(TeamImports, id) or TeamImports()).days:
            state.drop(TeamImports, id, "")


def _move_future_to_today(state: State, member: Membership) -> None:
    """Days that have not come yet were counted while this machine's clock was ahead."""
    today = member.now // e.DAY
    for day in [day for day in member.totals if day > today]:
        totals = state.edit(TeamDay, "", str(day))
        if totals.sent or totals.sending is not None:  # It was the database's clock that was ahead.
            continue
        for share, amount in totals.shares.items():
            team_totals.add_on_day(state, today, share, amount)
        del member.totals[day]
        member.unsent.remove(day)
        state.drop(TeamDay, "", str(day))
