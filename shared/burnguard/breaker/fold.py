"""The fold. An event goes through three steps, live and in replay alike:

1. `advance` moves time to the event: the active clock runs, and reservations expire.
2. `judge` reads the state and decides.
3. `apply` folds the record in. It follows the recorded decision and reads no policy, so the state that a
   journal gives does not depend on what today's code or policy would have decided.
"""

from msgspec.structs import replace

from burnguard import events as e
from burnguard.breaker import charges, deliveries, loops, overrides, plans, series, spawns
from burnguard.breaker.gauges import AT_START, is_hooked, running_job
from burnguard.breaker.judge import announcement_key, level
from burnguard.breaker.pieces import (
    Agent,
    Alias,
    Chain,
    HostCoverage,
    Job,
    Machine,
    RecentSessions,
    Refusal,
    Seen,
    Session,
    StoredPolicy,
)
from burnguard.breaker.state import State
from burnguard.limits import LIMITS

IDLE_GAP_MS = 60_000
RECENT_SESSIONS = 10
_COVERAGE_RANK = {"missing": 0, "estimated": 1, "authoritative": 2}
# Events that are known by their id alone. The rest show whether they are news by what they say.
_KNOWN_BY_ID = (
    e.Spawn,
    e.SpawnRefused,
    e.Call,
    e.Tool,
    e.ToolResult,
    e.Prompt,
    e.SessionStart,
    e.SessionEnd,
    e.Compaction,
    e.Override,
)
# The gates that each kind of request passes. Passing one clears the limits there that had tripped.
_GATES: dict[type, tuple[str, ...]] = {
    e.Spawn: ("spawn", "work", "tool"),
    e.AgentStart: ("spawn",),
    e.Tool: ("work", "tool", "request"),
    e.Call: ("work", "request"),
    e.Prompt: ("work",),
}


def moved_to_root[E: e.Event](state: State, event: E) -> E:
    """Move an event from a sub-agent's own session id to its tree's."""
    alias = state.get(Alias, "", event.session) if event.session else None
    if alias is None:
        return event
    if isinstance(event, e.AgentStart) and event.agent != event.session:
        return replace(event, session=alias.root, parent=event.parent or event.session)
    return replace(event, session=alias.root, agent=event.agent or event.session)


def seen_name(event: e.Event) -> str | None:
    if event.delivery and not isinstance(event, e.Spawn):  # `deliveries` remembers it. `spawns` looks a spawn up here.
        return None
    # The proxy makes a new id for each exchange, so it never delivers twice.
    by_id = event.id and isinstance(event, _KNOWN_BY_ID) and not (isinstance(event, e.Call) and event.source == "proxy")
    return f"{type(event).__name__} {event.id}" if by_id else None


def is_news(state: State, event: e.Event, now: int) -> bool:
    """Whether an event would change anything. Doors repeat themselves freely, and the journal does not."""
    session = state.get(Session, event.session) or Session()
    match event:
        case e.Joined():
            door = session.hosts.get(event.host)
            if (
                door is None
                or best_coverage(door.coverage, event.coverage) != door.coverage
                or door.counted_elsewhere != event.counted_elsewhere
            ):
                return True
            return bool(event.project and not session.project) or _joins_job(state, session, event)
        case e.Usage():
            return charges.is_new_usage(state, session, event)
        case e.AgentStart():
            return spawns.is_new_start(state, session, event)
        case e.AgentStop():
            return spawns.is_running(state, session, event)
        case e.PlanUsage():
            return plans.is_new_reading(state, event, now)
        case e.Compaction():
            return loops.is_new_compaction(state, event, now)
        case e.Gap():
            return not session.hosts.get(event.host, HostCoverage()).gaps
    return True


def best_coverage(one: e.Coverage, other: e.Coverage) -> e.Coverage:
    return e.Coverage(
        max(one.spawns, other.spawns, key=_COVERAGE_RANK.__getitem__),
        max(one.depth, other.depth, key=_COVERAGE_RANK.__getitem__),
        max(one.usage, other.usage, key=_COVERAGE_RANK.__getitem__),
        one.prompts or other.prompts,
    )


