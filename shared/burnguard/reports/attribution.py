"""Splitting each turn's recorded tokens among causes.

A request is the fixed prefix, then what was sent before, then what is new. Recorded usage gives the size of each.
Byte sizes only split the new part, and explain no more of it than so many bytes can be; the rest is unattributed.
For dollars, those three parts lie in that order over the cache reads, the cache writes and the plain input.
"""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from functools import lru_cache
from itertools import repeat

from msgspec import Struct

from burnguard.policy import Policy
from burnguard.usage.price_table import Rates
from burnguard.usage.prices import cost, rates_for
from burnguard.usage.records import Response, Step
from burnguard.usage.rewrites import is_rewrite

BUCKETS = {
    "instructions": "Instruction stack + system",
    "history": "History re-sent",
    "rereads": "Re-read files",
    "fanout": "Sub-agent fan-out",
    "toolOutput": "Tool output",
    "conversation": "Conversation",
    "rewrites": "Full-prefix rewrites",
    "output": "Output",
    "unattributed": "Unattributed",
}
INSTRUCTIONS, HISTORY, REREADS, FANOUT, TOOL_OUTPUT, CONVERSATION, REWRITES, OUTPUT, UNATTRIBUTED = range(len(BUCKETS))

_USUAL_BYTES = 4  # To a token.
_FEWEST_BYTES = 2
_FRAMING_BYTES = 60  # What a host and a model put around each message.
_words = lru_cache(4096)(re.compile(r"""[^\s/\\"']+""").findall)
_NOTHING = [0] * len(BUCKETS)
_FREE = Rates(0, 0, 0, 0, 0, 0)


class AttributedTurn(Struct, gc=False):
    response: Response
    tokens: list[int]  # By bucket. They add up to the response's.
    nanos: list[int]  # Likewise; zeros if it is unpriced.
    priced: bool


class ToolCost(Struct):
    calls: int = 0
    rereads: int = 0
    tokens: float = 0  # Its results, when first sent.
    resent: float = 0  # The same, in later turns.
    nanos: float = 0
    resent_nanos: float = 0


def _laid(size: int, read: int, written: int, cached: float, writing: float, plain: float) -> float:
    """The price of a request's first `size` tokens, in microdollars."""
    if size <= read:
        return size * cached
    over = min(size - read, written)
    return read * cached + over * writing + (size - read - over) * plain


