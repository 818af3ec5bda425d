"""A rewrite is a turn that writes most of a large context into the prompt cache. This finds them and their cause."""

from typing import Literal

from burnguard.events import HOUR, MINUTE, Cost, Tokens
from burnguard.policy import Policy
from burnguard.usage.prices import cost, rates_paid
from burnguard.usage.records import Response

Cause = Literal["idle", "compaction", "subagentStart", "prefixChange"]
LARGE_WRITE = 150_000
CAUSES: dict[Cause, str] = {
    "idle": "idle past the cache lifetime",
    "compaction": "compaction",
    "subagentStart": "sub-agent start",
    "prefixChange": "prefix change",
}


def is_rewrite(response: Response) -> bool:
    return response.cache_write > LARGE_WRITE and response.cache_write * 2 > response.context


def cause(response: Response, *, first: bool) -> Cause:
    """The likeliest cause. `first` says that this is the first response that its agent made itself."""
    if response.compacted:
        return "compaction"
    if first and response.agent:
        return "subagentStart"
    lifetime = HOUR if response.cache_write_1h * 2 > response.cache_write else 5 * MINUTE
    return "idle" if response.idle > lifetime else "prefixChange"


def write_price(response: Response, policy: Policy) -> Cost:
    """What a response's cache write cost."""
    whole, rates = rates_paid(response, policy)
    written = Tokens(cache_write=response.cache_write, cache_write_1h=response.cache_write_1h)
    return whole if whole.nanos is None else Cost(cost(rates, written), whole.basis)
