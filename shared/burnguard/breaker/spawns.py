"""Count sub-agents. An admitted spawn makes a reservation, which the agent takes when it starts.

The reservation is released if the host refuses the spawn, or if no start is reported in time.
"""

from burnguard.breaker import totals
from burnguard.breaker.pieces import Agent, Alias, Reservation, Seen, Session
from burnguard.breaker.state import State
from burnguard.events import AgentStart, AgentStop, Decision, Spawn, SpawnRefused

START_WITHIN_MS = 120_000
MAX_UNMATCHED = 256  # A host that reports no starts would pile them up. A dropped one still counts as a spawn.


def depth_of(state: State, event: Spawn | AgentStart) -> int | None:
    """The child's depth, if the event or its caller tells it."""
    if event.depth is not None:
        return event.depth
    caller = event.agent if isinstance(event, Spawn) else event.parent
    if not caller:
        return 1 if isinstance(event, Spawn) else None
    return (state.get(Agent, event.session, caller) or Agent()).depth + 1


def reservation_for(state: State, session: Session, start: AgentStart) -> str | None:
    if start.spawn and state.get(Reservation, start.session, start.spawn):
        return start.spawn
    if not start.reserved:
        return None
    return next(iter(session.awaiting_start), None) or next(iter(session.unmatched), None)


def is_new_start(state: State, session: Session, start: AgentStart) -> bool:
    agent = state.get(Agent, start.session, start.agent)
    if agent is None:
        return True
    runs_again = not start.refusable and agent.running_in != session.generation
    return runs_again or depth_of(state, start) not in (None, agent.depth)


def reserve(state: State, session: Session, spawn: Spawn, now: int) -> None:
    reservation = Reservation(now, session.clock, depth_of(state, spawn) or 1, session.job)
    _count(state, spawn.session, session, reservation, 1)
    state.put(reservation, spawn.session, spawn.id)
    if spawn.expires:
        session.awaiting_start[spawn.id] = now + START_WITHIN_MS
    else:
        session.unmatched[spawn.id] = now
        if len(session.unmatched) > MAX_UNMATCHED:
            del session.unmatched[next(iter(session.unmatched))]


def release(state: State, id: str, session: Session, spawn: str, child: str = "") -> None:
    reservation = _take(state, id, session, spawn)
    if child and state.get(Agent, id, child):
        agent = state.edit(Agent, id, child)
        reservation, agent.reservation = agent.reservation, None
    if reservation:
        _count(state, id, session, reservation, -1)


def refuse(state: State, session: Session, event: SpawnRefused) -> None:
    """Release a spawn that failed. If another agent took its reservation, release the one that agent left behind."""
    asked = state.get(Seen, event.session, f"Spawn {event.id}")
    admitted = asked is not None and not (asked.decision and asked.decision.blocked)
    taken = admitted and not event.child and state.get(Reservation, event.session, event.id) is None
    release(state, event.session, session, next(iter(session.awaiting_start), "") if taken else event.id, event.child)


def expire(state: State, id: str, session: Session, now: int) -> None:
    if next(iter(session.awaiting_start.values()), 0) > (latest := now + START_WITHIN_MS):  # The clock was set back.
        session.awaiting_start = {name: min(deadline, latest) for name, deadline in session.awaiting_start.items()}
    while session.awaiting_start and (oldest := next(iter(session.awaiting_start.items())))[1] <= now:
        release(state, id, session, oldest[0])


def start(state: State, session: Session, event: AgentStart, decision: Decision | None, now: int) -> None:
    depth = depth_of(state, event)
    known = state.get(Agent, event.session, event.agent) is not None
    if not known and event.refusable and decision and decision.blocked:
        return
    agent = state.edit(Agent, event.session, event.agent)
    if not known:
        name = reservation_for(state, session, event)
        reservation = _take(state, event.session, session, name) if name else None
        agent.reservation = reservation
        if reservation is None:
            reservation = Reservation(now, session.clock, depth or 1, session.job)
            _count(state, event.session, session, reservation, 1)
        agent.depth, agent.spawn_number = depth or reservation.depth, session.spawns
    elif depth is not None:
        if not agent.reservation:  # A reservation was counted at its true depth, whichever child took it.
            _count_depth(session, agent.depth, -1)
            _count_depth(session, depth, 1)
        agent.depth = depth
    agent.parent = event.parent or agent.parent
    if decision and decision.blocked:
        agent.started_past += tuple(finding for finding in decision.findings if finding.refuses)
    # A door that can refuse a start sees the agent's calls but never its end, so it cannot count it as in flight.
    if not event.refusable and agent.running_in != session.generation:
        agent.running_in = session.generation
        session.children_in_flight += 1


def link(state: State, event: AgentStart) -> None:
    """Tie a child's own session id to its root. A refused child is tied too, or it would get a fresh budget."""
    if event.own_session and event.agent != event.session:
        state.put(Alias(event.session), "", event.agent)


def is_running(state: State, session: Session, event: AgentStop) -> bool:
    return (state.get(Agent, event.session, event.agent) or Agent()).running_in == session.generation


def stop(state: State, session: Session, event: AgentStop) -> None:
    if is_running(state, session, event):
        state.edit(Agent, event.session, event.agent).running_in = 0
        session.children_in_flight -= 1


def _take(state: State, id: str, session: Session, spawn: str) -> Reservation | None:
    session.awaiting_start.pop(spawn, None)
    session.unmatched.pop(spawn, None)
    reservation = state.get(Reservation, id, spawn)
    state.drop(Reservation, id, spawn)
    return reservation


def _count(state: State, id: str, session: Session, reservation: Reservation, sign: int) -> None:
    session.spawns += sign
    _count_depth(session, reservation.depth, sign)
    totals.add_spawn(state, id, reservation, sign)


def _count_depth(session: Session, depth: int, sign: int) -> None:
    session.depths[depth] = session.depths.get(depth, 0) + sign
    if not session.depths[depth]:
        del session.depths[depth]
