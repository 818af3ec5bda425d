"""One transcript as turns: each response, who prompted it, and the calls that followed. No content is kept."""

import re
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache

import msgspec
from msgspec import Raw, Struct

from burnguard import hosts
from burnguard.breaker.recent_calls import LAST_CALLS
from burnguard.guards.action import Effect
from burnguard.store.home import state_dir
from burnguard.tool_calls import effects, payloads
from burnguard.tool_calls.shapes import mcp_effect
from burnguard.usage.records import Cursor, Extract, Response, Step, Thread
from burnguard.usage.transcripts import Transcript

_TIMING_BYTES = 64  # Results that differ only in their timings are about as long as each other.
_LONGEST_COMMAND = 20_000


class PastCall(Struct, gc=False):
    """A tool call. Its digest is Python's own keyed hash, which means nothing outside this process."""

    name: str
    digest: int = 0
    effect: Effect = "other"
    result: int = 0  # For a call that is made more than once: it goes up when the result changes.


class Turn(Struct):
    response: Response
    typed: bool | None  # None if no prompt came before it.
    uses: list[PastCall]


class ThreadTurns(Struct):
    turns: list[Turn]
    extract: Extract
    loops: bool = False  # Some call was repeated.
    children: set[str] = set()  # The agents whose results came back to this one.
    sub_agents: list[tuple[Thread, "ThreadTurns"]] = []  # Those that share its file.


class _RecentCall(Struct):
    """A call with its command and output, which are examined only if a call near it turns out to be a repeat."""

    use: PastCall
    command: str
    output: Raw | None


class _HostRules(Struct):
    effect_of: Callable[[str], Effect] | None  # None if the host's transcripts do not show calls and their results.
    automatic_prompt: re.Pattern[bytes]
    timings: re.Pattern[bytes]


@cache
def _host_rules(name: str) -> _HostRules:
    host = hosts.manifest(name)
    assert host.history
    return _HostRules(
        hosts.load(name, "hook").effect_of if host.history.has_tool_calls else None,
        re.compile(rb'(?:\[.{0,60}?"text": ?)?"(?:\\n|\s)*(?:%s)' % _any_of(host.automatic_prompts)),
        re.compile(rb'\\"(?:%s)\\":[^,]{0,40}' % _any_of(host.history.timing_keys)),
    )


def _any_of(texts: tuple[str, ...]) -> bytes:
    return "|".join(map(re.escape, texts)).encode() or b"(?!)"


def read_turns(transcript: Transcript, advance: Callable[[int], None]) -> ThreadTurns:
    """Read a whole transcript, and tell `advance` how many bytes each step took. Raises OSError."""
    extract = Extract(steps=[], bodies=True)
    main, sub_agents = _TurnCollector(transcript.host, extract), dict[str, _TurnCollector]()
    for step_size in transcript.follow(Cursor(), extract):
        for agent, (_, own) in extract.sub_agents.items():
            if agent not in sub_agents:
                sub_agents[agent] = _TurnCollector(transcript.host, own)
        for collector in (main, *sub_agents.values()):
            for step in collector.parsed.extract.steps or ():
                collector.take(step)
            collector.parsed.extract.steps = []
        advance(step_size)
    main.parsed.sub_agents = [(extract.sub_agents[agent][0], each.parsed) for agent, each in sub_agents.items()]
    return main.parsed


class _TurnCollector:
    def __init__(self, host: str, extract: Extract) -> None:
        self.parsed = ThreadTurns([], extract)
        self._host, self._typed = _host_rules(host), list[bool]()
        self._calls: dict[str, Step] = {}
        self._recent: deque[_RecentCall] = deque(maxlen=LAST_CALLS)

    def take(self, step: Step | Response) -> None:
        turns = self.parsed.turns
        if isinstance(step, Response):
            if not turns or (turns[-1].response.id, turns[-1].response.place) != (step.id, step.place):
                turns.append(Turn(step, any(self._typed) if self._typed else None, []))
                self._typed.clear()
        elif step.kind == "prompt":
            self._typed.append(step.typed and not (step.body and self._host.automatic_prompt.match(step.body)))
        elif step.kind == "call":
            self._calls[step.call] = step
        # Hosts write a call before or after its response, but its result always after.
        elif step.kind == "result" and turns and (call := self._calls.pop(step.call, None)):
            turns[-1].uses.append(self._use(call, step.body))
            if step.child:
                self.parsed.children.add(step.child)

    def _use(self, call: Step, output: Raw | None) -> PastCall:
        if not (self._host.effect_of and call.body):
            return PastCall(call.tool)
        effect = "edit" if call.edits else self._host.effect_of(call.tool)
        use = PastCall(call.tool, _digest(call.tool, call.body), mcp_effect(call.tool) if effect == "other" else effect)
        last = next((recent for recent in reversed(self._recent) if recent.use.digest == use.digest), None)
        self._recent.append(_RecentCall(use, call.command, output))
        if last is None or use.effect in ("wait", "poll"):
            return use
        again = _same_result(self._host.timings, last.output, output)
        last.use.result = last.use.result or 1
        use.result = last.use.result + (not again)
        if again:
            self.parsed.loops = True
            for recent in self._recent:  # It is no loop if it only waits, or if the shell edited something between.
                if recent.command:
                    recent.use.effect, recent.command = _shell_effect(recent.command, self.parsed.extract.project), ""
        return use


def _same_result(timings: re.Pattern[bytes], *outputs: Raw | None) -> bool:
    one, other = (bytes(output or b"0") for output in outputs)
    if one == other or abs(len(one) - len(other)) > _TIMING_BYTES + len(one) // 10:
        return one == other
    return len({payloads.result_key(Raw(timings.sub(b"", output))) for output in (one, other)}) == 1


def _digest(tool: str, given: Raw) -> int:
    with suppress(ValueError, RecursionError):
        return hash(payloads.call_key(tool, msgspec.json.decode(given)))
    return hash((tool, bytes(given)))


@lru_cache(1024)
def _shell_effect(command: str, project: str) -> Effect:
    return effects.of_command(command[:_LONGEST_COMMAND], project or "/", state_dir())
