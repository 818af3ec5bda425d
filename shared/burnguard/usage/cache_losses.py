"""Find each turn that paid again for context which the prompt cache had held, and the likely cause.

A request begins with what the one before it sent. So the cache should supply as much as that request put into it, and
what it did not supply was lost. New content is no loss, and neither is the first turn of a session or a sub-agent.

Some providers charge for writing to the cache, and their figures say exactly what it holds. Others cache by themselves,
in blocks and sometimes a turn late. Their figures need more leeway.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain

from msgspec import Struct

from burnguard.usage.price_table import Rates
from burnguard.usage.records import Response
from burnguard.usage.rewrites import Cause, cache_lifetime, uncached_nanos
from burnguard.usage.sessions import WholeSession

_SMALLEST_ENTRY = 1024  # Providers cache nothing shorter.
_LARGEST_BLOCK = 4096  # A provider that caches by itself may leave out this much at the end.

ResponseAt = Callable[[int], Response | None]  # Finds the response that was made at a time, in any session.


class CacheLoss(Struct, gc=False):
    response: Response
    tokens: int
    cause: Cause
    idle: int  # Milliseconds since the response before it.
    model_changed: bool

    def nanos(self, rates: Rates) -> int:
        """What the lost tokens cost."""
        return uncached_nanos(self.response, self.tokens, rates)

    def avoidable_nanos(self, rates: Rates) -> int:
        """How much more that is than reading them from the cache."""
        return self.nanos(rates) - round(1000 * self.tokens * rates.cache_read)


def losses_in_session(session: WholeSession) -> list[CacheLoss]:
    if session.by_conversation:
        return list(_losses([extract.responses for _, extract in session.threads], lambda _: None))
    by_time = {each.at: each for _, extract in session.threads for each in extract.responses if not each.side}
    return losses_among(session.responses, by_time.get)


def losses_among(responses: list[Response], response_at: ResponseAt) -> list[CacheLoss]:
    """Takes one session's own responses, oldest first. A resumed session or a fork goes on from another response."""
    threads = defaultdict(list)
    for response in responses:
        threads[response.agent].append(response)
    return list(_losses(threads.values(), response_at))


def _losses(threads: Iterable[list[Response]], response_at: ResponseAt) -> Iterator[CacheLoss]:
    own_turns = [turns for thread in threads if (turns := [each for each in thread if not each.side])]
    copied = [response_at(turns[0].at - turns[0].idle) if turns[0].idle else None for turns in own_turns]
    everything = [*chain(*own_turns), *filter(None, copied)]
    writers = {each.model for each in everything if each.cache_write}
    # A model whose figures never show a cache may have none, or its server may not report it.
    cached = writers | {each.model for each in everything if each.cache_read}
    for turns, last_copy in zip(own_turns, copied, strict=True):
        yield from _in_thread(turns, last_copy, cached, writers)


def _in_thread(
    turns: list[Response], last: Response | None, cached: set[str], writers: set[str]
) -> Iterator[CacheLoss]:
    opening = min((last or turns[0]).context, turns[0].context)  # What every request of the thread begins with.
    last_of_model: dict[str, Response] = {}
    for response in turns:
        before = last
        if last and last.model != response.model:
            # A small request to another model may have come between two turns.
            before = max(last, last_of_model.get(response.model, last), key=lambda each: each.context)
            last_of_model[last.model] = last
        last = response
        if before is None or response.model not in cached:
            continue
        is_exact = before.model in writers
        held = before.cache_read + before.cache_write if is_exact else before.context
        if response.compacted:
            last_of_model.clear()
            held, opening = min(held, opening), min(opening, response.context)
        if held > response.cache_read and before.model in cached:
            is_fork = bool(response.agent) and response is turns[0]
            if loss := _loss(before, response, held, opening, is_exact=is_exact, is_fork=is_fork):
                yield loss


def _loss(
    before: Response, response: Response, held: int, opening: int, *, is_exact: bool, is_fork: bool
) -> CacheLoss | None:
    context, read, idle = response.context, response.cache_read, max(0, response.at - before.at)
    held = min(held, context)
    lost, paused = held - read, idle > cache_lifetime(response)
    leeway = min(_SMALLEST_ENTRY, held // 2) if is_exact else _SMALLEST_ENTRY
    if not is_exact and read and read >= before.cache_read:  # The cache has given up nothing. It may only be behind.
        leeway = _LARGEST_BLOCK if paused else max(_LARGEST_BLOCK, held // 2)
    if context < before.context and not response.compacted:
        if context < before.context * (0.9 if is_fork else 0.5):
            return None  # It is another conversation.
        leeway = max(leeway, context // 10)  # After a rewind, a new prompt stands where the old turns were.
    if lost <= leeway:
        return None
    cause: Cause = "prefixChange"
    if response.compacted:
        cause = "compaction"
    elif is_fork:
        cause = "subagentStart"
    elif paused and (read <= opening or lost > read):  # Other sessions can keep the system prompt in the cache.
        cause = "idle"
    return CacheLoss(response, lost, cause, idle, response.model != before.model)
