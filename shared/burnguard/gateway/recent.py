"""What can be known in a moment, with no index, from the journal's latest records.

Only the records that bear on one session are decoded; a search for their bytes finds them. Leaving the others out can
only make a count too low, so a limit that these records reach has been reached.
"""

import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice, takewhile

import msgspec
from msgspec.structs import replace

from burnguard import events as e
from burnguard.breaker import team_totals
from burnguard.breaker.context import SessionContext
from burnguard.breaker.fold import fold
from burnguard.breaker.judge import apply_overrides, conclude
from burnguard.breaker.limits import LIMITS, period_budget
from burnguard.breaker.pieces import Machine, Session, StoredPolicy
from burnguard.breaker.state import State
from burnguard.gateway.batch import local_starts, recorded_user_policy
from burnguard.gateway.view import Rows
from burnguard.policy import Policy
from burnguard.policy.stored import pack, unpack
from burnguard.store.frames import frames_with
from burnguard.store.journal import Journal, Row

_encode = msgspec.msgpack.encode
_decode = msgspec.msgpack.Decoder(e.Record).decode
_OF_THE_MACHINE = ("Override", "Allowance", "Tracked")
_OF_THE_TEAM = ("TeamSync", "Leased", "TeamOutage")
_RECORDS_A_SECOND = 8000  # For each search. Folding them takes about a third of that second.


class Recent:
    def __init__(self, journal: Journal, session: str, policy: Policy, seconds: float, *, is_in_team: bool) -> None:
        self._session, self._policy = session, policy
        searches = [_encode("session") + _encode(session), *map(_kind, _OF_THE_MACHINE)]
        if is_in_team or period_budget.folders_to_track(policy):
            searches += _kind("Usage"), _kind("Imported")
        searches += map(_kind, _OF_THE_TEAM if is_in_team else ())
        self._records = _latest(journal, searches, seconds)
        self.state = State()
        if is_in_team:
            self._fold_with_lease()
        else:
            for record in self._records:
                fold(self.state, record)

    def _fold_with_lease(self) -> None:
        """Only the latest lease matters, and what has been spent since the sync that asked for it."""
        answer = self._last(e.Leased, len(self._records))
        request = self._last(e.TeamSync, answer)
        for place, record in enumerate(self._records):
            event = record.event
            if place == request:  # The machine's totals start from nothing here, so the lease's must too.
                self.state.put(team_totals.Membership(machine="unknown", counts_from=0))
            if isinstance(event, e.TeamSync | e.Leased | e.TeamOutage) and not 0 <= request <= place:
                continue
            if isinstance(event, e.Leased):
                leases = tuple(replace(lease, counted=0) for lease in event.leases)
                record = replace(record, event=replace(event, leases=leases))
            fold(self.state, record)

    def _last(self, kind: type[e.Event], before: int) -> int:
        """The place of the last such record before this place, or -1."""
        return next((place for place in reversed(range(before)) if isinstance(self._records[place].event, kind)), -1)

    def standing_stop(self, event: e.Event, now: int) -> e.Decision | None:
        """The session's last STOP, if nothing has happened since that could have lifted it."""
        newest_first = (r for r in reversed(self._records) if r.event.session in ("", self._session))
        last = next((r for r in newest_first if isinstance(r.event, (e.Override, e.Prompt, e.Tool, e.Call))), None)
        if not (last and last.decision and last.policy == pack(self._policy)[0]):
            return None
        starts = local_starts(now)
        is_typed = isinstance(event, e.Prompt) and event.person
        findings = [
            finding
            for finding in last.decision.findings
            if finding.refuses and finding.value - finding.asked >= finding.threshold
            if (limit := LIMITS.get(finding.limit)) and limit.stops == "work" and limit.section
            if not (is_typed and limit.reset_by_prompt) and last.midnight in (0, starts.day)
        ]
        session = self.state.get(Session, self._session) or Session()
        context = SessionContext(self.state, self._session, session, self._policy, now, starts)
        decision = conclude(apply_overrides(context, findings, once=False)[0])
        return replace(decision, end_turn=True) if decision.blocked else None


def last_user_policy(journal: Journal) -> Policy:
    """The user's last valid policy: from the newest segment that has one, or else from the checkpoint."""
    for data in _segments(journal):
        for _, record in _records_with(data, _kind("PolicySet")):
            if isinstance(record.event, e.PolicySet) and record.event.user:
                return unpack(record.event.policy)
    rows = takewhile(lambda item: not isinstance(item, e.Record), journal.checkpoint())
    wanted = (row for row in rows if isinstance(row, Row) and row.kind in (Machine.KIND, StoredPolicy.KIND))
    return recorded_user_policy(State(Rows(((row.kind, row.session, row.name), row.value) for row in wanted)))


def _kind(name: str) -> bytes:
    return _encode("kind") + _encode(name)


def _latest(journal: Journal, searches: Collection[bytes], seconds: float) -> list[e.Record]:
    """The newest records that each search finds in about half of that time, in the journal's order."""
    deadline, found = time.monotonic() + seconds / 2, {}
    wanted = dict.fromkeys(searches, round(_RECORDS_A_SECOND * seconds))
    for age, data in enumerate(_segments(journal)):
        for search in wanted:
            for start, record in islice(_records_with(data, search), wanted[search]):
                found[-age, start] = record
                wanted[search] -= 1
        if time.monotonic() > deadline:
            break
    return [found[place] for place in sorted(found)]


def _segments(journal: Journal) -> Iterator[bytes]:
    """The newest first."""
    for number in reversed(journal.layout()[1]):
        with suppress(FileNotFoundError), open(journal.path(number), "rb") as file:
            yield file.read()


def _records_with(data: bytes, search: bytes) -> Iterator[tuple[int, e.Record]]:
    for start, payload in frames_with(data, search):
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            yield start, _decode(payload)
