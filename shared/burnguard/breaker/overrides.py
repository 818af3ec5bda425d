"""What a person can do about a limit: pass it once, suspend it, or reset its count."""

from msgspec.structs import replace

from burnguard.breaker import announcements, chains, pauses
from burnguard.breaker.context import SessionContext
from burnguard.breaker.limits import LIMITS
from burnguard.breaker.limits.schema import Limit
from burnguard.breaker.pieces import HeadlessChain, Machine, Session
from burnguard.breaker.state import State
from burnguard.events import Override


def active(context: SessionContext) -> list[Override]:
    """The overrides that apply to a session now."""
    chain = chains.chain_of(context.state, context.session)
    held = (*context.session.overrides, *context.machine.overrides, *(chain.overrides if chain else ()))
    return [override for override in held if context.now < override.until]


def grant(state: State, session: Session | None, override: Override, now: int) -> None:
    if override.how == "stop":
        return  # The brake's own module observes it.
    if override.how != "reset":
        override = replace(override, brakes_pulled=(state.get(Machine) or Machine()).brakes_pulled)
        _keep(session or state.edit(Machine), override, now)
        # A refused headless session is over, so the way out must work for the next run of its prompt.
        if session and not override.digest and (chain := chains.edit_chain_of(state, session)):
            _keep(chain, override, now)
    elif session:
        for name in override.limits:
            if limit := LIMITS.get(name):
                reset(state, override.session, session, limit, now)
    if session:
        session.last_refusal = ""


def use_up(state: State, session: Session, used: tuple[str, ...]) -> None:
    """Remove the one-time overrides that a decision has used."""
    holders: list[Session | Machine | HeadlessChain] = [session, state.edit(Machine)]
    if chain := chains.edit_chain_of(state, session):
        holders += [chain, *(state.edit(Session, o.session) for o in chain.overrides if o.id in used)]
    for holder in holders:
        holder.overrides = [override for override in holder.overrides if override.id not in used]


def reset(state: State, id: str, session: Session, limit: Limit, now: int) -> None:
    """Start a limit's count again. The totals stay."""
    session.tripped.pop(limit.name, None)
    announcements.forget(session, limit)
    pauses.release(session, limit.name)
    if limit.reset:
        limit.reset(state, id, session, now)


def _keep(holder: Session | Machine | HeadlessChain, override: Override, now: int) -> None:
    # A new suspension replaces an earlier one of the same limits, so that it can also shorten it.
    scope = ("for", override.limits) if override.how == "for" else None
    holder.overrides = [*(o for o in holder.overrides if now < o.until and (o.how, o.limits) != scope), override]
