"""One sync: send this machine's totals, and journal the leases that come back.

The journal learns of a sync before the database does, and of its answer afterwards. So wherever the process dies, the
machine never counts on more than the database holds for it, and the next sync puts everything right.
"""

import os
import socket
from collections import Counter, defaultdict
from contextlib import suppress
from datetime import date, timedelta
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from burnguard import events as e
from burnguard.breaker import team_totals
from burnguard.breaker.limits import team_lease
from burnguard.breaker.state import State
from burnguard.breaker.team_totals import Membership, TeamDay
from burnguard.errors import BurnError
from burnguard.gateway import Gateway, alerts, leases
from burnguard.store.lock import locked
from burnguard.team import database, projects
from burnguard.team.database import Connection

# A sync that only reports keeps the lease as it is.
Purpose = Literal["renew", "report", "give back"]
Days = dict[int, dict[e.Share, e.Amount]]

_SECONDS = 5  # For the exchange, once it has connected.
_CLOCKS_AGREE_WITHIN = 1000
_LONGEST_NAME = 255
_MOST = 10**15  # The database takes no larger figure in one row.
_FIGURES = ("tokens", "nanos", "assumed_nanos", "estimated_tokens", "estimated_nanos")


class _Hello(msgspec.Struct):
    now: int
    is_anothers: bool  # The machine's id is another person's.
    is_taken: bool  # It is that, or another copy of this journal uses it.
    is_behind: bool
    is_alone: bool
    counts_from: int


class _Alert(msgspec.Struct):
    period: e.TeamPeriod
    person: str
    cap: int
    spent: int
    verdict: e.Verdict


class _Answer(msgspec.Struct):
    number: int
    leases: list[e.Lease]
    alerts: list[_Alert]


class _Whereabouts(NamedTuple):
    """Hashes by which the database tells which state directories read the same transcripts."""

    account: str
    directory: str


def address(gateway: Gateway) -> str:
    if named := leases.database_of(gateway.user_policy()[0]):
        return named
    raise BurnError("no database is named for the team: set BURN_TEAM_DATABASE, or team.database in the policy")


def sync(gateway: Gateway, address: str, purpose: Purpose, needed: int = 0, *, keeps_person: bool = False) -> None:
    """Raises TeamError if the database cannot be used.

    `needed` is the price of a request that waits for a lease. With `keeps_person`, nothing happens if this process
    connects as someone else than the machine's agents do, as an administrator's command may.
    """
    with locked(leases.folder(gateway.home) / "sync.lock", patience=4 * _SECONDS):
        began = gateway.clock()
        gateway.record()  # It notes that the machine is in a team, and notices if the state directory is a copy.
        with database.opened(address, _SECONDS) as connection:
            member, whereabouts = gateway.read(team_totals.membership), _whereabouts(gateway.home)
            hello = _hello(connection, member, whereabouts)
            if hello.is_anothers and keeps_person:
                return
            gateway.record(_opening(member, hello, purpose, gateway.clock()))
            member, days = gateway.read(_to_send)
            request = _request(gateway, member, days, purpose, needed) | whereabouts._asdict()
            reply = database.value(connection, "select burn.sync(%s::jsonb)", msgspec.json.encode(request).decode())
        answer = msgspec.convert(reply, _Answer)
        granted = (
            replace(lease, counted=team_totals.in_period(member.totals_sent, lease.period, lease.starts))
            for lease in answer.leases
        )
        gateway.record(e.Leased(answer.number, tuple(granted), began))
    for alert in answer.alerts:
        _run_alert(gateway, alert)


def sync_if_member(gateway: Gateway, purpose: Purpose) -> None:
    """For commands. A state directory in which no agent has run under the team does not join it by this."""
    if (address := leases.database_of(gateway.user_policy()[0])) and gateway.read(team_totals.membership).machine:
        sync(gateway, address, purpose, keeps_person=True)


