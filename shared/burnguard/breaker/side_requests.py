"""Count the requests that a host makes for itself and leaves out of its usage, such as a page's summary or a title.

Each is an estimate, and two things replace it. The proxy sees such requests itself, so nothing is estimated for a
session that goes through it. And some hosts give a true total when they exit.
"""

from burnguard import events as e
from burnguard.breaker import charges
from burnguard.breaker.pieces import Charge, Session, SideCharges
from burnguard.breaker.state import State

_STILL_PROXIED_MS = 10 * e.MINUTE
_OTHER_WIRING_MS = 10_000


def is_proxied(session: Session, now: int) -> bool:
    return session.proxied_at > 0 and now - session.proxied_at < _STILL_PROXIED_MS


def is_new(session: Session, event: e.SideRequests, now: int) -> bool:
    made = session.side_charges
    if event.since is not None:
        return not session.proxied_at and bool(event.requests or (made and made.count > made.first_of_run))
    is_second_wiring = made and made.via != event.via and abs(now - made.at) < _OTHER_WIRING_MS
    return not (is_second_wiring or is_proxied(session, now))


def apply(state: State, session: Session, event: e.SideRequests, now: int) -> None:
    made = session.side_charges = session.side_charges or SideCharges()
    if event.since is not None:
        _take_back(state, event.session, session, made, event.since)
    for request in event.requests:
        tokens, nanos = request.tokens, request.nanos
        charge = Charge("host", event.host, request.model, "ran", estimate=tokens.total, estimated_as=tokens)
        charge.nanos, charge.basis, charge.terms = nanos, request.basis, request.terms
        charge.is_guess, charge.is_title = True, request.is_title
        charges.add(state, event.session, session, next_key(session), charge, now)
    if event.since is None:
        made.via, made.at = event.via, now
    else:
        made.first_of_run = made.count


def next_key(session: Session) -> str:
    made = session.side_charges = session.side_charges or SideCharges()
    made.count += 1
    return _key(made.count - 1)


def note_start(session: Session) -> None:
    """A new run may not go through the proxy, or may where the last one did not."""
    session.proxied_at = 0
    if made := session.side_charges:
        made.first_of_run = made.count


def note_proxied(state: State, id: str, session: Session, now: int) -> None:
    """The proxy has seen a call of this session, so it has seen the side requests of this run too."""
    session.proxied_at = now
    if made := session.side_charges:
        _take_back(state, id, session, made, 0)


def _take_back(state: State, id: str, session: Session, made: SideCharges, since: int) -> None:
    keys = map(_key, range(made.first_of_run, made.count))
    charges.take_back(state, id, session, [key for key in keys if (state.get(Charge, id, key) or Charge()).at >= since])
    made.first_of_run = made.count


def _key(number: int) -> str:
    return charges.key_of("host", f"~estimated side request {number}")
