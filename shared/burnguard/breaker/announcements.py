"""Announce each level of a limit once: whether a finding is news, and the memory of what has been said."""

from functools import lru_cache

from burnguard import events as e
from burnguard.breaker.context import SessionContext, is_hooked
from burnguard.breaker.limits import IN_SCOPE, LIMITS
from burnguard.breaker.limits.schema import Limit
from burnguard.breaker.pieces import Session


def is_news(context: SessionContext, event: e.Event, finding: e.Finding) -> bool:
    limit = LIMITS.get(finding.limit)
    if limit is None:
        return not finding.lifted  # A guard's rulings are each about a different action.
    if limit.is_news and (news := limit.is_news(context, event, finding)) is not None:
        return news
    return finding.level > context.session.announced.get(_key(event, finding), 0)


def note(session: Session, event: e.Event, decision: e.Decision) -> None:
    said = {_key(event, finding): finding for finding in reversed(decision.findings) if finding.limit in LIMITS}
    for key in [*session.announced]:
        if (limit := _limit_that_warns_again(key)) and key not in said and _is_read_for(limit, session, event):
            del session.announced[key]
    for key, finding in said.items():
        if is_left_to_hook(session, event, finding):
            continue
        # When an override ends, the refusal that follows is announced as a new STOP.
        before = 0 if finding.lifted else session.announced.get(key, 0)
        session.announced[key] = max(finding.level, before)


@lru_cache(256)
def _limit_that_warns_again(key: str) -> Limit | None:
    limit = LIMITS.get(key.partition(" ")[0])
    return limit if limit and limit.warns_again else None


def _is_read_for(limit: Limit, session: Session, event: e.Event) -> bool:
    """Without hooks, the proxy's requests are the only events that limits on tool calls are read for."""
    if limit.name in IN_SCOPE[type(event)]:
        return True
    return type(event) is e.Call and event.source == "proxy" and limit.stops == "tools" and not is_hooked(session)


def is_left_to_hook(session: Session, event: e.Event, finding: e.Finding) -> bool:
    """The proxy cannot tell the agent of a warning, so that is still news at the next hook."""
    is_proxied = type(event) is e.Call and event.source == "proxy"
    return is_proxied and finding.verdict == "WARN" and LIMITS[finding.limit].stops == "work" and is_hooked(session)


def forget(session: Session, limit: Limit) -> None:
    session.announced = {key: said for key, said in session.announced.items() if key.partition(" ")[0] != limit.name}


def _key(event: e.Event, finding: e.Finding) -> str:
    """The key for announcing once: the limit's name, then the agent or plan window if each has its own warning."""
    subject_of = LIMITS[finding.limit].announced_for_each
    subject = subject_of(event, finding) if subject_of else ""
    return f"{finding.limit} {subject}" if subject else finding.limit
