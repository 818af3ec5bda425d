"""What a person can do about a limit: pass it once, suspend it, or restart its count."""

from burnguard.breaker import series
from burnguard.breaker.pieces import Job, Machine, Session
from burnguard.breaker.state import State
from burnguard.events import Override

_SESSION_SERIES = {"spawnRate": "spawns", "fanout": "spawns", "sustained": "tokens", "sessionTokens": "tokens"}


def grant(state: State, session: Session | None, override: Override, now: int) -> None:
    if override.how != "reset":
        holder = session or state.edit(Machine)
        # A new suspension replaces the like one before it, so that it can also shorten it.
        scope = ("for", override.limits) if override.how == "for" else None
        holder.overrides = [*(o for o in holder.overrides if now < o.until and (o.how, o.limits) != scope), override]
    elif session:
        for limit in override.limits:
            restart(state, override.session, session, limit, now)
    if session:
        session.last_refusal = ""


def spend(state: State, session: Session, used: tuple[str, ...]) -> None:
    for holder in (session, state.edit(Machine)):
        holder.overrides = [override for override in holder.overrides if override.id not in used]


def restart(state: State, id: str, session: Session, limit: str, now: int) -> None:
    """Restart one count. The totals stay."""
    session.tripped.pop(limit, None)
    session.announced = {topic: level for topic, level in session.announced.items() if topic.partition(" ")[0] != limit}
    match limit:
        case _ if limit in _SESSION_SERIES:
            session.floors[limit] = series.since(state, id, _SESSION_SERIES[limit], None)
            if limit == "sessionTokens":
                session.floors["sessionOutput"] = session.output
        case "sessionUsd":
            session.floors[limit] = session.nanos
        case "unattended":
            session.person_turn += 1
            session.attended_at, session.unattended_nanos = now, 0
        case "repeat" | "compaction":
            session.floors[limit] = session.floors.get(limit, 0) + 1
        case "dayUsd" | "dayTokens" | "sessions":
            state.edit(Machine).floors[limit] = series.since(state, "", limit, None)
        case "occupied":
            state.edit(Machine).floors[limit] = now
        case "runUsd" | "runTokens" | "runSpawns" if session.job:
            job = state.edit(Job, "", session.job)
            job.floors[limit] = job.spent.get(limit, 0)
