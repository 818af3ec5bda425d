"""The usage that the journal holds."""

from collections.abc import Callable, Collection, Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from burnguard.breaker.charges import id_in
from burnguard.breaker.context import is_hooked
from burnguard.breaker.pieces import Charge, Session, Total
from burnguard.breaker.spending import counts_on_machine
from burnguard.breaker.state import State
from burnguard.gateway import Gateway, pricing
from burnguard.gateway.status import bring_index_up_to_date
from burnguard.places import Sighting
from burnguard.usage.journal_rows import Fingerprints, JournalRow, JournalUsage, PackedRows
from burnguard.usage.projects import Workplace


def spend(state: State, sessions: Collection[str] | None = None) -> list[JournalRow]:
    """One row for each call that counts, and for each pruned total, in these sessions or in all."""
    return list(_rows(state, sessions))


def _rows(state: State, sessions: Collection[str] | None) -> Iterator[JournalRow]:
    known = {id: session for id, _, session in state.all(Session)}
    yield from (_row(id, known[id], total, calls=total.calls) for id, _, total in state.all(Total, sessions))
    for id, key, charge in state.all(Charge, sessions):
        if charge.counted and not charge.moved_to:
            ids = tuple(map(id_in, charge.other_keys)) if charge.source == "proxy" else (id_in(key, charge),)
            records = chain([(key, charge)], ((name, state.peek(Charge, id, name)) for name in charge.twins))
            sightings = (_sighting(name, each) for name, each in records if each and each.source == "transcript")
            more = {"other_session": charge.other_session, "is_guess": charge.is_guess}
            yield _row(id, known[id], charge, ids=ids, sighting=next(sightings, None), **more)


def _row(id: str, session: Session, spent: Charge | Total, **more: Any) -> JournalRow:
    where = id, session.project, spent.host, spent.model, spent.source, spent.at
    figures = spent.tokens, spent.estimate, spent.nanos
    more |= {"basis": spent.basis, "provider": spent.terms.provider if spent.terms else ""}
    return JournalRow(*where, *figures, folder=spent.folder, on_machine=counts_on_machine(session, spent), **more)


def _sighting(key: str, charge: Charge) -> Sighting:
    return Sighting(id_in(key, charge), charge.place, charge.at, charge.context)


def journal_usage(home: Path, sessions_to_read: Callable[[Fingerprints], set[str]]) -> JournalUsage:
    gateway = Gateway(home)

    def read(state: State) -> JournalUsage:
        pricing.catch_up(state, gateway.user_policy()[0], home)
        hooked = {id: Workplace(it.folder, it.branch) for id, _, it in state.all(Session) if is_hooked(it)}
        wanted = sessions_to_read(of_all := fingerprints(state))
        return JournalUsage(of_all, hooked, wanted, PackedRows(_rows(state, wanted)).sessions)

    bring_index_up_to_date(gateway)  # Without an index, the whole state would be held in memory.
    return gateway.read(read)


def fingerprints(state: State) -> Fingerprints:
    return {id: _fingerprint(session) for id, _, session in state.all(Session)}


def _fingerprint(session: Session) -> tuple[int, ...]:
    calls = sum(host.measured + host.unreported + host.moved for host in session.hosts.values())
    # Pruning changes no total, but pruned calls pair in another way.
    return session.tokens, session.estimated, session.nanos, calls, session.pruned_until
