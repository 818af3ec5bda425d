"""Pair the calls in the journal with the responses in the ledger, so that a report on both counts each call once.

A call that pairs counts as the ledger has it. Pairing is by id where both sides have one. It is by size where a host
saves no response's id, and where the journal has pruned its calls into totals.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path

from msgspec.structs import replace

from burnguard.events import QUARTER, Source, Tokens, Value
from burnguard.policy import Policy
from burnguard.store.caches import load, save
from burnguard.usage.counting import lacks_server_id
from burnguard.usage.ledger import Ledger, LedgerSession, QuarterTotal
from burnguard.usage.prices import price_of
from burnguard.usage.records import Response

Fingerprints = dict[str, tuple[int, ...]]  # By session, figures that change whenever its usage does.
_NEARBY_QUARTERS = (0, -1, 1)  # The two records of one call can fall on either side of a quarter's end.


class JournalRow(Value, frozen=True):
    """One call that counts in the journal, or several that were pruned into a total."""

    session: str
    project: str
    host: str
    model: str
    source: Source  # It is "transcript" if a hook read this call from a transcript, whoever else saw it too.
    at: int
    tokens: Tokens  # What was measured.
    estimate: int
    nanos: int | None
    ids: tuple[str, ...] = ()  # Its call id and response id. A pruned total has none.
    calls: int = 1


class Pairing:
    """In most sessions every call pairs. A cache names those, so that they are not read again until they change."""

    def __init__(self, home: Path, ledger: Ledger, sessions: Mapping[str, LedgerSession], policy: Policy) -> None:
        self._ledger, self._sessions, self._policy = ledger, sessions, policy
        self._file = home / "cache" / "paired"
        self._fully_paired = load(self._file, Fingerprints) or {}
        self._current: Fingerprints = {}

    def sessions_to_read(self, in_journal: Fingerprints) -> set[str]:
        """The sessions whose rows `unpaired` needs."""
        self._current = {id: (*figures, self._response_count(id)) for id, figures in in_journal.items()}
        return {id for id, fingerprint in self._current.items() if self._fully_paired.get(id) != fingerprint}

    def unpaired(self, rows: list[JournalRow]) -> list[JournalRow]:
        """What is left of the rows when everything that the ledger has too is taken out."""
        left = self._pair_within_sessions(rows)
        unfinished = {row.session for row in left}
        finished = {id: each for id, each in self._current.items() if id in self._sessions and id not in unfinished}
        if finished != self._fully_paired:
            save(self._file, finished)
        return list(self._pair_across_sessions(left))

    def _response_count(self, id: str) -> int:
        return sum(total.responses for total in self._sessions[id].totals) if id in self._sessions else 0

    def _pair_within_sessions(self, rows: list[JournalRow]) -> list[JournalRow]:
        by_session: dict[str, list[JournalRow]] = defaultdict(list)
        for row in rows:
            by_session[row.session].append(row)
        left: list[JournalRow] = []
        for id, own_rows in by_session.items():
            saved = self._ledger.responses(self._sessions[id]) if id in self._sessions else []
            responses = {response.id: response for response in saved}
            without_match = list(self._pair_by_id(own_rows, responses))
            left += _pair_by_size(without_match, list(responses.values()), self._policy)
        return left

    def _pair_by_id(self, rows: list[JournalRow], responses: dict[str, Response]) -> Iterator[JournalRow]:
        """Yield the rows that find no response, and remove from `responses` those that were found.

        Within the session, a response pairs with one row. Of two attempts under one id, the host saved the larger.
        In another session, only a row with the response's own key pairs with it.
        """
        for row in sorted(rows, key=lambda row: (row.source != "transcript", -row.tokens.total)):
            if any(responses.pop(id, None) for id in row.ids):
                continue
            if not any(self._ledger.has_response(id, row.at) for id in row.ids):
                yield row

    def _pair_across_sessions(self, rows: list[JournalRow]) -> Iterator[JournalRow]:
        # A hook counts an unmarked copy again, in the session that resumed. After pruning, such copies have no ids,
        # but they add up to one of the original's totals.
        sessions = self._sessions.values()
        totals = {_sums(each.at, each.model, each) for it in sessions for each in it.totals} if rows else set()
        # The proxy's rows for a host that sends it no session id, by that host. The proxy names them HOST-proxy.
        unnamed: dict[str, list[JournalRow]] = defaultdict(list)
        for row in rows:
            if row.source == "proxy" and row.session not in self._sessions:
                unnamed[row.host.partition("-")[0]].append(row)
            elif row.ids or row.source != "transcript" or _sums(row.at, row.model, row.tokens) not in totals:
                yield row
        for host, proxied in unnamed.items():
            quarters = {row.at // QUARTER + shift for row in proxied for shift in _NEARBY_QUARTERS}
            responses = [
                response
                for session in sessions
                if session.host == host and any(total.at // QUARTER in quarters for total in session.totals)
                for response in self._ledger.responses(session)
                if lacks_server_id(response)
            ]
            yield from _pair_by_size(proxied, responses, self._policy)


def _sums(at: int, model: str, used: Tokens | QuarterTotal) -> tuple[object, ...]:
    return at // QUARTER, model, used.input, used.cache_write, used.cache_read, used.output


def _pair_by_size(rows: list[JournalRow], responses: list[Response], policy: Policy) -> Iterator[JournalRow]:
    """Take out of each row the responses of its model and time that fit into it, and yield what is left.

    Responses of exactly a row's size go first.
    """
    by_quarter: dict[int, list[Response]] = defaultdict(list)
    for response in responses:
        by_quarter[response.at // QUARTER].append(response)
    left, reduced = list(rows), set()
    for exact, shift in product((True, False), _NEARBY_QUARTERS) if responses else ():
        for index, row in enumerate(left):
            candidates = by_quarter.get(row.at // QUARTER + shift, []) if row.source != "api" else []
            for response in list(candidates):
                if exact and response.context + response.output != row.tokens.total:
                    continue
                if left[index].calls and (smaller := _subtract(left[index], response, policy)):
                    left[index] = smaller
                    candidates.remove(response)
                    reduced.add(index)
    for index, row in enumerate(left):
        # What a hook read from a transcript is in the ledger whole, if any of it is.
        if index not in reduced or (row.calls and row.source != "transcript"):
            yield row


def _subtract(row: JournalRow, response: Response, policy: Policy) -> JournalRow | None:
    """The row without this response, or None if the response cannot be one of its calls."""
    if row.ids and not (lacks_server_id(response) and row.tokens.total == response.tokens.total):
        return None
    if row.model and response.model and not (row.model in response.model or response.model in row.model):
        return None
    figures = (
        row.tokens.input - response.input,
        row.tokens.cache_write - response.cache_write,
        row.tokens.cache_read - response.cache_read,
        row.tokens.output - response.output,
    )
    if min(figures) < 0:
        return None
    nanos = row.nanos and max(0, row.nanos - (price_of(response, policy).nanos or 0))
    one_hour_writes = max(0, row.tokens.cache_write_1h - response.cache_write_1h)
    return replace(row, tokens=Tokens(*figures, one_hour_writes), nanos=nanos, calls=row.calls - 1)