class ContextTracker:
    """One thread's context, as its steps come."""

    def __init__(self, policy: Policy, tools: dict[str, ToolCost], *, inherits: bool) -> None:
        self._policy, self._tools = policy, tools
        self._inherits = inherits  # Its first request holds another thread's history, so it shows no prefix.
        self._prefix: int | None = None
        self._context = self._output = 0
        self._new: dict[tuple[int, str], int] = defaultdict(int)  # Bytes since the last turn, by bucket and tool.
        self._calls: dict[str, tuple[str, bool]] = {}
        self._clock = 0  # Counts calls.
        self._read: dict[str, int] = {}
        self._edited: dict[str, int] = {}  # By the last word of the path, which a command would hold too.
        self._counts = True  # False within copied history.
        # What one token, had it been there from the start, would have cost in re-sending so far.
        self._resent = self._resent_nanos = 0.0
        self._held: list[tuple[ToolCost, float, float, float]] = []

    def turns(self, steps: Iterable[Step | Response], own: Container[int]) -> Iterator[AttributedTurn]:
        """`own` holds the `id()` of each response that counts. The others are copies, and only give context."""
        seen = set()
        for step in steps:
            if isinstance(step, Step):
                self._note(step)
            elif step.id not in seen:
                seen.add(step.id)
                self._counts = id(step) in own
                turn = self._turn(step)
                if self._counts:
                    yield turn
        self._release()

    def _note(self, step: Step) -> None:
        if step.kind == "call":
            self._clock += 1
            then = self._read.get(step.reads, 0)
            unchanged = then > 0 and max(map(self._edited.get, _words(step.reads), repeat(0)), default=0) < then
            self._calls[step.call] = step.tool, unchanged
            for path in step.edits:
                if words := _words(path):
                    self._edited[words[-1]] = self._clock
            if step.reads:
                self._read[step.reads] = self._clock
        elif step.kind == "result":
            tool, again = self._calls.pop(step.call, ("unknown", False))
            self._new[REREADS if again else TOOL_OUTPUT, tool] += step.size + _FRAMING_BYTES
            if self._counts:
                self._tools[tool].calls += 1
                self._tools[tool].rereads += again
        else:
            self._new[CONVERSATION if step.kind == "prompt" else INSTRUCTIONS, ""] += step.size + _FRAMING_BYTES

    def _turn(self, response: Response) -> AttributedTurn:
        context, read, written = response.context, response.cache_read, response.cache_write
        first, before, new = self._prefix is None, self._context, self._new
        if self._prefix is None:
            self._prefix, before = 0 if self._inherits else context, context
        elif response.compacted:
            self._prefix = before = min(self._prefix, context)
            self._output = 0
            self._release()
        evidence = sum(new.values())
        rewrite = not first and is_rewrite(response)
        # A large write on top of a cache that held is a large addition. Otherwise the cache was lost.
        lost = rewrite and (response.compacted or read < 0.9 * before)
        span = context - written if lost else context
        prefix = min(self._prefix, span)
        fresh = min(context - read, evidence // _USUAL_BYTES + self._output)
        added = 0 if first or lost else min(span - prefix, max(context - before, fresh))
        explained = min(added, evidence // _FEWEST_BYTES + self._output)
        history = span - prefix - added

        rates = rates_for(response.model, context, response.at, self._policy, response.fast) or _FREE
        cached, plain, writing = rates.cache_read, rates.input, rates.cache_write
        writing += (rates.cache_write_1h - writing) * response.cache_write_1h / (written or 1)
        laid = 0 if lost else written

        position = prefix + history
        if position <= read:  # As in nearly every turn.
            on_prefix, paid = prefix * cached, position * cached
        else:
            on_prefix, paid = (_laid(size, read, laid, cached, writing, plain) for size in (prefix, position))
        tokens, nanos = _NOTHING.copy(), _NOTHING.copy()
        tokens[INSTRUCTIONS], nanos[INSTRUCTIONS] = prefix, round(1000 * on_prefix)
        tokens[HISTORY], nanos[HISTORY] = history, round(1000 * (paid - on_prefix))
        if self._counts and before > self._prefix:
            self._resent += history / (before - self._prefix)
            self._resent_nanos += nanos[HISTORY] / (before - self._prefix)
        if explained:
            new[CONVERSATION, ""] += self._output * _USUAL_BYTES
            whole, so_far, start = evidence + self._output * _USUAL_BYTES, 0, position
            each = 1000 * (_laid(start + explained, read, laid, cached, writing, plain) - paid) / explained
            for (bucket, tool), size in new.items():
                so_far += size
                share = start + explained * so_far // whole - position
                position += share
                tokens[bucket] += share
                nanos[bucket] += int(share * each)
                if tool and self._counts:
                    self._hold(self._tools[tool], share, share * each)
        rest = REWRITES if rewrite else UNATTRIBUTED
        tokens[rest] = context - position
        tokens[OUTPUT], nanos[OUTPUT] = response.output, round(1000 * response.output * rates.output)
        # The remainder holds the rounding too, so it must go to a bucket that has tokens.
        nanos[rest if tokens[rest] else tokens.index(max(tokens))] += cost(rates, response) - sum(nanos)
        new.clear()
        self._context, self._output = context, response.output
        return AttributedTurn(response, tokens, nanos, rates is not _FREE)

    def _hold(self, tool: ToolCost, tokens: int, nanos: float) -> None:
        tool.tokens += tokens
        tool.nanos += nanos
        self._held.append((tool, tokens, self._resent, self._resent_nanos))

    def _release(self) -> None:
        for tool, tokens, resent, resent_nanos in self._held:
            tool.resent += tokens * (self._resent - resent)
            tool.resent_nanos += tokens * (self._resent_nanos - resent_nanos)
        self._held.clear()
