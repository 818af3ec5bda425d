"""From gauges, guard rulings and overrides to a decision."""

from collections.abc import Iterable
from hashlib import blake2b

from msgspec.structs import replace

from burnguard.breaker import loops
from burnguard.breaker.gauges import SESSIONS_WINDOW_MS, Panel
from burnguard.events import SEVERITY, Decision, Event, Finding, Override, Spawn, Tool, ToolResult
from burnguard.limits import LIMITS

OK = Decision()
# Letters only: some clients retry an error whose text holds digits such as 500.
_ID_LETTERS = "bcdfghjkmnpqrstvwxz"


def rulings_of(event: Event) -> tuple[Finding, ...]:
    return event.rulings if isinstance(event, Tool | ToolResult) else ()


def judge(panel: Panel, event: Event, *, once: bool = True) -> Decision | None:
    """Decide, changing nothing. Without `once`, one-time overrides are not used, as when nothing can be recorded."""
    gauges, rulings = panel.ask(event), rulings_of(event)
    if gauges is None and not rulings:
        return None
    found = [finding for gauge in gauges or () if (finding := gauge.finding(panel.policy))]
    if not found and not rulings:
        return OK
    findings, used = lift(panel, [*rulings, *found], once=once)
    decision = conclude(findings)
    return replace(
        decision,
        id=_short_id(event, panel) if decision.verdict == "STOP" else "",
        news=any(_is_news(panel, event, finding) for finding in findings),
        end_turn=any(_ends_turn(panel, event, finding) for finding in findings if finding.refuses),
        used=used,
    )


def conclude(findings: Iterable[Finding]) -> Decision:
    ordered = tuple(sorted(findings, key=level, reverse=True))
    return Decision(ordered[0].verdict, ordered[0].refuses, ordered) if ordered else OK


def level(finding: Finding) -> int:
    return SEVERITY[finding.verdict] + finding.refuses


def lift(panel: Panel, findings: list[Finding], *, once: bool) -> tuple[list[Finding], tuple[str, ...]]:
    """Apply the overrides. A one-time override is spent only if the request then passes."""
    active = [o for o in (*panel.session.overrides, *panel.machine.overrides) if panel.now < o.until]
    findings = [_lifted(f) if f.refuses and not f.firm and _covering(active, "for", f) else f for f in findings]
    passes = [_covering(active, "once", finding) for finding in findings if finding.refuses]
    if not (once and passes and all(passes)):
        return findings, ()
    return [_lifted(f) if f.refuses else f for f in findings], tuple(sorted({o.id for o in passes if o}))


def _covering(overrides: list[Override], how: str, finding: Finding) -> Override | None:
    for override in overrides:
        named = not override.limits or finding.limit in override.limits
        if override.how == how and named and (how != "once" or finding.digest in ("", override.digest)):
            return override
    return None


def _lifted(finding: Finding) -> Finding:
    return replace(finding, lifted=True)


def announcement_key(event: Event, finding: Finding) -> str:
    """What speaks once per level: a limit, or else one plan window or one agent's compactions, which hide no other."""
    about = {"plan": finding.subject, "planRise": finding.subject, "compaction": event.agent}.get(finding.limit)
    return f"{finding.limit} {about}" if about else finding.limit


def _is_news(panel: Panel, event: Event, finding: Finding) -> bool:
    if finding.limit not in LIMITS:
        return not finding.lifted  # Each ruling is about another action.
    if finding.limit == "sessions" and not finding.refuses:
        warned = panel.machine.storm_warned_at
        return warned is None or abs(panel.now - warned) >= SESSIONS_WINDOW_MS
    if finding.limit == "repeat":  # Each loop gets its own word.
        if finding.refuses:
            return not loops.habit(panel.state, panel.session, event).refusals
        return finding.value in (panel.policy.thresholds.repeat.warn, panel.policy.thresholds.repeat.stop)
    return level(finding) > panel.session.announced.get(announcement_key(event, finding), 0)


def _ends_turn(panel: Panel, event: Event, finding: Finding) -> bool:
    if finding.limit == "repeat":
        return loops.habit(panel.state, panel.session, event).refusals + 1 >= loops.REFUSALS_TO_END_TURN
    limit = LIMITS.get(finding.limit)
    # An agent that is refused a spawn can do the work itself. One that started past a spawn limit can do nothing.
    return limit is not None and limit.gate != "request" and not (limit.gate == "spawn" and isinstance(event, Spawn))


def _short_id(event: Event, panel: Panel) -> str:
    seed = f"{event.session}\0{event.id}\0{panel.now}\0{panel.machine.decisions}"
    return "".join(_ID_LETTERS[byte % len(_ID_LETTERS)] for byte in blake2b(seed.encode(), digest_size=7).digest())
