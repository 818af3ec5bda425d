"""One agent of a framework, and its tool calls. They take the same path to a verdict as a host's do.

An agent that begins while a guarded tool call runs is that call's child, however the framework starts it.
"""

import logging
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypedDict

import msgspec
from msgspec.structs import replace

from burnguard import cards
from burnguard import events as e
from burnguard.breaker.limits import LIMITS
from burnguard.guards.action import Action, Effect
from burnguard.sdk import BurnStop, CallLease, Guard, SpawnLease
from burnguard.store.home import state_dir
from burnguard.tool_calls import pipeline, shapes
from burnguard.tool_calls.call import ToolUse
from burnguard.tool_calls.faults import noting
from burnguard.usage.responses import Figures, side_calls, terms_of, tokens_of
from burnguard.usage.server_tools import NONE, ServerTools

Actions = Callable[[str, Any], Sequence[Action] | None]
_WAITS = frozenset({"wait", "sleep", "poll"})
_log = logging.getLogger("burnguard")
_running: ContextVar["ToolCall | None"] = ContextVar("burn_tool_call", default=None)
_stopped_agents: dict[str, e.Decision] = {}  # By agent. Its next model request raises BurnStop with this decision.


class Options(TypedDict, total=False):
    """The options that every integration takes. docs/integrations.md explains each."""

    spawn_tools: Collection[str]
    actions: Actions | None
    cwd: str | os.PathLike[str] | None
    home: str | os.PathLike[str] | None


@dataclass(frozen=True)
class Setup:
    """How the user has configured an integration."""

    host: str  # The name under which `burn hosts` lists this integration.
    session_id: str | None = None
    spawn_tools: Collection[str] = ()
    actions: Actions | None = None
    cwd: str | os.PathLike[str] | None = None
    home: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        state_dir(self.home)  # A bad one must fail here, and not in the middle of a run.

    def begin(self, thread: str | None = None) -> "Agent":
        """A new root, or a child of the running tool call. Raises BurnStop if that spawn is refused."""
        if call := _running.get():
            return call.child(self)
        # A root gets an id too, so that the calls which one run repeats do not count against the next run.
        return Agent(self, self.session_id or thread or f"{self.host}-{e.new_id()}", e.new_id(), 0)


class Agent:
    def __init__(self, setup: Setup, session: str, id: str, depth: int) -> None:
        self.setup, self.session, self.id, self.depth = setup, session, id, depth
        self.guard = Guard(session, setup.home)
        self.guard.host = setup.host
        if setup.cwd:
            self.guard.move_to(os.path.abspath(setup.cwd))

    def before_model(self, model: str, prompt: object = "") -> CallLease:
        """Reserve a request, or raise BurnStop."""
        self.raise_if_ended()
        lease = self.guard.before_call(len(str(prompt)) // e.BYTES_PER_TOKEN, model=model)
        lease.raise_if_blocked()
        return lease

    def raise_if_ended(self) -> None:
        if decision := _stopped_agents.pop(self.id, None):
            raise BurnStop(decision)

    def before_tool(
        self, name: str, given: object, *, spawns: bool = False, mcp: tuple[str, str] | None = None, exact: bool = True
    ) -> "ToolCall":
        """With `exact`, the call's result will be reported."""
        call = ToolCall(self, ToolUse(name, given, exact=exact, mcp=mcp and (*mcp, given)))
        if spawns or name in self.setup.spawn_tools:
            try:
                call.reserved = call.spawn()
            except BurnStop as stop:
                call.refusal = refused(stop)
            return call
        faults = list[str]()
        with noting(self.guard.home, faults, "the tool's input was not understood"):
            stated = self.setup.actions(name, given) if self.setup.actions else None
            actions = shapes.actions(name, given) if stated is None else stated
            effect: Effect = "wait" if _WAITS & set(name.lower().split("_")) else "other"
            call.use = replace(call.use, actions=actions, effect=effect, unfamiliar=stated is None)
        decision, for_model = self.decide(call.use, faults)
        call.refusal, call.warning = (for_model, "") if decision.blocked else ("", for_model)
        if decision.blocked and decision.end_turn:
            _stopped_agents[self.id] = decision
        return call

    def decide(self, use: ToolUse, faults: Sequence[str] = ()) -> tuple[e.Decision, str]:
        """The decision on a call or on its result, and what to tell the model of it."""
        caller = replace(self.guard.caller(), agent=self.id)
        judged = pipeline.judge(caller, use, faults=faults)
        decision, rulings, notice = pipeline.submit(judged, [caller.joined(e.COVERAGE_WITHOUT_PROMPTS)])
        if notice:
            _log.warning("%s", notice)
        if not decision.speak:
            return decision, ""
        _log.warning("%s", cards.card(decision, rulings))
        return decision, cards.for_model(decision, rulings)


class ToolCall:
    def __init__(self, agent: Agent, use: ToolUse) -> None:
        self.agent, self.use = agent, use
        self.refusal = ""  # For the model, in place of the result.
        self.warning = ""
        self.reserved: SpawnLease | None = None  # For the first child that begins.
        self.runs: dict[int, Any] = {}  # An integration's own record of the children.
        self._children: list[SpawnLease] = []

    def spawn(self) -> SpawnLease:
        lease = self.agent.guard.before_spawn(self.agent.depth).__enter__()
        self._children.append(lease)
        return lease

    def child(self, setup: Setup) -> Agent:
        lease, self.reserved = self.reserved, None
        lease = lease or self.spawn()
        return Agent(setup, self.agent.session, lease.id, lease.depth)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Run the tool in this block. If burn stops a child, `refusal` says why; a spend limit stops the parent too."""
        token = _running.set(self)
        try:
            yield
        except BurnStop as stop:
            self.refusal = refused(stop)
            limits = (LIMITS.get(finding.limit) for finding in stop.decision.findings if finding.refuses)
            if any(limit and limit.stops == "work" for limit in limits):
                _stopped_agents[self.agent.id] = stop.decision
        except Exception as error:  # A call that fails in the same way each time is a loop too.
            self.after(repr(error))
            raise
        finally:
            _running.reset(token)
            for lease in self._children:
                _stopped_agents.pop(lease.id, None)
                lease.finished()

    def after(self, output: object) -> str:
        """Report the result. Returns what to tell the model along with it, which is usually nothing."""
        try:
            plain = msgspec.to_builtins(output, enc_hook=str, str_keys=True)
        except (TypeError, RecursionError):
            plain = str(output)
        _, for_model = self.agent.decide(replace(self.use, done=True, output=plain))
        return "\n".join(filter(None, (self.warning, for_model)))


def running_call() -> ToolCall | None:
    return _running.get()


def refused(stop: BurnStop) -> str:
    _log.warning("%s", stop)
    return stop.for_model


def complete(lease: CallLease, usage: Figures, model: str = "", tier: object = None, tools: ServerTools = NONE) -> bool:
    """End a call with the usage object of its response. If that reports nothing, return False and leave it open."""
    terms = terms_of(usage, tier=tier, tools=tools)
    tokens, side = tokens_of(usage), side_calls(usage, terms)
    if tokens or side:
        lease.record(tokens or e.Tokens(), model, terms, side, tools.without_price)
    return bool(tokens or side)


def with_note(output: Any, note: str) -> Any:
    """A tool's text or content blocks, with burn's warning after them. Another kind of result stays as it is."""
    if note and isinstance(output, str):
        return f"{output}\n\n{note}"
    if note and isinstance(output, list) and all(isinstance(block, dict) and "type" in block for block in output):
        return [*output, {"type": "text", "text": note}]
    return output