def advance(state: State, event: e.Event, now: int) -> Session | None:
    """Return the event's session, if it has one."""
    expire_leases(state, now)
    if not event.session:
        return None
    session = state.edit(Session, event.session)
    if not session.first_at:
        session.first_at = session.attended_at = now
        state.edit(RecentSessions).count += 1
    if not isinstance(event, e.Override) and not (isinstance(event, e.CallEnd) and event.outcome == "lost"):
        if (back := session.last_at - now) > 0:  # The clock was set back, and new usage must not pass for backlog.
            session.attended_at -= back
            session.job_at -= back
        session.last_at = now
        if (roster := state.edit(RecentSessions)).recent[:1] != [event.session]:
            roster.recent = [event.session, *(id for id in roster.recent if id != event.session)][:RECENT_SESSIONS]
    if isinstance(event, e.Prompt | e.SessionStart) and now - (session.clock_at or now) >= loops.PAUSE_MS:
        loops.note_pause(state, event.session, event.agent)  # A check that runs on a schedule is a poll.
    match event:
        case e.Usage(at=int(at)):  # It happened at its own time, and backlog does not turn the clock back.
            run_clock(session, max(min(at, now), session.clock_at or 0))
        case e.CallEnd(outcome="lost"):  # It was not known to be in flight since the last event.
            run_clock(session, now, idle=True)
        case e.Joined() | e.Override() | e.PlanUsage() | e.Gap():
            pass  # These are not the session's work.
        case _:
            run_clock(session, now)
    spawns.expire(state, event.session, session, now)
    if isinstance(event, e.Prompt) and event.person:  # Even if it is then refused, a person is there.
        for limit in ("unattended", "repeat", "compaction"):
            overrides.restart(state, event.session, session, limit, now)
    return session


def expire_leases(state: State, now: int) -> None:
    machine = state.get(Machine)
    if machine and machine.leases and next(iter(machine.leases.values())).since > now:  # The clock was set back.
        state.edit(Machine).leases = {name: replace(f, since=min(f.since, now)) for name, f in machine.leases.items()}
    while machine and (lease := charges.expired_lease(machine, now)):
        session = state.edit(Session, lease.session)
        deadline = min(now, lease.since + charges.LEASE_MS)
        run_clock(session, max(deadline, session.clock_at or 0))
        del state.edit(Machine).leases[charges.flight_name(lease.session, charges.key_of(lease.source, lease.call))]
        ending = e.CallEnd(session=lease.session, id=lease.call, source=lease.source, outcome="released")
        charges.end(state, session, ending, deadline)


def run_clock(session: Session, now: int, *, idle: bool = False) -> None:
    elapsed = 0 if session.clock_at is None else max(0, now - session.clock_at)
    busy = session.children_in_flight or (session.calls_in_flight and not idle)
    session.clock += elapsed if busy else min(elapsed, IDLE_GAP_MS)
    session.clock_at = now


def apply(state: State, record: e.Record) -> None:
    event, decision, now = record.event, record.decision, record.at
    session = state.edit(Session, event.session) if event.session else None
    if name := seen_name(event):
        state.put(Seen(now, decision), event.session, name)
    if session and event.delivery:
        deliveries.note(state, session, record)
    if record.receipt:
        state.edit(Chain, event.session).head = record.receipt
    match event:
        case e.PolicySet():
            state.put(StoredPolicy(event.policy), "", event.id)
            if event.user:
                state.edit(Machine).policy = event.id
        case e.Allowance():
            state.edit(Job, "", event.id).allowance = event
        case e.Override():
            overrides.grant(state, session, event, now)
        case e.PlanUsage():
            plans.note(state, event, now)
        case _ if session:
            if decision:
                _remember_decision(state, session, event, decision, now)
                user = state.edit(Machine).policy
                session.team_policy = None if record.policy == user else (user, record.policy)
            _apply(state, session, event, decision, now)


def fold(state: State, record: e.Record) -> None:
    advance(state, record.event, record.at)
    apply(state, record)


def _apply(state: State, session: Session, event: e.Event, decision: e.Decision | None, now: int) -> None:
    admitted = not (decision and decision.blocked)
    match event:
        case e.Joined():
            _join(state, session, event, now)
        case e.SessionStart() | e.SessionEnd():
            session.generation += 1
            session.children_in_flight = 0
            if isinstance(event, e.SessionStart):
                session.attended_at = now
                if not event.fresh and session.admission == "unseen":
                    session.admission = "admitted"
        case e.Spawn() if admitted:
            spawns.reserve(state, session, event, now)
        case e.SpawnRefused():
            spawns.refuse(state, session, event)
        case e.AgentStart():
            spawns.link(state, event)
            spawns.start(state, session, event, decision, now)
        case e.AgentStop():
            spawns.stop(state, session, event)
        case e.Tool() if admitted:
            session.can_confirm_loops |= event.exact
            loops.note_call(state, session, event)
        case e.ToolResult():
            loops.note_result(state, session, event)
        case e.Call() if admitted:
            charges.reserve(state, session, event, now)
            loops.note_call(state, session, event)
        case e.Usage():
            charges.measure(state, session, event, now)
        case e.CallEnd():
            charges.end(state, session, event, now)
        case e.Gap():
            session.hosts.setdefault(event.host, HostCoverage()).gaps = True
        case e.Compaction():
            loops.note_compaction(state, session, event, now)


