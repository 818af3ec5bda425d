"""The allowance of a `burn run` job, which all its sessions share. It comes from the command line, not the policy.

Each part that is given replaces a threshold, whose module stands down when it finds that part in the context.
"""

from collections.abc import Iterable

from burnguard import events as e
from burnguard.breaker import overruns, totals
from burnguard.breaker.context import Attempt, SessionContext
from burnguard.breaker.limits import shared
from burnguard.breaker.limits.schema import (
    IN_DOLLARS,
    IN_NUMBER,
    IN_TOKENS,
    Gauge,
    Limit,
    Reset,
    budget_gauge,
)
from burnguard.breaker.pieces import (
    Agent,
    Job,
    Session,
)
from burnguard.breaker.state import State


def _spawn_gauges(context: SessionContext, attempt: Attempt) -> Iterable[Gauge]:
    if (allowed := context.allowance.spawns) is None:
        return ()
    # `--spawns 10` admits ten, and a level refuses the request that would reach it.
    return (budget_gauge(SPAWNS.name, _spent(context, totals.JOB_SPAWNS), allowed + 1, attempt.spawns),)


def _token_gauges(context: SessionContext, attempt: Attempt) -> Iterable[Gauge]:
    if (cap := context.allowance.tokens) is None:
        return ()
    return (budget_gauge(TOKENS.name, _spent(context, totals.JOB_TOKENS), cap, attempt.tokens),)


def _dollar_gauges(context: SessionContext, attempt: Attempt) -> Iterable[Gauge]:
    if (cap := context.allowance.nanos) is None:
        return ()
    assumed = _spent(context, totals.JOB_ASSUMED) > 0
    return (budget_gauge(USD.name, _spent(context, totals.JOB_NANOS), cap, attempt.nanos, assumed),)


def _spent(context: SessionContext, total: str) -> int:
    job = context.job or Job()
    return job.spent.get(total, 0) - job.floors.get(total, 0)


def _reset(total: str) -> Reset:
    def reset(state: State, id: str, session: Session, now: int) -> None:
        if session.job:
            job = state.edit(Job, "", session.job)
            job.floors[total] = job.spent.get(total, 0)
            if total == totals.JOB_NANOS:
                job.floors[totals.JOB_RESET_AT] = now

    return reset


def _spawns_were_reset(context: SessionContext, agent: Agent, past: e.Finding) -> bool:
    return (context.job or Job()).floors.get(totals.JOB_SPAWNS, 0) >= past.value


SPAWNS: Limit = Limit(
    name="runSpawns",
    title="run allowance",
    unit=IN_NUMBER,
    after_figure="spawns",
    gauges=_spawn_gauges,
    stops="spawns",
    may_fire=shared.is_in_job,
    opt_in=True,
    blind_spot=shared.needs_spawns,
    reset=_reset(totals.JOB_SPAWNS),
    resume_option="--for 30m",
    common_to=shared.same_job,
    cause=shared.cause_in_job,
    was_reset_since=_spawns_were_reset,
)
TOKENS: Limit = Limit(
    name="runTokens",
    title="run allowance",
    unit=IN_TOKENS,
    after_figure="tokens",
    gauges=_token_gauges,
    stops="work",
    may_fire=shared.is_in_job,
    shared_by=shared.by_job,
    opt_in=True,
    blind_spot=shared.needs_usage,
    reset=_reset(totals.JOB_TOKENS),
    resume_option="--for 30m",
    common_to=shared.same_job,
    cause=shared.cause_in_job,
)
USD: Limit = Limit(
    name="runUsd",
    title="run allowance",
    unit=IN_DOLLARS,
    after_figure="at list prices",
    gauges=_dollar_gauges,
    stops="work",
    may_fire=shared.is_in_job,
    shared_by=shared.by_job,
    opt_in=True,
    blind_spot=shared.needs_prices,
    reset=_reset(totals.JOB_NANOS),
    resume_option="--for 30m",
    common_to=shared.same_job,
    cause=shared.cause_in_job,
    # These serve the allowance in tokens too.
    observers={e.Usage: overruns.note_usage, e.Override: overruns.note_override, e.Prompt: overruns.note_prompt},
    after_decision=overruns.note_decision,
)
