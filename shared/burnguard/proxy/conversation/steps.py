"""Turn a round into steps: for each action and its result, the keyed hashes and the effect that a hook would give."""

import re
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import re2  # type: ignore[import-untyped]

from burnguard import events as e
from burnguard.breaker.recent_calls import LAST_CALLS
from burnguard.proxy.conversation import plain_text
from burnguard.proxy.conversation.history import Round
from burnguard.proxy.conversation.messages import ToolCall, ToolResult
from burnguard.tool_calls import effects, payloads

_LONGEST_NAME = 64
# Ten rounds of more parallel calls than this would not fit into the calls that `repeat` remembers.
_MOST_STEPS = 4
_STRONGEST_FIRST: tuple[e.Effect, ...] = ("edit", "wait", "act", "other", "poll")
# A hook gets a result's timings in fields of their own. In a request they are part of the text.
_CHANGING = re2.compile(
    payloads.TIMING.pattern
    + rb"|(?i:duration|elapsed|wall_?time|execution_?time|latency|(?:chunk|request|trace|call)[_ -]?id|\bpid)"
    + rb'\w{0,9}[\\"]*[:=][ \\"]*[\w.-]+'
    + rb"|\d+\.\d+ ?(?:s|secs?|seconds)\b|\d[\d.]* ?ms\b| at 0x[0-9a-f]+|(?:\\n)*\[Tool loop [^\]]*\]"
    + rb"|\b(?:call|toolu)_[0-9A-Za-z]{8,}"
)
_CLOCK_TIME = re.compile(r"\d\d:\d\d:\d\d(?:[.,]\d+)?")
_AFTER_THE_HOUR = re.compile(r":\d\d:\d\d")  # It is searched for much faster, since it begins with a fixed character.
_FAILURE = re.compile(r"(?i)error|fail|fatal|exception")
_SHORT = 500


class Action(NamedTuple):
    """A call without its content, so that it can be kept until its result comes."""

    id: str
    name: str
    digest: str
    effect: e.Effect


class RepeatWatch:
    """Whether a thread has lately repeated any action. Until it does, what its commands do changes no count."""

    def __init__(self) -> None:
        self._recent: deque[str] = deque(maxlen=LAST_CALLS)
        self._steps_to_watch = 0

    def alert(self) -> None:
        self._steps_to_watch = LAST_CALLS

    def add(self, digest: str) -> bool:
        self._steps_to_watch = LAST_CALLS if digest in self._recent else self._steps_to_watch - 1
        self._recent.append(digest)
        return self._steps_to_watch > 0


class StepReader:
    def __init__(self, digest: Callable[[bytes], str], home: Path) -> None:
        self._digest, self._home = digest, home

    def action(self, call: ToolCall, watch: RepeatWatch | None) -> Action:
        """Parsing a shell command takes longer than all the rest, so with a `watch` it is done only if it matters."""
        given = payloads.nested(call.given)
        digest = self._digest(payloads.call_key(call.name, given))
        matters = watch is None or watch.add(digest)
        if call.name in (plain_text.REPLY, plain_text.CODE):
            effect: e.Effect = "edit" if call.name == plain_text.CODE else "other"
        else:
            effect = effects.of_any_tool(call.name, given, self._home, parse_commands=matters)
        return Action(call.id, call.name[:_LONGEST_NAME].encode(errors="replace").decode(), digest, effect)

    def of_tools(self, actions: Sequence[Action], round: Round) -> list[e.Step]:
        """Parallel twins are one step, since none of them could learn from another's result."""
        steps = [self._step(action, result.output, round) for action, result in _pairs(actions, round.results)]
        if len(steps) > 1:
            steps = list({(step.digest, step.result): step for step in steps}.values())
        return [self._as_one(steps)] if len(steps) > _MOST_STEPS else steps

    def of_text(self, action: Action, round: Round, author: plain_text.Author) -> list[e.Step]:
        step = self._step(action, round.reply, round)
        if author == "program":
            return [step]
        # A prompt that comes between a command's real results must not pass for a new result of that command.
        digest = self._digest(f"{step.digest} {step.result}".encode())
        return [e.Step(step.name, digest, step.result, step.effect, step.size, may_be_prompt=True)]

    def of_automatic_prompt(self, round: Round) -> list[e.Step]:
        """A host that sends the same prompt again and again, with no work between, loops whatever the model says."""
        digest = self._digest(payloads.result_key(_content(round.reply), _CHANGING))
        return [e.Step("automatic prompt", digest, digest, size=len(round.reply), may_be_prompt=True)]

    def _step(self, action: Action, output: object, round: Round) -> e.Step:
        content = _content(output)
        effect = action.effect
        size = len(content) if isinstance(content, str) else sum(map(len, payloads.texts(content)))
        if size <= _SHORT and effect in ("other", "act") and effects.is_still_running(action.name, str(content)):
            effect = "poll"
        # A screenshot is often sent in a message after the result, since some APIs allow none inside it.
        key = payloads.result_key([content, _content(round.media)] if round.media else content, _CHANGING)
        return e.Step(action.name, action.digest, self._digest(key), effect, size)

    def _as_one(self, steps: list[e.Step]) -> e.Step:
        steps.sort(key=lambda step: (step.digest, step.result))
        return e.Step(
            max(steps, key=lambda step: step.size).name,
            self._digest(" ".join(step.digest for step in steps).encode()),
            self._digest(" ".join(step.result for step in steps).encode()),
            min((step.effect for step in steps), key=_STRONGEST_FIRST.index),
            sum(step.size for step in steps),
        )


def _pairs(actions: Sequence[Action], results: list[ToolResult]) -> list[tuple[Action, ToolResult]]:
    """By id, or in order where ids are missing or reused."""
    by_id = {result.id: result for result in results}
    if len(by_id) == len(results) and (paired := [(a, by_id[a.id]) for a in actions if a.id and a.id in by_id]):
        return paired
    return list(zip(actions, results, strict=False))


def _content(output: object) -> object:
    """A result in one form. A client may send the same one as a text or as a list, with or without cache marks."""
    match output:
        case str():
            text = plain_text.without_additions(output)
            # The time of a failure is no news. Elsewhere it may be what the agent asked for.
            is_failure = len(text) < 8 * _SHORT and _AFTER_THE_HOUR.search(text) and _FAILURE.search(text)
            return _CLOCK_TIME.sub("", text) if is_failure else text
        case [only]:
            return _content(only)
        case list():
            return [_content(part) for part in output]
        case {"type": str(), "text": str(text)}:
            return _content(text)
        case dict():
            return {key: _content(value) for key, value in output.items() if key != "cache_control"}
    return output
