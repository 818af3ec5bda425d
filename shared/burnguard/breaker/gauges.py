"""The detectors. Each reads one figure from the state and sets it beside its levels."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from burnguard.breaker import charges, loops, plans, series, spawns
from burnguard.breaker.pieces import Agent, Job, Machine, Session, Upstream
from burnguard.breaker.state import State
from burnguard.events import (
    MINUTE,
    NANOS_PER_USD,
    AgentStart,
    Call,
    Event,
    Finding,
    Prompt,
    SessionStart,
    Spawn,
    Tool,
)
from burnguard.policy import Policy

SESSIONS_WINDOW_MS = 5 * MINUTE
_LONGEST_DAY_MS = 25 * 60 * MINUTE
BUDGET_WARNS_AT = 0.8
AT_START = "when this agent started"


class Gauge(Struct, gc=False):
    limit: str
    value: int
    warn: int | None
    stop: int | None
    asked: int = 0  # What the request would add: a level fires on the request that would reach it.
    firm: bool = False  # The user's own word, which shadow mode enforces too.
    subject: str = ""
    earlier: int = 0  # What has left the window. It still counts toward the warning.

    def finding(self, policy: Policy) -> Finding | None:
        value = self.value + self.asked
        if self.stop is not None and value >= self.stop:
            enforced = self.firm or policy.mode == "enforce"
            return Finding(self.limit, "STOP", value, self.stop, self.asked, enforced, subject=self.subject)
        if self.warn is not None and value + self.earlier >= self.warn:
            subject = f"{value + self.earlier} in all" if self.earlier else self.subject
            return Finding(self.limit, "WARN", value, self.stop or 0, self.asked, subject=subject)
        return None


def _nanos(usd: float | None) -> int | None:
    return None if usd is None else round(usd * NANOS_PER_USD)


def _warning(gauge: Gauge) -> Gauge:
    return replace(gauge, warn=gauge.warn or gauge.stop, stop=None)


def _cap(limit: str, value: int, cap: int, asked: int) -> Gauge:
    return Gauge(limit, value, round(cap * BUDGET_WARNS_AT), cap, asked, firm=True)


def running_job(state: State, session: Session, now: int) -> Job | None:
    job = state.get(Job, "", session.job) if session.job else None
    return job if job and (job.allowance.until is None or now < job.allowance.until) else None


def is_hooked(session: Session) -> bool:
    """Whether a door sees the session's prompts. Such a door also sees its tool calls, and can talk to the agent."""
    return any(door.coverage.prompts for door in session.hosts.values())


