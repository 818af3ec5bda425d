"""Calls whose usage comes only when the client fetches the result, such as a batch or a background response.

The result may be fetched from another session, through another proxy, and any number of times. So the journal
remembers which call it belongs to, until its usage has been counted once.
"""

from burnguard import events as e
from burnguard.breaker.pieces import BackgroundCalls, DeferredCall, Flight, Session
from burnguard.breaker.state import State

RESERVED_MS = e.HOUR  # How long a background call's output stays reserved if nobody fetches its result.
_MAX_RESERVED = 4096


def note(state: State, session: Session, event: e.Deferred, now: int) -> None:
    flights = {flight.call: flight for flight in in_background(state, now)[-_MAX_RESERVED:] if flight.call != event.id}
    if event.fetched:
        state.drop(DeferredCall, "", event.result)
    else:
        state.put(DeferredCall(now, event), "", event.result)
        if event.max_output:
            amounts = 0, 0, event.max_output, event.max_output_nanos  # Its input is counted as an estimate already.
            flights[event.id] = Flight(event.session, event.id, "proxy", "", now, session.job, *amounts)
    state.put(BackgroundCalls(flights))


def in_background(state: State, now: int) -> list[Flight]:
    calls = state.get(BackgroundCalls)
    return [flight for flight in calls.flights.values() if abs(now - flight.since) < RESERVED_MS] if calls else []


def call_with_result(state: State, result: str) -> e.Deferred | None:
    return found.event if (found := state.get(DeferredCall, "", result)) else None