def _join(state: State, session: Session, event: e.Joined, now: int) -> None:
    door = session.hosts.setdefault(event.host, HostCoverage())
    door.coverage, door.counted_elsewhere = best_coverage(door.coverage, event.coverage), event.counted_elsewhere
    session.project = session.project or event.project
    session.unattributed |= event.unattributed
    if _joins_job(state, session, event):
        session.job, session.job_at = event.job, now
        state.edit(Job, "", event.job).sessions += 1


def _joins_job(state: State, session: Session, event: e.Joined) -> bool:
    return event.job not in ("", session.job) and state.get(Job, "", event.job) is not None


def _remember_decision(state: State, session: Session, event: e.Event, decision: e.Decision, now: int) -> None:
    """Keep what later decisions, `status` and `resume` need to know of this one."""
    machine = state.edit(Machine)
    machine.first_at = machine.first_at or now
    machine.decisions += 1
    found = {finding.limit: finding for finding in reversed(decision.findings) if finding.limit in LIMITS}
    _note_announced(session, event, decision)
    for limit in session.tripped.keys() - found.keys():
        if LIMITS[limit].gate in _GATES.get(type(event), ()):
            del session.tripped[limit]
    for limit, finding in found.items():
        session.tripped.pop(limit, None)
        if finding.verdict == "STOP":
            session.tripped[limit] = finding
            if not finding.enforced:
                machine.shadow_stops[limit] = machine.shadow_stops.get(limit, 0) + 1
    if "sessions" in found and decision.news:
        machine.storm_warned_at = now
    if "repeat" in found and found["repeat"].refuses:
        loops.note_refusal(state, session, event)
    if decision.id:
        stops = tuple(finding for finding in decision.findings if finding.verdict == "STOP")
        state.put(Refusal(now, event.session, stops), "", decision.id)
    if decision.used:
        overrides.spend(state, session, decision.used)
    if decision.blocked:
        session.last_refusal = decision.id
        session.denials += any(f.refuses and f.limit not in LIMITS and not f.question for f in decision.findings)
        if session.job and any(f.refuses for f in found.values()):
            state.edit(Job, "", session.job).refusals += 1
    elif any(f.lifted and f.subject == AT_START for f in found.values()):
        state.edit(Agent, event.session, event.agent).started_past = ()  # A person has let this agent run after all.
    _admit(state, session, event, found.get("sessions"), now)


def _note_announced(session: Session, event: e.Event, decision: e.Decision) -> None:
    if not (session.announced or decision.findings):
        return
    said = {
        announcement_key(event, finding): finding for finding in reversed(decision.findings) if finding.limit in LIMITS
    }
    proxied, gates = isinstance(event, e.Call) and event.source == "proxy", _GATES.get(type(event), ())
    if proxied and not is_hooked(session):
        gates += ("tool",)  # Nothing else watches its plan windows.
    for name in session.announced.keys() - said.keys():
        limit = LIMITS[name.partition(" ")[0]]
        if limit.rearms and limit.gate in gates:
            del session.announced[name]
    for name, finding in said.items():
        if proxied and is_hooked(session) and finding.verdict == "WARN" and LIMITS[finding.limit].gate == "work":
            continue  # The proxy cannot tell the agent, so this is still news at the next hook.
        # When an override ends, the refusal that follows is a new STOP.
        session.announced[name] = (
            level(finding) if finding.lifted else max(level(finding), session.announced.get(name, 0))
        )


def _admit(state: State, session: Session, event: e.Event, storm: e.Finding | None, now: int) -> None:
    """A new session counts when it starts, or when the storm that held it back has passed."""
    starts = isinstance(event, e.SessionStart | e.Prompt) and session.admission == "unseen"
    if not starts and not (session.admission == "waiting" and isinstance(event, e.Prompt | e.Tool | e.Call | e.Spawn)):
        return
    session.admission = "waiting" if storm and storm.refuses else "admitted"
    if session.admission == "admitted" and not running_job(state, session, now):
        series.add(state, "", "sessions", now, 1)
