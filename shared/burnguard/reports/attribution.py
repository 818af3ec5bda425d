"""Split each turn's recorded tokens among causes, for `burn why`.

A request has three parts, in this order: the fixed prefix, the history that was sent before, and what is new. The
recorded usage gives the size of each. The new part is then shared among the prompts and tool results that arrived since
the last turn, by their sizes in bytes. What so many bytes cannot explain stays unattributed.

A request's first tokens are read from the cache, the next are written to it, and the last are plain input. A part's
price follows from where in the request it lies.
"""

import re
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from functools import lru_cache

from msgspec import Struct

from burnguard.events import Cost
from burnguard.policy import Policy
from burnguard.usage.price_table import Rates
from burnguard.usage.prices import rates_paid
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

_USUAL_BYTES_PER_TOKEN = 4
_FEWEST_BYTES_PER_TOKEN = 2
_FRAMING_BYTES = 60  # What a host and a model put around each message.
_CACHE_HELD_SHARE = 0.9  # The cache held if a turn read at least this much of the previous context from it.
_words = lru_cache(4096)(re.compile(r"""[^\s/\\"']+""").findall)


class AttributedTurn(Struct, gc=False):
    response: Response
    tokens: list[int]  # By bucket. They add up to the response's tokens.
    nanos: list[int]  # By bucket. All are zero if the model has no price.
    priced: bool
    assumed: bool = False

    @property
    def cost(self) -> Cost:
        return Cost(sum(self.nanos) if self.priced else None, "assumed" if self.assumed else "")


class ToolCost(Struct):
    calls: int = 0
    rereads: int = 0
    tokens: float = 0  # Its results, when they were first sent.
    resent: float = 0  # Its results, when later turns sent them again.
    nanos: float = 0
    resent_nanos: float = 0


class _RequestParts(Struct, gc=False):
    """Sizes in tokens. What they leave of the context is a rewrite, or is unattributed."""

    prefix: int
    history: int
    explained: int  # The new tokens that the prompts and results since the last turn can account for.
    is_rewrite: bool
    cache_lost: bool  # The cache write is then the rewrite, and belongs to none of the three parts.


class _RequestPrices(Struct, gc=False):
    read_tokens: int
    written_tokens: int
    rates: Rates
    write_rate: float  # The mean over its five-minute and one-hour writes.

    def of_first(self, tokens: int) -> float:
        """The price of the request's first so many tokens, in microdollars."""
        read, rates = self.read_tokens, self.rates
        if tokens <= read:
            return tokens * rates.cache_read
        written = min(tokens - read, self.written_tokens)
        return read * rates.cache_read + written * self.write_rate + (tokens - read - written) * rates.input


def _empty_turn(response: Response, cost: Cost) -> AttributedTurn:
    return AttributedTurn(response, [0] * len(BUCKETS), [0] * len(BUCKETS), cost.nanos is not None, cost.assumed > 0)


