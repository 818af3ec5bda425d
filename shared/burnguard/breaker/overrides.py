"""What a person can do about a limit: pass it once, suspend it, or reset its count."""

from burnguard.breaker import announcements, pauses
from burnguard.breaker.limits import LIMITS
from burnguard.breaker.limits.schema import Limit
from burnguard.breaker.pieces import Machine, Session
from burnguard.breaker.state import State
from burnguard.events import Override


def grant(state: State, session: Session | None, override: Override, now: int) -> None:
    if override.how != "reset":
        holder = session or state.edit(Machine)
        # A new suspension replaces an earlier one of the same limits, so that it can also shorten it.
        scope = ("for", override.limits) if override.how == "for" else None
        holder.overrides = [*(o for o in holder.overrides if now < o.until and (o.how, o.limits) != scope), override]
    elif session:
        for name in override.limits:
            if limit := LIMITS.get(name):
                reset(state, override.session, session, limit, now)
    if session:
        session.last_refusal = ""


def use_up(state: State, session: Session, used: tuple[str, ...]) -> None:
    """Remove the one-time overrides that a decision has used."""
    for holder in (session, state.edit(Machine)):
        holder.overrides = [override for override in holder.overrides if override.id not in used]


def reset(state: State, id: str, session: Session, limit: Limit, now: int) -> None:
    """Start a limit's count again. The totals stay."""
    session.tripped.pop(limit.name, None)
    announcements.forget(session, limit)
    pauses.release(session, limit.name)
    if limit.reset:
        limit.reset(state, id, session, now)
