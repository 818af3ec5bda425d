"""Large rewrites of the prompt cache, which the advisory and the status line speak of. One response shows such a one.

The reports count losses of every size, by comparing each turn with the one before. See `cache_losses`.
"""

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
    return "idle" if response.idle > cache_lifetime(response) else "prefixChange"


def cache_lifetime(response: Response) -> int:
    return HOUR if response.cache_write_1h * 2 > response.cache_write else 5 * MINUTE


def write_price(response: Response, policy: Policy) -> Cost:
    """What a response's cache write cost."""
    whole, rates = rates_paid(response, policy)
    written = Tokens(cache_write=response.cache_write, cache_write_1h=response.cache_write_1h)
    return whole if whole.nanos is None else Cost(cost(rates, written), whole.basis)
