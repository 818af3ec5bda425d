"""From gauges, guard rulings and overrides to a decision."""

from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from burnguard.breaker import announcements, approvals, fixed_limits, overrides, pauses
from burnguard.breaker.context import SessionContext
from burnguard.breaker.gauges import gauges_for
from burnguard.breaker.limits import JUDGED_BY, LIMITS
from burnguard.breaker.limits.schema import IN_DOLLARS, IN_TOKENS
from burnguard.breaker.pieces import Session
from burnguard.digests import blake2b
from burnguard.events import Decision, Event, Finding, Override, PausePoint, Spawn, Tool, ToolResult, TurnEnd

OK = Decision()
# Letters only: some clients retry an error whose text holds digits such as 500.
_ID_LETTERS = "bcdfghjkmnpqrstvwxz"


def rulings_of(event: Event) -> tuple[Finding, ...]:
    return event.rulings if type(event) is Tool or type(event) is ToolResult else ()


def may_get_a_verdict(event: Event) -> bool:
    """If not, `judge` gives None, and the caller need not make a context."""
    return type(event) in JUDGED_BY or (type(event) is ToolResult and bool(event.rulings))


def judge(context: SessionContext, event: Event, *, once: bool = True) -> Decision | None:
    """Decide, and change nothing. None if the event asks for nothing.

    Pass `once=False` when the decision will not be recorded, since a one-time override could then not be used up.
    """
    gauges, rulings = gauges_for(context, event, near_only=True), rulings_of(event)
    if gauges is None and not rulings:
        return None
    found = [finding for gauge in gauges if (finding := gauge.finding(context.policy))] if gauges else []
    if context.policy.system:
        found = fixed_limits.with_findings(context, found, partial(gauges_for, event=event, near_only=True))
    if type(event) is PausePoint and not any(finding.refuses for finding in found):
        return None  # Nobody would hear a warning here, so it is left to the next tool call or the end of the turn.
    if type(event) is TurnEnd and event.agent and not any(finding.verdict == "STOP" for finding in found):
        return None  # Nor here, where a sub-agent has finished.
    return _decide(context, event, rulings, found, once) if found or rulings else OK


def _decide(
    context: SessionContext, event: Event, rulings: tuple[Finding, ...], found: list[Finding], once: bool
) -> Decision:
    if _rests_on_estimates(context.session):
        found = [replace(each, estimated=LIMITS[each.limit].unit in (IN_DOLLARS, IN_TOKENS)) for each in found]
    would_hold = isinstance(event, PausePoint) and not pauses.may_report(context.session, event)
    # A one-time override is kept for a request that needs it.
    needs_pass = would_hold or not isinstance(event, (PausePoint, TurnEnd))
    findings, used = apply_overrides(context, [*approvals.settle(context, rulings), *found], once=once and needs_pass)
    decision = conclude(findings)
    return replace(
        decision,
        id=(_earlier_id(context, decision) or _short_id(context, event)) if decision.verdict == "STOP" else "",
        news=any(announcements.is_news(context, event, finding) for finding in findings),
        end_turn=any(_ends_turn(context, event, finding) for finding in findings if finding.refuses),
        paused=would_hold and decision.blocked,
        used=used,
    )


def _rests_on_estimates(session: Session) -> bool:
    """One stream that was cut does not make a long session's figures an estimate."""
    by_proxy = session.has_priced_estimates and session.estimated > session.tokens // 10
    return by_proxy or bool(session.estimates and session.estimates.is_blind)


def conclude(findings: Iterable[Finding]) -> Decision:
    ordered = tuple(sorted(findings, key=lambda finding: finding.level, reverse=True))
    return Decision(ordered[0].verdict, ordered[0].refuses, ordered) if ordered else OK


def apply_overrides(
    context: SessionContext, findings: list[Finding], *, once: bool
) -> tuple[list[Finding], tuple[str, ...]]:
    """Also return the ids of the one-time overrides that it uses, which it does only if the request then passes."""
    if not any(finding.refuses for finding in findings):
        return findings, ()
    findings = [_lifted(f) if f.refuses and not f.firm and _covering(context, "for", f) else f for f in findings]
    passes = {finding: _covering(context, "once", finding) for finding in findings if finding.refuses}
    if not (once and passes):
        return findings, ()
    if all(passes.values()):
        return [_lifted(f) if f.refuses else f for f in findings], tuple(sorted({o.id for o in passes.values() if o}))
    if all(override.refused_at if override else finding.held for finding, override in passes.items()):
        # Only a hold is left. It can now be put to the person, and the passes are kept until they have answered.
        return [_lifted(finding) if passes.get(finding) else finding for finding in findings], ()
    return findings, ()


def _covering(context: SessionContext, how: str, finding: Finding) -> Override | None:
    if finding.fixed_by:
        return None
    limit = LIMITS.get(finding.limit)
    for override in (*overrides.active(context), *overrides.taken_over(context, finding)):
        if limit and limit.ignores and limit.ignores(context, override):
            continue
        if override.conversation not in ("", finding.conversation):
            continue
        named = not override.limits or finding.limit in override.limits
        is_this_action = not finding.digest or override.digest in (finding.digest, finding.retry or finding.digest)
        if override.how == how and named and (how != "once" or is_this_action):
            return override
    return None


def _lifted(finding: Finding) -> Finding:
    return replace(finding, lifted=True)


def _ends_turn(context: SessionContext, event: Event, finding: Finding) -> bool:
    limit = LIMITS.get(finding.limit)
    if limit is None:
        return False
    if limit.ends_turn:
        return limit.ends_turn(context, event)
    # An agent that is refused a spawn can do the work itself. One that started past a spawn limit can do nothing.
    return limit.stops != "request" and not (limit.stops == "spawns" and isinstance(event, Spawn))


def _earlier_id(context: SessionContext, decision: Decision) -> str:
    """Refusals in a row for one cause share an id, so that the person has one line to run. A hold has its own."""
    is_repeat = decision.blocked and decision.causes == context.session.last_causes
    return context.session.last_refusal if is_repeat and not any(f.held for f in decision.findings) else ""


def _short_id(context: SessionContext, event: Event) -> str:
    seed = f"{event.session}\0{event.id}\0{context.now}\0{context.machine.decisions}"
    return "".join(_ID_LETTERS[byte % len(_ID_LETTERS)] for byte in blake2b(seed.encode(), digest_size=7).digest())
