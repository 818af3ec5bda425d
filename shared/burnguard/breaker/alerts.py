"""Which findings are handed to the user's `onStop` and `onWarn` commands: each cause, once.

A session's own limit is handed over when it is news to that session. A cause that several sessions can meet, such as
a spent day budget or one denied action, is remembered in the journal, so that all processes agree on who tells of it.
"""

from typing import NamedTuple

from burnguard import events as e
from burnguard.breaker import announcements
from burnguard.breaker.context import SessionContext
from burnguard.breaker.limits import LIMITS
from burnguard.breaker.limits.schema import Cause
from burnguard.breaker.pieces import Alert

_MOST_LIFTED = 20
_RENEWALS = 6  # A cause that goes on being met is recorded this often within the time that it lasts.


class Due(NamedTuple):
    findings: list[e.Finding]
    to_record: list[e.Alerted]


def candidates(decision: e.Decision, *, stops: bool, warnings: bool) -> list[e.Finding]:
    """The findings for which there is a command. A person who is being asked a question needs no alert."""
    found = [
        each
        for each in decision.findings
        if not each.question and (stops if each.verdict == "STOP" and each.enforced else warnings)
        if not ((limit := LIMITS.get(each.limit)) and limit.is_alerted_here) or limit.is_alerted_here(each)
    ]
    # All the rules that one action breaks are one cause.
    return [each for each in found if each.limit in LIMITS] + [each for each in found if each.limit not in LIMITS][:1]


def due(context: SessionContext, event: e.Event, findings: list[e.Finding]) -> Due:
    """Ask before the event is folded in."""
    result = Due([], [])
    for finding in findings:
        if (cause := cause_of(context, finding)) is None:
            is_left_to_hook = announcements.is_left_to_hook(context.session, event, finding)
            is_due = not (finding.lifted or is_left_to_hook) and announcements.is_news(context, event, finding)
        else:
            is_due, alerted = _for_shared_cause(context, finding, cause)
            result.to_record.extend(filter(None, [alerted]))
        if is_due:
            result.findings.append(finding)
    return result


def cause_of(context: SessionContext, finding: e.Finding) -> Cause | None:
    """None if only this session can meet it."""
    if (limit := LIMITS.get(finding.limit)) is None:
        return Cause(f"{finding.limit} {finding.retry or finding.digest or context.id}")
    cause = limit.cause(context, finding) if limit.cause else None
    return cause and cause._replace(name=f"{finding.limit} {finding.threshold} {finding.subject} {cause.name}")


def _for_shared_cause(context: SessionContext, finding: e.Finding, cause: Cause) -> tuple[bool, e.Alerted | None]:
    told = context.state.get(Alert, "", cause.name)
    if told is None or not 0 < told.until - context.now <= cause.lasts:  # The clock may have been set back.
        told = Alert()
    until = context.now + cause.lasts
    if finding.lifted:
        # A person has let this session go on, and will want to know when it is refused again.
        lifted_for = (*told.lifted_for, context.id)[-_MOST_LIFTED:]
        is_new = told.level and context.id not in told.lifted_for
        return False, e.Alerted(cause.name, told.level, until, lifted_for) if is_new else None
    if finding.level > told.level or (finding.refuses and context.id in told.lifted_for):
        return True, e.Alerted(cause.name, finding.level, until)
    is_running_out = until - told.until >= cause.lasts // _RENEWALS
    return False, e.Alerted(cause.name, told.level, until, told.lifted_for) if is_running_out else None
