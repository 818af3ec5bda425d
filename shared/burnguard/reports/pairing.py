"""The calls in the journal that no transcript holds, so that history counts each call once."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product

from msgspec.structs import replace

from burnguard.events import Tokens
from burnguard.policy import Policy
from burnguard.reports.spend import Spent
from burnguard.usage.ledger import QUARTER, Entry, Ledger, Total
from burnguard.usage.prices import cost, override, price_of
from burnguard.usage.records import NO_ID, UNIQUE_ID, Response


def beyond_transcripts(
    rows: list[Spent], entries: list[Entry], ledger: Ledger, policy: Policy
) -> Iterator[tuple[str, str, str, Total, int]]:
    """Each such row's session, host, project, usage and estimate."""
    sessions: dict[str, list[Spent]] = defaultdict(list)
    for row in rows:
        sessions[row.session].append(row)
    known = {entry.id: entry for entry in entries}
    left: list[Spent] = []
    strays: dict[str, list[Spent]] = defaultdict(list)  # Through the proxy, and not under their host's own session.
    for id, spent in sessions.items():
        entry = known.get(id)
        unpaired = {response.id: response for response in ledger.responses(entry)} if entry else {}
        for row in _by_size(list(_by_id(spent, unpaired, ledger)), list(unpaired.values()), policy):
            (strays[row.host.partition("-")[0]] if row.source == "proxy" and not entry else left).append(row)
    for host, spent in strays.items():
        near = {row.at // QUARTER + shift for row in spent for shift in (-1, 0, 1)}
        running = (it for it in entries if it.host == host and any(t.at // QUARTER in near for t in it.totals))
        left += _by_size(spent, [r for it in running for r in ledger.responses(it) if r.id.startswith(NO_ID)], policy)
    for row in left:
        tokens, own, entry = row.tokens, override(row.model, policy), known.get(row.session)
        nanos = cost(own, tokens) if own else row.nanos if tokens.total else 0
        total = Total(row.at, row.model, nanos, tokens.input, tokens.cache_write, tokens.cache_read, tokens.output)
        total.responses = row.calls
        host, project = entry.host if entry else row.host, (entry and entry.project) or row.project
        yield row.session, host, project, total, row.estimate


def _by_id(rows: list[Spent], unpaired: dict[str, Response], ledger: Ledger) -> Iterator[Spent]:
    """A short id pairs one to one, and only within its session. Of two attempts, the fuller one was saved."""
    for row in sorted(rows, key=lambda row: (row.source != "transcript", -row.tokens.total)):
        if any(unpaired.pop(id, None) for id in row.ids):
            continue
        keys = (id if len(id) >= UNIQUE_ID else f"{id}@{row.at}" for id in row.ids)
        if not any(map(ledger.holds, keys)):
            yield row


def _by_size(rows: list[Spent], unpaired: list[Response], policy: Policy) -> Iterator[Spent]:
    """Where one side has no id, take a row's responses to be those of its model and time that fit into it.

    That is so for totals that the journal has pruned, for older Codex rollouts, and for hosts that save no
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


def _without(row: Spent, response: Response, policy: Policy) -> Spent | None:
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
