"""Pause an agent whose host can neither refuse a model request nor end a turn, but does wait for a hook.

Such a hook sends a `PausePoint`. An agent that has been stopped passes two of them, so that it can report, and is
held at the third. From then on it is judged by the figures that stopped it as well as by the present ones. So
midnight, or a window that moves on, wakes nobody. A person does: by an override, a reset, a higher level or a prompt.
"""

from msgspec.structs import replace

from burnguard import events as e
from burnguard.breaker.context import NO_ATTEMPT, SessionContext
from burnguard.breaker.limits import LIMITS
from burnguard.breaker.limits.schema import Gauge
from burnguard.breaker.pieces import Machine, Pause, RecentSessions, Session
from burnguard.breaker.state import State

REQUESTS_TO_REPORT = 2
_MOST_LISTED = 50


def paused_agents(session: Session) -> list[str]:
    """The agents that are held. The root's name is empty."""
    return [agent for agent, pause in session.pauses.items() if pause.held]


def may_report(session: Session, point: e.PausePoint) -> bool:
    steps = session.pauses.get(point.agent, Pause()).steps
    return len(steps) < REQUESTS_TO_REPORT or bool(point.step and point.step in steps)


def with_earlier_figures(context: SessionContext, gauges: list[Gauge], agent: str | None = None) -> list[Gauge]:
    """The gauges, with a figure that stopped the agent in place of one that has fallen. None stands for any agent."""
    earlier = {
        gauge.limit: gauge
        for owner, pause in context.session.pauses.items()
        for finding in pause.findings
        if owner == agent or (pause.held and (agent is None or _stops_all_work(finding)))
        for gauge in _at_todays_level(context, pause, finding)
        if gauge.reaches_stop and not any(present.limit == gauge.limit and present.reaches_stop for present in gauges)
    }
    return [*(gauge for gauge in gauges if gauge.limit not in earlier), *earlier.values()]


def _at_todays_level(context: SessionContext, pause: Pause, finding: e.Finding) -> list[Gauge]:
    """Read a limit as of the time of the pause, so that it gives no gauge only if a person has switched it off."""
    limit = LIMITS.get(finding.limit)
    if limit is None or (context.is_administrators and not finding.fixed_by):
        return []
    if not context.is_administrators and context.machine.floors.get(limit.name) != pause.floors.get(limit.name):
        return []
    then = context.at(pause.at, pause.starts)
    found = limit.standing(then, finding) if limit.standing else limit.gauges(then, NO_ATTEMPT)
    if limit.announced_for_each:  # It may have a gauge for each of several projects or windows.
        found = [gauge for gauge in found if gauge.subject == finding.subject]
    return [replace(gauge, value=finding.value, asked=0, subject=finding.subject) for gauge in found][:1]


def note(state: State, session: Session, record: e.Record) -> None:
    """Fold in any record of the session."""
    event, decision = record.event, record.decision or e.Decision()
    for finding in decision.findings:
        if finding.lifted:
            release(session, finding.limit)
    match event:
        case e.PausePoint() if decision.paused:
            _keep(state, session, record).held = True
            listed = state.edit(RecentSessions)
            listed.paused = list(dict.fromkeys([event.session, *listed.paused]))[:_MOST_LISTED]
        case e.PausePoint() if decision.blocked:
            steps = session.pauses.setdefault(event.agent, Pause()).steps
            if not (event.step and event.step in steps):
                steps.append(event.step)
        case e.PausePoint() | e.Tool() | e.Spawn() | e.Prompt() if decision.used and event.agent in session.pauses:
            session.pauses[event.agent].held = False  # It passes this once, and has had its chance to report.
        case e.PausePoint() if session.pauses:
            session.pauses.pop(event.agent, None)
            for pause in session.pauses.values():  # Whatever stopped the whole session has been lifted.
                pause.findings = tuple(finding for finding in pause.findings if not _stops_all_work(finding))
        case e.Tool() if decision.end_turn and any(_stops_one_request(f) for f in decision.findings if f.refuses):
            _keep(state, session, record)  # A loop shows only in its own calls, and the next may differ.
        case e.Prompt() if decision.blocked:  # An agent that has not begun has nothing to report.
            session.pauses.setdefault(event.agent, Pause()).steps = [""] * REQUESTS_TO_REPORT
        case e.Prompt(person=True, answer=False) | e.SessionStart() | e.SessionEnd():
            session.pauses = {}
        case e.AgentStop():
            session.pauses.pop(event.agent, None)
        case e.TurnEnd(interrupted=True) if event.agent in session.pauses:
            session.pauses[event.agent] = Pause(session.pauses[event.agent].steps)


def release(session: Session, limit: str) -> None:
    """A person has lifted or reset a limit, so its earlier figure holds nobody any more."""
    for pause in session.pauses.values():
        pause.findings = tuple(finding for finding in pause.findings if finding.limit != limit)


def _keep(state: State, session: Session, record: e.Record) -> Pause:
    assert record.decision
    pause = session.pauses.setdefault(record.event.agent, Pause())
    refusals = (f for f in record.decision.findings if f.refuses and f.limit in LIMITS)
    # An agent that started past a limit on spawns is judged by that figure already.
    pause.findings = tuple(finding for finding in refusals if LIMITS[finding.limit].stops != "spawns")
    if not pause.held:
        pause.at, pause.starts = record.at, record.starts
    pause.floors = dict((state.get(Machine) or Machine()).floors)
    return pause


def _stops_all_work(finding: e.Finding) -> bool:
    return finding.limit in LIMITS and LIMITS[finding.limit].stops == "work"


def _stops_one_request(finding: e.Finding) -> bool:
    return finding.limit in LIMITS and LIMITS[finding.limit].stops == "request"
