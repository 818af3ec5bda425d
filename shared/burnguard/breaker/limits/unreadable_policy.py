"""Start no new work while the user's budget cannot be read. Work that is running goes on under the last valid one.

While the administrator's policy has any mistake, no new session starts, and nobody can lift that.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from burnguard import events as e
from burnguard.breaker.context import Attempt, SessionContext
from burnguard.breaker.limits import shared
from burnguard.breaker.limits.schema import IN_NUMBER, Gauge, Limit
from burnguard.breaker.pieces import Session
from burnguard.breaker.state import State
from burnguard.policy.stopgap import Stopgap
from burnguard.text import plain

_NAME = "policyFile"
_TRIPPED = Gauge(_NAME, 1, None, 1, always_enforced=True)


def with_cause(decision: e.Decision, cause: str) -> e.Decision | None:
    """Add the cause to a refusal by this limit, or give None. It may quote the file, so the journal does not get it."""
    if not any(finding.limit == _NAME and finding.refuses for finding in decision.findings):
        return None
    return replace(
        decision, findings=tuple(replace(f, subject=cause) if f.limit == _NAME else f for f in decision.findings)
    )


def _gauges(context: SessionContext, attempt: Attempt) -> Iterable[Gauge]:
    if attempt.event and (refused := _while_system_is_invalid(context)):
        return refused
    if isinstance(context.policy, Stopgap) and (_starts_work(attempt.event) or _NAME in context.session.floors):
        return (_TRIPPED,)
    return ()


def _standing(context: SessionContext, last: e.Finding | None) -> Iterable[Gauge]:
    if not last:
        return ()
    return _while_system_is_invalid(context) or ((_TRIPPED,) if isinstance(context.policy, Stopgap) else ())


def _while_system_is_invalid(context: SessionContext) -> tuple[Gauge, ...]:
    system, session = context.policy.system, context.session
    if not (system and system.invalid_since):
        return ()
    # A further edit of the file moves its time on, so a session that was refused before stays refused.
    is_new = session.first_at >= min(system.invalid_since, context.now) or _NAME in session.tripped
    return (replace(_TRIPPED, fixed_by=system.contact),) if is_new else ()


def _starts_work(event: e.Event | None) -> bool:
    """A task notification, a scheduled prompt and a sub-agent's prompt belong to work that is running."""
    return isinstance(event, e.Prompt) and not event.agent and bool(event.person or event.headless)


def _note_unstopped_prompt(state: State, session: Session, record: e.Record, finding: e.Finding | None) -> None:
    """Some hosts cannot be refused a prompt. The work that it starts is refused in its place."""
    if finding is None:
        if _NAME in session.floors and isinstance(record.event, LIMIT.judged_events):
            del session.floors[_NAME]
    elif not finding.refuses:
        session.floors.pop(_NAME, None)
    elif isinstance(record.event, e.Prompt) and not record.event.refusable:
        session.floors[_NAME] = 1


LIMIT: Limit = Limit(
    name=_NAME,
    title="no new work starts until the policy file is corrected",
    unit=IN_NUMBER,
    after_figure="",
    words=lambda finding: LIMIT.title + (f": {plain(finding.subject)}" if finding.subject else ""),
    gauges=_gauges,
    stops="work",
    is_on=lambda policy: isinstance(policy, Stopgap) or (policy.system and policy.system.invalid_since),
    opt_in=True,
    standing=_standing,
    resume_option="--for 30m",
    common_to=shared.every_session,
    cause=shared.cause_on_machine,
    after_decision=_note_unstopped_prompt,
)