class ContextTracker:
    """Follows what is in one thread's context, step by step. It adds each tool's costs to `tools`."""

    def __init__(self, policy: Policy, tools: dict[str, ToolCost], *, starts_with_copy: bool) -> None:
        """A thread that starts with a copy of another's history does not show how large its prefix is."""
        self._policy, self._tools, self._starts_with_copy = policy, tools, starts_with_copy
        self._is_first_turn = True
        self._is_own_turn = True  # False within copied history.
        self._prefix = self._previous_context = self._previous_output = 0
        self._new_bytes: dict[tuple[int, str], int] = defaultdict(int)  # Since the last turn, by bucket and tool.
        self._open_calls: dict[str, tuple[str, bool]] = {}  # Each one's tool, and whether it repeats a read.
        # The number of the call that last read a part of a file, and of the one that last edited a file.
        self._call_count = 0
        self._read_at: dict[str, int] = {}
        self._edited_at: dict[str, int] = {}  # By the last word of the path, which a command would hold too.
        # How often a token that was there from the start has been sent again, and at what price. A result is charged
        # for what these grow by between its arrival and the next compaction.
        self._resends_per_token = self._resend_nanos_per_token = 0.0
        self._results_in_context: list[tuple[ToolCost, float, float, float]] = []

    def turns(self, steps: Iterable[Step | Response], own: Container[int]) -> Iterator[AttributedTurn]:
        """`own` holds the `id()` of each response that counts. The others are copies, and only add to the context."""
        seen = set()
        for step in steps:
            if isinstance(step, Step):
                self._add_step(step)
            elif step.id not in seen:
                seen.add(step.id)
                self._is_own_turn = id(step) in own
                turn = self._attribute_side_call(step) if step.side else self._attribute(step)
                if self._is_own_turn:
                    yield turn
        self._charge_resending()

    def _add_step(self, step: Step) -> None:
        if step.kind == "call":
            self._call_count += 1
            self._open_calls[step.call] = step.tool, self._repeats_a_read(step)
            for path in step.edits:
                if words := _words(path):
                    self._edited_at[words[-1]] = self._call_count
            if step.reads:
                self._read_at[step.reads] = self._call_count
        elif step.kind == "result":
            tool, is_reread = self._open_calls.pop(step.call, ("unknown", False))
            self._new_bytes[REREADS if is_reread else TOOL_OUTPUT, tool] += step.size + _FRAMING_BYTES
            if self._is_own_turn:
                self._tools[tool].calls += 1
                self._tools[tool].rereads += is_reread
        else:
            self._new_bytes[CONVERSATION if step.kind == "prompt" else INSTRUCTIONS, ""] += step.size + _FRAMING_BYTES

    def _repeats_a_read(self, call: Step) -> bool:
        """Whether the same part of a file was read before, with no edit of that file since."""
        last_read = self._read_at.get(call.reads, 0)
        return last_read > 0 and all(self._edited_at.get(word, 0) < last_read for word in _words(call.reads))

    def _attribute(self, response: Response) -> AttributedTurn:
        context = response.context
        if self._is_first_turn:
            self._prefix, self._previous_context = 0 if self._starts_with_copy else context, context
        elif response.compacted:
            self._prefix = self._previous_context = min(self._prefix, context)
            self._previous_output = 0
            self._charge_resending()
        parts = self._parts(response)
        cost, rates = rates_paid(response, self._policy)
        extra = (rates.cache_write_1h - rates.cache_write) * response.cache_write_1h / (response.cache_write or 1)
        written = 0 if parts.cache_lost else response.cache_write
        prices = _RequestPrices(response.cache_read, written, rates, rates.cache_write + extra)

        turn = _empty_turn(response, cost)
        self._add_prefix_and_history(turn, parts, prices)
        if parts.explained:
            self._add_new_content(turn, parts, prices)
        tokens, nanos = turn.tokens, turn.nanos
        rest = REWRITES if parts.is_rewrite else UNATTRIBUTED
        tokens[rest] = context - parts.prefix - parts.history - parts.explained
        tokens[OUTPUT], nanos[OUTPUT] = response.output, round(1000 * response.output * rates.output)
        # The remaining price includes the rounding errors, so it must go to a bucket that has tokens.
        nanos[rest if tokens[rest] else tokens.index(max(tokens))] += (cost.nanos or 0) - sum(nanos)

        self._new_bytes.clear()
        self._is_first_turn, self._previous_context, self._previous_output = False, context, response.output
        return turn

    def _attribute_side_call(self, response: Response) -> AttributedTurn:
        """An advisor or a compaction reads the conversation once more, and changes nothing in the thread's context."""
        cost, rates = rates_paid(response, self._policy)
        turn = _empty_turn(response, cost)
        turn.tokens[OUTPUT], turn.nanos[OUTPUT] = response.output, round(1000 * response.output * rates.output)
        turn.tokens[HISTORY], turn.nanos[HISTORY] = response.context, (cost.nanos or 0) - turn.nanos[OUTPUT]
        return turn

    def _parts(self, response: Response) -> _RequestParts:
        context, read, new_bytes = response.context, response.cache_read, sum(self._new_bytes.values())
        rewrite = not self._is_first_turn and is_rewrite(response)
        # A large write on top of a cache that held is only a large addition.
        cache_lost = rewrite and (response.compacted or read < _CACHE_HELD_SHARE * self._previous_context)
        size = context - response.cache_write if cache_lost else context
        prefix, new = min(self._prefix, size), 0
        if not (self._is_first_turn or cache_lost):
            # The context can grow by less than what arrived, if the host dropped something older.
            expected = min(context - read, new_bytes // _USUAL_BYTES_PER_TOKEN + self._previous_output)
            new = min(size - prefix, max(context - self._previous_context, expected))
        explained = min(new, new_bytes // _FEWEST_BYTES_PER_TOKEN + self._previous_output)
        return _RequestParts(prefix, size - prefix - new, explained, rewrite, cache_lost)

    def _add_prefix_and_history(self, turn: AttributedTurn, parts: _RequestParts, prices: _RequestPrices) -> None:
        prefix_price = prices.of_first(parts.prefix)
        history_nanos = round(1000 * (prices.of_first(parts.prefix + parts.history) - prefix_price))
        turn.tokens[INSTRUCTIONS], turn.nanos[INSTRUCTIONS] = parts.prefix, round(1000 * prefix_price)
        turn.tokens[HISTORY], turn.nanos[HISTORY] = parts.history, history_nanos
        if self._is_own_turn and (previous_history := self._previous_context - self._prefix) > 0:
            self._resends_per_token += parts.history / previous_history
            self._resend_nanos_per_token += history_nanos / previous_history

    def _add_new_content(self, turn: AttributedTurn, parts: _RequestParts, prices: _RequestPrices) -> None:
        self._new_bytes[CONVERSATION, ""] += self._previous_output * _USUAL_BYTES_PER_TOKEN
        start = parts.prefix + parts.history
        nanos_per_token = 1000 * (prices.of_first(start + parts.explained) - prices.of_first(start)) / parts.explained
        # Rounding the running sum, and not each share, makes the shares add up exactly.
        all_bytes, bytes_so_far, tokens_so_far = sum(self._new_bytes.values()), 0, 0
        for (bucket, tool), size in self._new_bytes.items():
            bytes_so_far += size
            share = parts.explained * bytes_so_far // all_bytes - tokens_so_far
            tokens_so_far += share
            turn.tokens[bucket] += share
            turn.nanos[bucket] += int(share * nanos_per_token)
            if tool and self._is_own_turn:
                self._charge_result(self._tools[tool], share, share * nanos_per_token)

    def _charge_result(self, tool: ToolCost, tokens: int, nanos: float) -> None:
        tool.tokens += tokens
        tool.nanos += nanos
        self._results_in_context.append((tool, tokens, self._resends_per_token, self._resend_nanos_per_token))

    def _charge_resending(self) -> None:
        """The results leave the context now, so each is charged for every time that it was sent again."""
        for tool, tokens, resends_at_arrival, nanos_at_arrival in self._results_in_context:
            tool.resent += tokens * (self._resends_per_token - resends_at_arrival)
            tool.resent_nanos += tokens * (self._resend_nanos_per_token - nanos_at_arrival)
        self._results_in_context.clear()
