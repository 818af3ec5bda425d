"""The limits. Each is described in full by its own module; `schema.Limit` says what a description holds."""

from itertools import groupby
from typing import get_args

from burnguard.breaker.context import NO_ATTEMPT, SessionContext
from burnguard.breaker.limits import (
    brake,
    compaction,
    depth,
    fanout,
    local_compute,
    period_budget,
    plan,
    repeat,
    run_allowance,
    session_budget,
    sessions,
    spawn_rate,
    sustained,
    team_lease,
    unattended,
    unattended_time,
    unmeasured,
    unreadable_policy,
)
from burnguard.breaker.limits.schema import EVENTS_IN_SCOPE, Limit, MayFire
from burnguard.events import AnyEvent, Event
from burnguard.policy import Policy

# Findings that are equally severe are listed in this order.
_TABLE = (
    unreadable_policy.LIMIT,
    brake.LIMIT,
    run_allowance.SPAWNS,
    spawn_rate.LIMIT,
    fanout.LIMIT,
    depth.LIMIT,
    run_allowance.TOKENS,
    sustained.LIMIT,
    run_allowance.USD,
    unmeasured.LIMIT,
    unattended.LIMIT,
    unattended_time.LIMIT,
    session_budget.TOKENS,
    session_budget.USD,
    *period_budget.LIMITS,
    team_lease.BUDGET,
    team_lease.LEASE,
    repeat.LIMIT,
    compaction.LIMIT,
    sessions.LIMIT,
    local_compute.CONCURRENT,
    local_compute.OCCUPIED,
    plan.PERCENT,
    plan.RISE,
    plan.UNATTENDED_RISE,
)

LIMITS = {limit.name: limit for limit in _TABLE}
MERGE_RULES = {f"{limit.section}.{key}": rule for limit in _TABLE for key, rule in limit.keys.items()}

# Views of the table, so that an event costs nothing for the limits that ignore it.
JUDGED_BY = {
    kind: [limit for limit in _TABLE if kind in limit.judged_events]
    for kind in {kind for limit in _TABLE for kind in limit.judged_events}
}
IN_SCOPE = {
    kind: {limit.name for limit in _TABLE if kind in EVENTS_IN_SCOPE[limit.stops]} for kind in get_args(AnyEvent)
}
OBSERVERS = {
    kind: [limit.observers[kind] for limit in _TABLE if kind in limit.observers]
    for kind in {kind for limit in _TABLE for kind in limit.observers}
}
BEFORE_TURN = [limit.before_turn for limit in _TABLE if limit.before_turn]
AFTER_DECISION = [(limit.name, limit.after_decision) for limit in _TABLE if limit.after_decision]
RESET_BY_PROMPT = [limit for limit in _TABLE if limit.reset_by_prompt]
CAPS = [limit for limit in _TABLE if limit.opt_in and limit.shared_by]  # On spending, and set by a person.

_MOST_POLICIES = 64
_Runs = list[tuple[MayFire | None, list[Limit]]]
_worked_out: dict[int, tuple[Policy, dict[object, _Runs]]] = {}  # By `id`, since a policy cannot be hashed.


def limits_to_read(policy: Policy, kind: type[Event] | None) -> _Runs:
    """The limits that are on and judge this kind of event, or with no kind the caps.

    Neighbours that share a `may_fire` come as one run.
    """
    if (known := _worked_out.get(id(policy))) is None:
        if len(_worked_out) >= _MOST_POLICIES:
            _worked_out.clear()
        known = _worked_out[id(policy)] = policy, {}
    if (runs := known[1].get(kind)) is None:
        limits = (limit for limit in (JUDGED_BY[kind] if kind else CAPS) if limit.is_on(policy))
        runs = known[1][kind] = [(test, [*run]) for test, run in groupby(limits, lambda limit: limit.may_fire)]
    return runs


def may_have_cap(context: SessionContext) -> bool:
    """False only if no cap on spending covers the session. It is quick enough to ask for every request."""
    return any(test is None or test(context, NO_ATTEMPT) for test, _ in limits_to_read(context.policy, None))
