"""The usage that the journal holds."""

from collections.abc import Collection, Mapping
from pathlib import Path

from burnguard.breaker.charges import id_in, source_for_history
from burnguard.breaker.pieces import Charge, Session, Total
from burnguard.breaker.state import State
from burnguard.gateway import Gateway
from burnguard.policy import Policy
from burnguard.usage.ledger import Ledger, LedgerSession
from burnguard.usage.pairing import JournalRow, Pairing


def spend(state: State, sessions: Collection[str] | None = None) -> list[JournalRow]:
    """One row for each call that counts, and for each pruned total, in these sessions or in all."""
    projects = {id: session.project for id, _, session in state.all(Session)}
    charges = {(id, key): charge for id, key, charge in state.all(Charge, sessions)}
    rows = [
        JournalRow(id, projects[id], t.host, t.model, t.source, t.at, t.tokens, t.estimate, t.nanos, calls=t.calls)
        for id, _, t in state.all(Total, sessions)
    ]
    for (id, key), c in charges.items():
        if c.counted:
            source = source_for_history(c, (charges[id, twin] for twin in c.twins))
            ids = tuple(map(id_in, c.other_keys if c.source == "proxy" else [key]))
            rows.append(JournalRow(id, projects[id], c.host, c.model, source, c.at, c.tokens, c.estimate, c.nanos, ids))
    return rows


def spend_beyond_ledger(
    home: Path, ledger: Ledger, sessions: Mapping[str, LedgerSession], policy: Policy
) -> list[JournalRow]:
    """The calls that are in the journal and in no transcript that the ledger has read."""
    pairing = Pairing(home, ledger, sessions, policy)

    def read(state: State) -> list[JournalRow]:
        fingerprints = {id: _fingerprint(session) for id, _, session in state.all(Session)}
        return spend(state, pairing.sessions_to_read(fingerprints))

    return pairing.unpaired(Gateway(home).read(read))


def _fingerprint(session: Session) -> tuple[int, ...]:
    calls = sum(host.measured + host.unreported for host in session.hosts.values())
    # Pruning changes no total, but pruned calls pair in another way.
    return session.tokens, session.estimated, calls, session.pruned_until
