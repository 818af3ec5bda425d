"""When a request to the proxy waits for the calls in flight, rather than being admitted or refused.

A call in flight has its input in the totals, and beside them it reserves the most output that it may use. A request
waits if those calls are all that stands between it and a limit: they may use the rest of a cap, or they fill a local
server. Its own output is not held against it, so a request that is alone never waits.

Those who wait for one limit form a line, such as "sessionUsd nightly". The places are in the journal, so all proxies
keep one order. A request is recorded once for each line that it joins, however often it asks.
"""

from collections.abc import Iterator
from itertools import takewhile

from msgspec.structs import replace

from burnguard import events as e
from burnguard.breaker import charges, deferred, fixed_limits
from burnguard.breaker.context import SessionContext
from burnguard.breaker.gauges import gauges_for
from burnguard.breaker.judge import OK, apply_overrides, judge
from burnguard.breaker.limits import LIMITS, may_have_cap
from burnguard.breaker.limits.schema import IN_DOLLARS, IN_TOKENS, Gauge, Limit
from burnguard.breaker.pieces import BackgroundCalls, Flight, Machine, Place, WaitingCalls
from burnguard.breaker.state import State


def is_busy(state: State) -> bool:
    """Whether there is anything to wait for. Most requests need no other check."""
    machine, waiting, background = state.get(Machine), state.get(WaitingCalls), state.get(BackgroundCalls)
    return bool((machine and machine.flights) or (waiting and waiting.places) or (background and background.flights))


def line_to_wait_in(context: SessionContext, call: e.Call, *, last_try: bool) -> str:
    """The line that this call must wait in, or nothing if it can be judged now. It changes nothing.

    On its last try a call is held back only by reservations, so that any other refusal is recorded as one.
    """
    if context.policy.mode != "enforce" and not may_have_cap(context):
        return ""
    flights, own = reserving(context.state, context.now), charges.flight_of(call, context.session, context.now)
    ahead = [] if last_try else list(takewhile(lambda place: place.call != call.id, places(context.state, context.now)))
    lines = {}
    fixed = fixed_limits.gauges(context, lambda other: gauges_for(other, call))
    for gauge in (*(gauges_for(context, call) or ()), *fixed):
        limit = LIMITS[gauge.limit]
        shared_by = limit.shared_by
        if not (gauge.stop and shared_by and (groups := shared_by(context, own)) and _can_refuse(context, gauge)):
            continue
        group, room = gauge.group or groups[0], gauge.stop - gauge.value - gauge.asked
        counted, reserved = _held(limit, [flight for flight in flights if group in shared_by(context, flight)])
        if room + counted <= 0:  # It is refused however those calls end.
            return ""
        line = f"{limit.name} {group}"
        if room <= reserved or any(line in place.lines for place in ahead):
            lines[limit.name] = line
    if not lines:
        return ""
    decision = judge(context, call) or OK
    refused = any(finding.refuses and (last_try or finding.limit not in lines) for finding in decision.findings)
    return "" if refused or decision.used else next(iter(lines.values()))


def limit_of(line: str) -> Limit:
    return LIMITS[line.partition(" ")[0]]


def reserving(state: State, now: int) -> list[Flight]:
    """The calls that a proxy has admitted, and that may still be making output."""
    by_owner = (state.get(Machine) or Machine()).flights
    proxied = [flight for flights in by_owner.values() for flight in flights.values() if flight.source == "proxy"]
    return proxied + deferred.in_background(state, now)


def places(state: State, now: int) -> Iterator[Place]:
    """The calls that wait, the first in line first. A place lapses by itself, in case its proxy has been suspended."""
    waiting = state.get(WaitingCalls)
    return (place for place in (waiting.places.values() if waiting else ()) if now < place.until)


def is_new(state: State, event: e.Waiting) -> bool:
    place = (state.get(WaitingCalls) or WaitingCalls()).places.get(event.id)
    return place is None or event.line not in place.lines


def join(state: State, event: e.Waiting, now: int) -> None:
    waiting = state.edit(WaitingCalls)
    waiting.places = {place.call: place for place in places(state, now)}
    place = waiting.places.setdefault(event.id, Place(event.session, event.id, event.owner, event.until))
    place.lines.append(event.line)


def leave(state: State, call: str) -> None:
    """The call has been judged, or has ended."""
    if (waiting := state.get(WaitingCalls)) and call in waiting.places:
        del state.edit(WaitingCalls).places[call]


def _can_refuse(context: SessionContext, gauge: Gauge) -> bool:
    """It cannot in shadow mode, or while a person has suspended it."""
    finding = replace(gauge, value=gauge.stop or 0).finding(context.policy)
    return finding is not None and apply_overrides(context, [finding], once=False)[0][0].refuses


def _held(limit: Limit, flights: list[Flight]) -> tuple[int, int]:
    """How much of a limit's figure these calls make up, and how much more they may add."""
    if limit.unit is IN_TOKENS:
        return sum(flight.estimate for flight in flights), sum(flight.max_output for flight in flights)
    if limit.unit is IN_DOLLARS:
        return sum(flight.nanos for flight in flights), sum(flight.max_output_nanos for flight in flights)
    return len(flights), 0
