"""The running totals that limits read: of a session, and of a `burn run` job. `spending` has the machine's.

The strings here are stored in checkpoints, so they never change.
"""

from burnguard.breaker import series, spending
from burnguard.breaker.pieces import Charge, Job, Reservation
from burnguard.breaker.state import State

# A session's series, by its active clock.
SESSION_SPAWNS = "spawns"
SESSION_TOKENS = "tokens"
# The keys of `Job.spent`.
JOB_SPAWNS = "runSpawns"
JOB_TOKENS = "runTokens"
JOB_NANOS = "runUsd"
JOB_ASSUMED = "assumedUsd"  # A part of those.
JOB_RESET_AT = "runUsdAt"  # In `Job.floors`: when the count of dollars was last reset.


def add_spend(state: State, session: str, charge: Charge, tokens: int, nanos: int) -> None:
    """Count a model call. Negative amounts take it back."""
    series.add(state, session, SESSION_TOKENS, charge.clock, tokens)
    if charge.counted_elsewhere:
        return
    if state.keeps_spending and not charge.moved_to:
        spending.add(state, charge.at, spending.share_of(charge), tokens, nanos)
    if charge.job:
        add_to_job(state, charge.job, JOB_TOKENS, tokens)
        add_to_job(state, charge.job, JOB_NANOS, nanos)
        if charge.basis == "assumed":
            add_to_job(state, charge.job, JOB_ASSUMED, nanos)


def add_spawn(state: State, session: str, reservation: Reservation, sign: int) -> None:
    series.add(state, session, SESSION_SPAWNS, reservation.clock, sign)
    if reservation.job:
        add_to_job(state, reservation.job, JOB_SPAWNS, sign)


def add_to_job(state: State, job: str, key: str, amount: int) -> None:
    spent = state.edit(Job, "", job).spent
    spent[key] = spent.get(key, 0) + amount
