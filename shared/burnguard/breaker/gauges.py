"""Collect the gauges that a request must pass."""

from collections.abc import Iterator

from burnguard.breaker import pauses, spawns, unknown_prices
from burnguard.breaker.context import NO_ATTEMPT, Attempt, SessionContext
from burnguard.breaker.limits import JUDGED_BY, LIMITS, depth, limits_to_read
from burnguard.breaker.limits.schema import IN_DOLLARS, Gauge
from burnguard.breaker.pieces import Agent
from burnguard.events import AgentStart, Call, Event, PausePoint, Prompt, SessionStart, Spawn, Tool, TurnEnd

AT_START = "when this agent started"  # The subject of a finding. It is stored, so it never changes.


def gauges_for(context: SessionContext, event: Event, *, near_only: bool = False) -> list[Gauge] | None:
    """None if the event asks for nothing. With `near_only`, it may leave out gauges that give no finding."""
    if type(event) is Tool or type(event) is PausePoint:
        attempt = Attempt(event)
    elif type(event) is Call:
        attempt = Attempt(event, event.estimate, event.nanos or 0)
    elif type(event) is Spawn:
        attempt = Attempt(event, spawns=1, depth=spawns.depth_of(context.state, event))
    else:
        return _for_other_event(context, event, near_only) if type(event) in JUDGED_BY else None
    gauges = _read(context, event, attempt, near_only)
    if event.agent and (agent := context.state.get(Agent, context.id, event.agent)) and agent.started_past:
        gauges += _passed_at_start(context, agent)
    if context.session.pauses and isinstance(event, PausePoint):
        return that_apply(context, pauses.with_earlier_figures(context, gauges, event.agent), event)
    return gauges


def _for_other_event(context: SessionContext, event: Event, near_only: bool) -> list[Gauge] | None:
    match event:
        case AgentStart():
            return _for_agent_start(context, event)
        case SessionStart(fresh=False) | Prompt(answer=True) | TurnEnd(interrupted=True):
            return None
        case Prompt(person=False) if pauses.paused_agents(context.session):  # A schedule must not wake it either.
            return pauses.with_earlier_figures(context, _read(context, event, Attempt(event)), event.agent)
    return _read(context, event, Attempt(event), near_only)


def _read(context: SessionContext, event: Event, attempt: Attempt, near_only: bool = False) -> list[Gauge]:
    gauges: list[Gauge] = []
    for may_fire, limits in limits_to_read(context.policy, type(event)):
        if not (near_only and may_fire) or may_fire(context, attempt):
            for limit in limits:
                gauges += limit.gauges(context, attempt)
    if not gauges:
        return gauges
    if type(event) is Call and event.basis == "assumed":
        for gauge in gauges:
            gauge.assumed = LIMITS[gauge.limit].unit is IN_DOLLARS
    return that_apply(context, gauges, event)


def that_apply(context: SessionContext, gauges: list[Gauge], event: Event | None = None) -> list[Gauge]:
    """Limits in dollars do not hold back a model that costs nothing."""
    if unknown_prices.costs_nothing(context, event):
        return [gauge for gauge in gauges if LIMITS[gauge.limit].unit is not IN_DOLLARS]
    return gauges


def _for_agent_start(context: SessionContext, event: AgentStart) -> list[Gauge] | None:
    """An agent is judged at its start only if no spawn call was. A depth that is learnt later is judged then."""
    agent, level = context.state.get(Agent, context.id, event.agent), spawns.depth_of(context.state, event)
    if agent is None:
        if spawns.reservation_for(context.state, context.session, event):
            return None
        return _read(context, event, Attempt(event, spawns=1, depth=1 if level is None else level))
    if agent.reservation or level in (None, agent.depth):
        return None
    return [*depth.LIMIT.gauges(context, Attempt(event, depth=level))]


def _passed_at_start(context: SessionContext, agent: Agent) -> Iterator[Gauge]:
    """The limits that an agent started past, at today's levels, so that raising or resetting one frees the agent."""
    for past in agent.started_past:
        if (limit := LIMITS.get(past.limit)) and not limit.was_reset_since(context, agent, past):
            for now in limit.gauges(context, NO_ATTEMPT):
                yield Gauge(past.limit, past.value, None, now.stop, 0, now.always_enforced, AT_START)
