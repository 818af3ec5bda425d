"""The calls in the journal that no transcript holds, so that history counts each call once."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from msgspec.structs import replace

from burnguard.breaker.pieces import Session
from burnguard.breaker.state import State
from burnguard.events import QUARTER, Tokens
from burnguard.gateway import Gateway
from burnguard.policy import Policy
from burnguard.reports.spend import JournalRow, spend
from burnguard.store.caches import load, save
from burnguard.usage.ledger import Ledger, LedgerSession, QuarterTotal
from burnguard.usage.prices import cost, override, price_of
from burnguard.usage.records import NO_ID, UNIQUE_ID, Response

_Marks = dict[str, tuple[int, ...]]  # By session: figures that change whenever its usage does, on either side.


def beyond_transcripts(
    home: Path, entries: list[LedgerSession], ledger: Ledger, policy: Policy
) -> Iterator[tuple[str, str, str, QuarterTotal, int]]:
    """Each such row's session, host, project, usage and estimate.

    Most sessions have none. A cache names those, so that their calls are not read again until they change.
    """
    known, file = {entry.id: entry for entry in entries}, home / "cache" / "paired"
    covered = load(file, _Marks) or {}

    def ask(state: State) -> tuple[_Marks, list[JournalRow]]:
        marks = {id: _mark(session, known.get(id)) for id, _, session in state.all(Session)}
        changed = {id for id, mark in marks.items() if covered.get(id) != mark}
        return marks, spend(state, changed)

    marks, rows = Gateway(home).read(ask)
    rows = _in_own_session(rows, known, ledger, policy)
    uncovered = {row.session for row in rows}
    if (now := {id: mark for id, mark in marks.items() if id in known and id not in uncovered}) != covered:
        save(file, now)
    for row in _in_other_sessions(rows, known, ledger, policy):
        tokens, own, entry = row.tokens, override(row.model, policy), known.get(row.session)
        nanos = cost(own, tokens) if own else row.nanos if tokens.total else 0
        total = QuarterTotal(
            row.at, row.model, nanos, tokens.input, tokens.cache_write, tokens.cache_read, tokens.output
        )
        total.responses = row.calls
        host, project = entry.host if entry else row.host, (entry and entry.project) or row.project
        yield row.session, host, project, total, row.estimate


def _mark(session: Session, entry: LedgerSession | None) -> tuple[int, ...]:
    calls = sum(door.measured + door.unreported for door in session.hosts.values())
    saved = sum(total.responses for total in entry.totals) if entry else 0
    # The horizon moves at a pruning, after which the calls pair in another way.
    return session.tokens, session.estimated, calls, session.pruned_until, saved


def _in_own_session(
    rows: list[JournalRow], known: dict[str, LedgerSession], ledger: Ledger, policy: Policy
) -> list[JournalRow]:
    """What is left after pairing by id, and by size within each session."""
    sessions: dict[str, list[JournalRow]] = defaultdict(list)
    for row in rows:
        sessions[row.session].append(row)
    left: list[JournalRow] = []
    for id, spent in sessions.items():
        unpaired = {response.id: response for response in ledger.responses(known[id])} if id in known else {}
        left += _by_size(list(_by_id(spent, unpaired, ledger)), list(unpaired.values()), policy)
    return left


def _in_other_sessions(
    rows: list[JournalRow], known: dict[str, LedgerSession], ledger: Ledger, policy: Policy
) -> Iterator[JournalRow]:
    """What is left after looking for the calls that the history holds under another session's name."""
    # A hook counts a resumed session's unmarked copy again. Once pruned, that has no ids, but the original's sums.
    sums = {_sums(t.at, t.model, t) for it in known.values() for t in it.totals} if rows else set()
    strays: dict[str, list[JournalRow]] = defaultdict(
        list
    )  # Through the proxy, and not under their host's own session.
    for row in rows:
        if row.source == "proxy" and row.session not in known:
            strays[row.host.partition("-")[0]].append(row)
        elif row.ids or row.source != "transcript" or _sums(row.at, row.model, row.tokens) not in sums:
            yield row
    for host, spent in strays.items():
        near = {row.at // QUARTER + shift for row in spent for shift in (-1, 0, 1)}
        running = (it for it in known.values() if it.host == host and any(t.at // QUARTER in near for t in it.totals))
        unnamed = [r for it in running for r in ledger.responses(it) if r.id.startswith(NO_ID)]
        yield from _by_size(spent, unnamed, policy)


def _sums(at: int, model: str, used: Tokens | QuarterTotal) -> tuple[object, ...]:
    return at // QUARTER, model, used.input, used.cache_write, used.cache_read, used.output


def _by_id(rows: list[JournalRow], unpaired: dict[str, Response], ledger: Ledger) -> Iterator[JournalRow]:
    """A short id pairs one to one, and only within its session. Of two attempts, the fuller one was saved."""
    for row in sorted(rows, key=lambda row: (row.source != "transcript", -row.tokens.total)):
        if any(unpaired.pop(id, None) for id in row.ids):
            continue
        keys = (id if len(id) >= UNIQUE_ID else f"{id}@{row.at}" for id in row.ids)
        if not any(map(ledger.holds, keys)):
            yield row


def _by_size(rows: list[JournalRow], unpaired: list[Response], policy: Policy) -> Iterator[JournalRow]:
    """Where one side has no id, take a row's responses to be those of its model and time that fit into it.

    That is so for totals that the journal has pruned, for some hosts' older transcripts, and for hosts that save no
    response's id.
    """
    slots: dict[int, list[Response]] = defaultdict(list)
    for response in unpaired:
        slots[response.at // QUARTER].append(response)
    paired = set()
    # Two doors' times for one call can fall either side of a boundary.
    for exactly, shift in product((True, False), (0, -1, 1)) if unpaired else ():
        for place, row in enumerate(rows):
            slot = slots.get(row.at // QUARTER + shift, [])
            for response in list(slot) if row.source != "api" else ():
                if exactly and response.context + response.output != row.tokens.total:
                    continue
                if rows[place].calls and (left := _without(rows[place], response, policy)):
                    rows[place] = left
                    slot.remove(response)
                    paired.add(place)
    for place, row in enumerate(rows):
        if place not in paired or (row.calls and row.source != "transcript"):
            yield row


def _without(row: JournalRow, response: Response, policy: Policy) -> JournalRow | None:
    if row.ids and not (response.id.startswith(NO_ID) and row.tokens.total == response.tokens.total):
        return None
    if row.model and response.model and not (row.model in response.model or response.model in row.model):
        return None
    have = row.tokens
    parts = (
        have.input - response.input,
        have.cache_write - response.cache_write,
        have.cache_read - response.cache_read,
        have.output - response.output,
    )
    if min(parts) < 0:
        return None
    nanos = row.nanos and max(0, row.nanos - (price_of(response, policy) or 0))
    hour = max(0, have.cache_write_1h - response.cache_write_1h)
    return replace(row, tokens=Tokens(*parts, hour), nanos=nanos, calls=row.calls - 1)
