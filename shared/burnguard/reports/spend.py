"""The usage that the journal holds, one row for each call that counts."""

from collections.abc import Collection

from burnguard.breaker.pieces import Charge, Session, Total
from burnguard.breaker.state import State
from burnguard.events import Source, Tokens, Value


class JournalRow(Value, frozen=True):
    session: str
    project: str
    host: str
    model: str
    source: Source  # "transcript" if a hook also read this call from the host's transcript.
    at: int
    tokens: Tokens  # Measured.
    estimate: int
    nanos: int | None
    ids: tuple[str, ...] = ()  # Its call and response ids. None are left once it was pruned into a total.
    calls: int = 1


def spend(state: State, sessions: Collection[str] | None = None) -> list[JournalRow]:
    projects = {id: session.project for id, _, session in state.all(Session)}
    charges = {(id, name): charge for id, name, charge in state.all(Charge, sessions)}
    rows = [
        JournalRow(id, projects[id], t.host, t.model, t.source, t.at, t.tokens, t.estimate, t.nanos, calls=t.calls)
        for id, _, t in state.all(Total, sessions)
    ]
    for (id, name), c in charges.items():
        if c.counted:
            source = "transcript" if any(charges[id, twin].source == "transcript" for twin in c.twins) else c.source
            ids = tuple(key[2:] for key in (c.other_keys if c.source == "proxy" else [name]))
            rows.append(JournalRow(id, projects[id], c.host, c.model, source, c.at, c.tokens, c.estimate, c.nanos, ids))
    return rows
