"""What a person can do about a limit: pass it once, suspend it, or reset its count.

An override belongs to the session that was refused. But the person may well go on in a new session, so one that began
after the refusal can take the override over:

- the suspension of a limit that both sessions share, such as a day budget, at once;
- a single pass, or anything that concerns a guard, once the refused session is over.
"""

from msgspec.structs import replace

from burnguard import hosts
from burnguard.breaker import announcements, approvals, chains, conversations, pauses
from burnguard.breaker.context import SessionContext
from burnguard.breaker.limits import LIMITS
from burnguard.breaker.limits.schema import Limit
from burnguard.breaker.pieces import HeadlessChain, Machine, Session
from burnguard.breaker.state import State
from burnguard.events import Finding, Override


def active(context: SessionContext) -> list[Override]:
    """The overrides that apply to a session now."""
    chain = chains.chain_of(context.state, context.session)
    held = (*context.session.overrides, *context.machine.overrides, *(chain.overrides if chain else ()))
    return [override for override in held if context.now < override.until]


def taken_over(context: SessionContext, finding: Finding) -> list[Override]:
    """The overrides of earlier sessions that this one may use for a finding."""
    return [
        override
        for override in context.machine.passed_on
        if context.now < override.until and override.refused_at <= context.session.first_at
        if _may_take_over(context, override, LIMITS.get(finding.limit))
    ]


def _may_take_over(context: SessionContext, override: Override, limit: Limit | None) -> bool:
    refused, session = context.state.get(Session, override.session) or Session(), context.session
    if limit is None:
        return refused.folder == session.folder and _is_over(refused, session)
    if not (limit.common_to and limit.common_to(refused, session)):
        return False
    return override.how == "for" or refused.ended  # In a storm of sessions, any other would take a single pass.


def _is_over(refused: Session, successor: Session) -> bool:
    """Where no door reports the end of a session, it is over if it has done nothing since the next one began."""
    if any(host in hosts.HOSTS and hosts.manifest(host).reports_session_end for host in refused.hosts):
        return refused.ended
    return refused.last_at <= successor.first_at


def grant(state: State, session: Session | None, override: Override, now: int) -> None:
    if override.how == "stop":
        return  # The brake's own module observes it.
    if override.how in ("always", "forget"):
        approvals.note(state, session or Session(), override, now)
    elif override.how != "reset":
        machine = state.edit(Machine)
        override, holder = replace(override, brakes_pulled=machine.brakes_pulled), session or machine
        holder.overrides = _with_added(holder.overrides, override, now)
        # A refused headless session is over, so the way out must work for the next run of its prompt.
        if session and not override.digest and (chain := chains.edit_chain_of(state, session)):
            chain.overrides = _with_added(chain.overrides, override, now)
        if session and override.refused_at:
            machine.passed_on = _with_added(machine.passed_on, override, now)
    elif session and override.conversation:
        conversations.reset(state, session, override)
    elif session:
        for name in override.limits:
            if limit := LIMITS.get(name):
                reset(state, override.session, session, limit, now)
    if session:
        session.last_refusal = ""


def use_up(state: State, session: Session, used: tuple[str, ...]) -> None:
    """Remove the one-time overrides that a decision has used."""
    machine = state.edit(Machine)
    holders: list[Session | Machine | HeadlessChain] = [session, machine]
    holders += (state.edit(Session, override.session) for override in machine.passed_on if override.id in used)
    machine.passed_on = [override for override in machine.passed_on if override.id not in used]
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


def _with_added(held: list[Override], override: Override, now: int) -> list[Override]:
    # A new suspension replaces an earlier one of the same limits, so that it can also shorten it.
    scope = ("for", override.limits, override.conversation) if override.how == "for" else None
    kept = [each for each in held if now < each.until and (each.how, each.limits, each.conversation) != scope]
    return [*kept, override]