def _hello(connection: Connection, member: Membership, whereabouts: _Whereabouts) -> _Hello:
    query = "select burn.hello(%s, %s, %s::text[], %s, %s)"
    reply = database.value(connection, query, member.machine, member.number, member.tokens, *whereabouts)
    return msgspec.convert(reply, _Hello)


def _opening(member: Membership, hello: _Hello, purpose: Purpose, now: int) -> e.TeamSync:
    by_last_offset = now + member.offset
    is_steady = abs(hello.now - by_last_offset) < _CLOCKS_AGREE_WITHIN and hello.now // e.DAY == by_last_offset // e.DAY
    return e.TeamSync(
        token=os.urandom(8).hex(),
        offset=member.offset if is_steady else hello.now - now,
        machine=os.urandom(6).hex() if hello.is_taken or not member.machine else "",
        counts_from=hello.counts_from if member.counts_from is None else 0,
        gives_back=purpose == "give back",
        sends_all=hello.is_behind,
        shares_transcripts=not hello.is_alone,
    )


def _to_send(state: State) -> tuple[Membership, Days]:
    member = team_totals.membership(state)
    days = {day: (state.get(TeamDay, "", str(day)) or TeamDay()).sending for day in member.unsent}
    return member, {day: shares for day, shares in days.items() if shares is not None}


def _request(gateway: Gateway, member: Membership, days: Days, purpose: Purpose, needed: int) -> dict[str, Any]:
    user = gateway.user_policy()[0]
    owners = (user, user.system) if user.system else (user,)
    commands = {"WARN": any(each.on_warn for each in owners), "STOP": any(each.on_stop for each in owners)}
    names = projects.names(gateway.home, {share.project for shares in days.values() for share in shares})
    return {
        "machine": member.machine,
        "name": _storable(socket.gethostname()),
        "number": member.number,
        "token": member.tokens[-1],
        "tokens": member.tokens,
        "days": {str(date(1970, 1, 1) + timedelta(day)): rows(shares, names) for day, shares in days.items()},
        "needed": needed,
        "pace": max(0, sum(member.recent.values())),
        "renews": purpose == "renew",
        "gives_back": purpose == "give back",
        "alerts": [verdict for verdict, has_command in commands.items() if has_command],
    }


def rows(shares: dict[e.Share, e.Amount], names: dict[str, str]) -> list[dict[str, Any]]:
    """One day's totals as the database keeps them."""
    sums: dict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    for share, amount in shares.items():
        row = sums[tuple(map(_storable, (names[share.project], share.host, share.model)))]
        row["estimated_tokens" if share.estimated else "tokens"] += amount.tokens
        row["estimated_nanos" if share.estimated else "assumed_nanos" if share.assumed else "nanos"] += amount.nanos
    for figure in _FIGURES:
        # A correction can leave a row below zero. The database takes none, so the largest rows give up that much.
        owed = -sum(min(0, row[figure]) for row in sums.values())
        for row in sorted(sums.values(), key=lambda each: -each[figure]):
            taken = min(owed, max(0, row[figure]))
            row[figure], owed = min(max(0, row[figure] - taken), _MOST), owed - taken
    return [
        {"project": project, "host": host, "model": model, **row}
        for (project, host, model), row in sums.items()
        if any(row.values())
    ]


def _storable(name: str) -> str:
    return name.encode(errors="replace").decode().replace("\0", "")[:_LONGEST_NAME]


def _whereabouts(home: Path) -> _Whereabouts:
    computer = socket.gethostname().encode()
    with suppress(OSError):
        computer += Path("/etc/machine-id").read_bytes()
    account, directory = (
        sha256(computer + os.fsencode(path.resolve())).hexdigest()[:16] for path in (Path.home(), home)
    )
    return _Whereabouts(account, directory)


def _run_alert(gateway: Gateway, alert: _Alert) -> None:
    finding = team_lease.alert(alert.verdict, alert.person, alert.period, alert.spent, alert.cap)
    decision = e.Decision(alert.verdict, finding.refuses, (finding,))
    alerts.run(gateway.user_policy()[0], e.Record(gateway.clock(), e.Leased(), decision), finding)
