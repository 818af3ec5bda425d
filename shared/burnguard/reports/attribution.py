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

_USUAL_BYTES_PER_TOKEN = 4  # To a token.
_FEWEST_BYTES_PER_TOKEN = 2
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


def _price_of_start(size: int, read: int, written: int, cached: float, writing: float, plain: float) -> float:
    """The price of a request's first `size` tokens, in microdollars."""
    if size <= read:
        return size * cached
    over = min(size - read, written)
    return read * cached + over * writing + (size - read - over) * plain


class ContextTracker:
    """One thread's context, as its steps come."""

    def __init__(self, policy: Policy, tools: dict[str, ToolCost], *, starts_with_copy: bool) -> None:
        self._policy, self._tools = policy, tools
        self._starts_with_copy = (
            starts_with_copy  # Its first request holds another thread's history, so it shows no prefix.
        )
        self._prefix: int | None = None
        self._previous_context = self._previous_output = 0
        self._new_bytes: dict[tuple[int, str], int] = defaultdict(int)  # Bytes since the last turn, by bucket and tool.
        self._calls: dict[str, tuple[str, bool]] = {}
        self._call_count = 0  # Counts calls.
        self._read_at: dict[str, int] = {}
        self._edited_at: dict[str, int] = {}  # By the last word of the path, which a command would hold too.
        self._is_own_turn = True  # False within copied history.
        # What one token, had it been there from the start, would have cost in re-sending so far.
        self._resends_per_token = self._resend_nanos_per_token = 0.0
        self._results_in_context: list[tuple[ToolCost, float, float, float]] = []

    def turns(self, steps: Iterable[Step | Response], own: Container[int]) -> Iterator[AttributedTurn]:
        """`own` holds the `id()` of each response that counts. The others are copies, and only give context."""
        seen = set()
        for step in steps:
            if isinstance(step, Step):
                self._add_step(step)
            elif step.id not in seen:
                seen.add(step.id)
                self._is_own_turn = id(step) in own
                turn = self._turn(step)
                if self._is_own_turn:
                    yield turn
        self._charge_resending()

    def _add_step(self, step: Step) -> None:
        if step.kind == "call":
            self._call_count += 1
            last_read = self._read_at.get(step.reads, 0)
            unchanged = (
                last_read > 0 and max(map(self._edited_at.get, _words(step.reads), repeat(0)), default=0) < last_read
            )
            self._calls[step.call] = step.tool, unchanged
            for path in step.edits:
                if words := _words(path):
                    self._edited_at[words[-1]] = self._call_count
            if step.reads:
                self._read_at[step.reads] = self._call_count
        elif step.kind == "result":
            tool, again = self._calls.pop(step.call, ("unknown", False))
            self._new_bytes[REREADS if again else TOOL_OUTPUT, tool] += step.size + _FRAMING_BYTES
            if self._is_own_turn:
                self._tools[tool].calls += 1
                self._tools[tool].rereads += again
        else:
            self._new_bytes[CONVERSATION if step.kind == "prompt" else INSTRUCTIONS, ""] += step.size + _FRAMING_BYTES

    def _turn(self, response: Response) -> AttributedTurn:
        context, read, written = response.context, response.cache_read, response.cache_write
        first, previous_context, new_bytes = self._prefix is None, self._previous_context, self._new_bytes
        if self._prefix is None:
            self._prefix, previous_context = 0 if self._starts_with_copy else context, context
        elif response.compacted:
            self._prefix = previous_context = min(self._prefix, context)
            self._previous_output = 0
            self._charge_resending()
        arrived_bytes = sum(new_bytes.values())
        rewrite = not first and is_rewrite(response)
        # A large write on top of a cache that held is a large addition. Otherwise the cache was lost.
        cache_lost = rewrite and (response.compacted or read < 0.9 * previous_context)
        ordered_size = context - written if cache_lost else context
        prefix = min(self._prefix, ordered_size)
        fresh = min(context - read, arrived_bytes // _USUAL_BYTES_PER_TOKEN + self._previous_output)
        added = 0 if first or cache_lost else min(ordered_size - prefix, max(context - previous_context, fresh))
        explained = min(added, arrived_bytes // _FEWEST_BYTES_PER_TOKEN + self._previous_output)
        history = ordered_size - prefix - added

        rates = rates_for(response.model, context, response.at, self._policy, response.fast) or _FREE
        cached, plain, writing = rates.cache_read, rates.input, rates.cache_write
        writing += (rates.cache_write_1h - writing) * response.cache_write_1h / (written or 1)
        written_in_order = 0 if cache_lost else written

        position = prefix + history
        if position <= read:  # As in nearly every turn.
            on_prefix, paid = prefix * cached, position * cached
        else:
            on_prefix, paid = (
                _price_of_start(size, read, written_in_order, cached, writing, plain) for size in (prefix, position)
            )
        tokens, nanos = _NOTHING.copy(), _NOTHING.copy()
        tokens[INSTRUCTIONS], nanos[INSTRUCTIONS] = prefix, round(1000 * on_prefix)
        tokens[HISTORY], nanos[HISTORY] = history, round(1000 * (paid - on_prefix))
        if self._is_own_turn and previous_context > self._prefix:
            self._resends_per_token += history / (previous_context - self._prefix)
            self._resend_nanos_per_token += nanos[HISTORY] / (previous_context - self._prefix)
        if explained:
            new_bytes[CONVERSATION, ""] += self._previous_output * _USUAL_BYTES_PER_TOKEN
            whole, so_far, start = arrived_bytes + self._previous_output * _USUAL_BYTES_PER_TOKEN, 0, position
            nanos_per_token = (
                1000
                * (_price_of_start(start + explained, read, written_in_order, cached, writing, plain) - paid)
                / explained
            )
            for (bucket, tool), size in new_bytes.items():
                so_far += size
                share = start + explained * so_far // whole - position
                position += share
                tokens[bucket] += share
                nanos[bucket] += int(share * nanos_per_token)
                if tool and self._is_own_turn:
                    self._charge_result(self._tools[tool], share, share * nanos_per_token)
        rest = REWRITES if rewrite else UNATTRIBUTED
        tokens[rest] = context - position
        tokens[OUTPUT], nanos[OUTPUT] = response.output, round(1000 * response.output * rates.output)
        # The remainder holds the rounding too, so it must go to a bucket that has tokens.
        nanos[rest if tokens[rest] else tokens.index(max(tokens))] += cost(rates, response) - sum(nanos)
        new_bytes.clear()
        self._previous_context, self._previous_output = context, response.output
        return AttributedTurn(response, tokens, nanos, rates is not _FREE)

    def _charge_result(self, tool: ToolCost, tokens: int, nanos: float) -> None:
        tool.tokens += tokens
        tool.nanos += nanos
        self._results_in_context.append((tool, tokens, self._resends_per_token, self._resend_nanos_per_token))

    def _charge_resending(self) -> None:
        for tool, tokens, resent, resent_nanos in self._results_in_context:
            tool.resent += tokens * (self._resends_per_token - resent)
            tool.resent_nanos += tokens * (self._resend_nanos_per_token - resent_nanos)
        self._results_in_context.clear()
