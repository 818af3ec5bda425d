"""What enforcing a policy would have prevented in past sessions.

The breaker really refuses here, and whatever a refusal prevents is kept from it. A refusal prevents only this much:

- A refused sub-agent does not run, nor do its own. Its parent goes on.
- A refused repeat prevents nothing, until the third ends the turn. Then it prevents the rest of that loop.
- A limit on spending halts an agent until the person next types, who is then taken to have lifted it. But a budget
  is the user's own word, so it holds for as long as the breaker says.
- A host that burn can only pause lets the agent have a few more responses first.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from burnguard import events as e
from burnguard.breaker.fold import IDLE_GAP_MS
from burnguard.breaker.limits import LIMITS
from burnguard.policy import Policy
from burnguard.report_base import Report
from burnguard.reports.past.events import HistoryEvents
from burnguard.reports.past.feeding import PastBreaker, Stretch, in_stretches
from burnguard.reports.timelines import Figures, FirstVerdict, Timeline, TimelineMaker
from burnguard.usage.transcripts import Progress, histories

_LIFTED_FOR = 30 * e.MINUTE


class Protection(NamedTuple):
    """What burn's wiring does for one host in one folder."""

    problem: str = ""  # Why no hook would have run, if none would.
    can_pause: bool = True  # False for the wiring of an earlier release.


ProtectionOf = Callable[[str, str], Protection]  # Takes a host and a folder.


class Prevented(Report):
    spawns: int = 0
    tokens: int = 0
    usd: float = 0
    assumed_usd: float = 0


class PastSession(Timeline):
    # "halted" if an agent would have been stopped. "refused" if only calls or sub-agents would, and it could go on.
    effect: Literal["halted", "refused"] | None = None
    after_stop: Prevented | None = None
    unprotected: str | None = None  # Why burn would not have seen it.
    stop_if_wired: FirstVerdict | None = None


class _Halt(Struct):
    responses_left: int
    is_for_a_loop: bool = False


class _Session:
    def __init__(self, joined: e.Joined, protection: Protection) -> None:
        self.line = PastSession(joined.session, joined.project, [joined.host], unprotected=protection.problem or None)
        self.timeline = TimelineMaker(self.line)
        self.grace = histories()[joined.host].responses_after_stop
        self.can_halt = not protection.problem and (protection.can_pause or not self.grace)
        self.spent, self.prevented = Figures(), Figures()
        self.halts: dict[str, _Halt] = {}  # By agent.
        self.never_started: set[str] = set()
        self.limits_to_lift: set[str] = set()
        self._clock, self._last_at = 0, 0

    def advance(self, at: int) -> None:
        self._clock += min(at - self._last_at, IDLE_GAP_MS) if self._last_at else 0
        self._last_at = at
        self.timeline.note_figures(self._clock, self.spent)

    def finished(self) -> PastSession:
        line = self.line
        self.timeline.finish()
        if line.unprotected:
            line.stop_if_wired, line.stop, line.warn, line.stop_slot, line.effect = line.stop, None, None, None, None
        elif line.stop:
            line.after_stop = Prevented(*self.prevented.as_shown())
        return line


def enforce(
    history: HistoryEvents, policy: Policy, protection_of: ProtectionOf, progress: Progress | None = None
) -> list[PastSession]:
    run = _Run(policy, lambda joined: protection_of(*history.places[joined.session]))
    for item in in_stretches(history.events, policy, progress):
        if isinstance(item, Stretch):
            run.take_stretch(item)
        else:
            run.take(*item)
    return [session.finished() for session in run.sessions.values()]