class Panel:
    """The gauges of one session at one moment."""

    def __init__(self, state: State, id: str, session: Session, policy: Policy, now: int, midnight: int) -> None:
        self.state, self.id, self.session, self.policy, self.now, self.midnight = (
            state,
            id,
            session,
            policy,
            now,
            midnight,
        )
        self.machine = state.get(Machine) or Machine()
        self.job = running_job(state, session, now)

    def ask(self, event: Event) -> list[Gauge] | None:
        """The gauges that an event must pass, or None if it asks nothing."""
        match event:
            case Tool():
                return [*self._work(event), *self._tool_use(event), *self._repeat(event)]
            case Call():
                return [
                    *self._work(event, event.estimate, event.nanos or 0),
                    *self._repeat(event),
                    *self.compute(event.upstream),
                    *(() if is_hooked(self.session) else map(_warning, self.plan())),
                ]
            case Spawn():
                depth = spawns.depth_of(self.state, event)
                return [*self.spawns(1), *self.depth(depth), *self._work(event), *self._tool_use(event)]
            case AgentStart():
                return self._start(event)
            case Prompt():
                return [*self.storm(), *self.spend()]
            case SessionStart() if event.fresh:
                return [*self.storm()]
        return None

    def catalogue(self) -> list[Gauge]:
        """The gauges that every door has, for a list of the levels."""
        return [*self.spawns(), *self.depth(1), *self.spend(), *self.compute("any")]

    def spawns(self, asked: int = 0) -> Iterator[Gauge]:
        if self.job and (allowed := self.job.allowance.spawns) is not None:
            yield self._run("runSpawns", allowed + 1, asked)
            return
        rate, fanout = self.policy.thresholds.spawn_rate, self.policy.thresholds.fanout
        yield Gauge(
            "spawnRate", self._window("spawnRate", "spawns", rate.window_active_minutes), rate.warn, rate.stop, asked
        )
        recent = self._window("fanout", "spawns", fanout.window_active_minutes)
        ever = self._window("fanout", "spawns", None)
        yield Gauge("fanout", recent, fanout.warn, fanout.stop, asked, earlier=max(0, ever - recent))

    def spend(self, tokens: int = 0, nanos: int = 0) -> Iterator[Gauge]:
        session, thresholds, budget = self.session, self.policy.thresholds, self.policy.budget
        allowance = self.job.allowance if self.job else None
        if allowance and allowance.tokens is not None:
            yield self._run("runTokens", allowance.tokens, tokens)
        else:
            levels = thresholds.sustained
            used = self._window("sustained", "tokens", levels.window_active_minutes)
            yield Gauge("sustained", used, levels.warn_tokens, levels.stop_tokens, tokens)
        if allowance and allowance.nanos is not None:
            yield self._run("runUsd", allowance.nanos, nanos)
        else:
            warn, stop = _nanos(thresholds.unattended.warn_usd), _nanos(thresholds.unattended.stop_usd)
            if not is_hooked(session):
                warn, stop = warn or stop, None  # A person may be typing where burn cannot see it.
            yield Gauge("unattended", session.unattended_nanos, warn, stop, nanos)
        if budget.session_tokens is not None:
            yield _cap("sessionTokens", self._window("sessionTokens", "tokens", None), budget.session_tokens, tokens)
        if (cap := _nanos(budget.session_usd)) is not None:
            yield _cap("sessionUsd", max(0, session.nanos - session.floors.get("sessionUsd", 0)), cap, nanos)
        for limit, cap, asked in (("dayTokens", budget.day_tokens, tokens), ("dayUsd", _nanos(budget.day_usd), nanos)):
            if cap is not None:
                today = series.since(self.state, "", limit, self.midnight - 1, self.machine.floors.get(limit))
                # What lies on a later day was stamped while the clock was ahead.
                if later := series.since(self.state, "", limit, self.midnight + _LONGEST_DAY_MS):
                    today = min(today, series.since(self.state, "", limit, self.midnight - 1) - later)
                yield _cap(limit, today, cap, asked)

    def plan(self) -> Iterator[Gauge]:
        levels = self.policy.thresholds.plan
        # Hundredths of a percent, since figures are whole numbers.
        warn, stop = (
            None if level is None else round(level * 100) for level in (levels.warn_percent, levels.stop_percent)
        )
        for host in self.session.hosts:
            for window, percent, rise in plans.current(self.state, host, self.now):
                yield Gauge("plan", round(percent * 100), warn, stop, subject=window)
                yield Gauge("planRise", round(rise * 100), warn and plans.RISE_POINTS * 100, None, subject=window)

    def _window(self, limit: str, name: str, minutes: float | None) -> int:
        after = None if minutes is None else self.session.clock - round(minutes * MINUTE)
        return series.since(self.state, self.id, name, after, self.session.floors.get(limit))

    def _run(self, limit: str, cap: int, asked: int) -> Gauge:
        job = self.job or Job()
        return _cap(limit, job.spent.get(limit, 0) - job.floors.get(limit, 0), cap, asked)

    def depth(self, depth: int | None) -> Iterator[Gauge]:
        yield Gauge(
            "depth", 1 if depth is None else depth, self.policy.thresholds.depth.warn, self.policy.thresholds.depth.stop
        )

    def _start(self, event: AgentStart) -> list[Gauge] | None:
        agent, depth = self.state.get(Agent, self.id, event.agent), spawns.depth_of(self.state, event)
        if agent is None:
            reserved = spawns.reservation_for(self.state, self.session, event)
            return None if reserved else [*self.spawns(1), *self.depth(depth)]
        return None if agent.reservation or depth in (None, agent.depth) else [*self.depth(depth)]

    def _work(self, event: Event, tokens: int = 0, nanos: int = 0) -> Iterator[Gauge]:
        yield from self.spend(tokens, nanos)
        if self.session.admission == "waiting":  # A session is never counted as new at a tool event.
            yield from self.storm()
        agent = self.state.get(Agent, self.id, event.agent) if event.agent else None
        if agent and agent.started_past:
            # By today's levels, so that raising a limit or resetting its count frees the agent.
            levels = {gauge.limit: gauge for gauge in (*self.spawns(), *self.depth(agent.depth))}
            for past in agent.started_past:
                floors = self.job.floors if self.job and past.limit == "runSpawns" else self.session.floors
                freed = floors.get(past.limit, 0) >= (past.value if past.limit == "runSpawns" else agent.spawn_number)
                if (gauge := levels.get(past.limit)) and not freed:
                    yield Gauge(past.limit, past.value, None, gauge.stop, firm=gauge.firm, subject=AT_START)

    def _tool_use(self, event: Event) -> Iterator[Gauge]:
        levels = self.policy.thresholds.compaction
        recent = loops.compactions(self.state, self.session, event, self.now)
        yield Gauge("compaction", len(recent), levels.warn, levels.stop)
        yield from self.plan()

    def _repeat(self, event: Tool | Call) -> Iterator[Gauge]:
        tool = event if isinstance(event, Tool) else None
        if event.digest and not (tool and tool.effect in ("wait", "poll")):
            warn, stop = self.policy.thresholds.repeat.warn, self.policy.thresholds.repeat.stop
            if not (tool and tool.exact):
                warn, stop = warn or stop, None
            count = loops.repeats(self.state, self.session, event)
            yield Gauge("repeat", count, warn, stop, 1, subject=tool.name if tool else "model request")

    def storm(self) -> Iterator[Gauge]:
        if self.session.admission != "admitted" and not self.job:
            levels = self.policy.thresholds.sessions
            after = self.now - SESSIONS_WINDOW_MS
            count = series.since(self.state, "", "sessions", after, self.machine.floors.get("sessions"))
            # What lies in the future was stamped before the clock was set back.
            count = max(0, count - series.since(self.state, "", "sessions", self.now + MINUTE))
            yield Gauge("sessions", count, levels.warn, levels.stop, 1)

    def compute(self, upstream: str) -> Iterator[Gauge]:
        if not upstream:
            return
        levels = self.policy.thresholds.local_compute
        flying = len((self.state.get(Upstream, "", upstream) or Upstream()).flights)
        yield Gauge("concurrent", flying, levels.warn_concurrent, levels.stop_concurrent, 1, subject=upstream)
        if levels.warn_occupied_ms or levels.stop_occupied_ms:
            after = max(self.now - round(levels.window_minutes * MINUTE), self.machine.floors.get("occupied", 0))
            busy = charges.occupied(self.state, upstream, after, self.now)
            busy -= charges.occupied(self.state, upstream, self.now, self.now)  # If the clock was set back.
            yield Gauge("occupied", busy, levels.warn_occupied_ms, levels.stop_occupied_ms, subject=upstream)