class _Run:
    def __init__(self, policy: Policy, protection_of: Callable[[e.Joined], Protection]) -> None:
        self._breaker, self._protection_of = PastBreaker(replace(policy, mode="enforce")), protection_of
        self.sessions: dict[str, _Session] = {}

    def take_stretch(self, stretch: Stretch) -> None:
        for id in stretch.sessions:
            session = self.sessions[id]
            has_no_verdict = not (session.line.warn or session.line.stop)
            usages, never_started = stretch.sessions[id].usages, session.never_started
            is_affected = session.halts or (never_started and any(usage.agent in never_started for _, usage in usages))
            if is_affected or self._breaker.could_reach(stretch, id, warnings_too=has_no_verdict):
                for timed in stretch.events:
                    self.take(*timed)
                return
        for id, part in stretch.sessions.items():
            session = self.sessions[id]
            self._breaker.submit_together(id, part.usages)
            for at, usage in part.usages:
                session.spent.add(usage)
                session.advance(at)
            session.line.decisions += part.call_count

    def take(self, at: int, event: e.AnyEvent) -> None:
        if isinstance(event, e.Joined) and event.session not in self.sessions:
            self.sessions[event.session] = _Session(event, self._protection_of(event))
        if (session := self.sessions.get(event.session)) is None:
            self._breaker.submit(at, event)
        elif isinstance(event, e.Usage):
            self._take_usage(session, at, event)
        elif isinstance(event, e.Prompt):
            self._take_prompt(session, at, event)
        elif isinstance(event, e.Spawn):
            if self._is_gone(session, event.agent) or self._is_refused(session, at, event):
                session.never_started.add(event.id)
        elif isinstance(event, e.AgentStart):
            self._take_start(session, at, event)
        elif isinstance(event, e.SessionStart) and session.line.unprotected:
            self._breaker.submit(at, replace(event, fresh=False))  # So it adds to no storm of sessions.
        elif not (isinstance(event, e.Tool | e.Compaction) and self._is_gone(session, event.agent)):
            is_refused = self._is_refused(session, at, event)
            if isinstance(event, e.Tool) and not is_refused:
                session.halts.pop(event.agent, None)

    def _take_usage(self, session: _Session, at: int, usage: e.Usage) -> None:
        session.spent.add(usage)
        session.advance(at)
        halt = session.halts.get(usage.agent)
        if usage.agent in session.never_started or (halt and not halt.responses_left):
            session.prevented.add(usage)
            return
        if halt:
            halt.responses_left -= 1
        self._breaker.submit(at, usage)

    def _take_start(self, session: _Session, at: int, start: e.AgentStart) -> None:
        if not start.reserved and self._is_gone(session, start.parent):
            session.never_started.add(start.agent)
        if start.agent in session.never_started:
            session.prevented.spawns += 1
        else:
            self._is_refused(session, at, start)
        session.spent.spawns += 1
        session.advance(at)

    def _take_prompt(self, session: _Session, at: int, prompt: e.Prompt) -> None:
        if prompt.answer and self._is_gone(session, ""):
            prompt = replace(prompt, answer=False)  # The person was there, and would have met the STOP.
        if not prompt.person or prompt.headless:
            if not self._is_refused(session, at, prompt):
                session.halts.pop("", None)
            return
        self._lift_limits(session, at, prompt)
        is_refused = self._is_refused(session, at, prompt)
        if is_refused and self._lift_limits(session, at, prompt):
            is_refused = self._is_refused(session, at, prompt)
        if not is_refused:
            session.halts.clear()

    def _lift_limits(self, session: _Session, at: int, prompt: e.Prompt) -> bool:
        lifted, session.limits_to_lift = session.limits_to_lift, set()
        for limit in map(LIMITS.__getitem__, sorted(lifted)):
            how: Literal["reset", "for"] = "reset" if limit.reset and not limit.common_to else "for"
            override = e.Override(how, (limit.name,), at + _LIFTED_FOR, session=prompt.session, id=e.new_id())
            self._breaker.submit(at, override)
        return bool(lifted)

    @staticmethod
    def _is_gone(session: _Session, agent: str) -> bool:
        halt = session.halts.get(agent)
        return agent in session.never_started or bool(halt and not (halt.is_for_a_loop or halt.responses_left))

    def _is_refused(self, session: _Session, at: int, event: e.AnyEvent) -> bool:
        """Ask the breaker, and halt the agent if its refusal would."""
        if (decision := self._breaker.submit(at, event)) is None:
            return False
        session.advance(at)
        session.timeline.note_decision(at, decision)
        if not decision.blocked or session.line.unprotected:
            return False
        limits = [LIMITS[finding.limit] for finding in decision.findings if finding.refuses]
        session.limits_to_lift.update(limit.name for limit in limits if limit.section != "budget")
        session.line.effect = session.line.effect or "refused"
        if session.can_halt and decision.end_turn and isinstance(event, e.Tool | e.Spawn | e.Prompt):
            session.line.effect = "halted"
            halt = session.halts.setdefault(event.agent, _Halt(session.grace))
            halt.is_for_a_loop = all(limit.stops == "request" for limit in limits)
            if isinstance(event, e.Prompt):
                halt.responses_left = 0
        return True
