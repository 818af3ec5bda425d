"""List prices for model names, as hosts and servers spell them."""

import re
from functools import lru_cache

from burnguard.events import DAY, Tokens
from burnguard.policy import Policy, Price
from burnguard.usage.price_table import PricedModel, PricePeriod, Rates, table
from burnguard.usage.records import Response

# Each provider's pattern matches only names that no local server can be serving. An open-weight name, such as llama3
# or gpt-oss, does not say who ran the model, and a tag after a colon is Ollama's.
_VENDORS = re.compile(
    r"(?P<aws>([a-z-]+\.)?(anthropic|amazon|meta|openai|mistral|cohere|deepseek|qwen)\.[a-z].*)"
    r"|(?P<anthropic>claude-[^:]*)"
    r"|(?P<openai>ft:.*|(gpt-(?!oss)|o\d|chatgpt-|codex-|computer-use|text-embedding-)[^:]*)"
    r"|(?P<google>gemini-[^:]*)"
    r"|(?P<x_ai>grok-[^:]*)"
    r"|(?P<cursor>composer-[^:]*)"
    r"|(?P<deepseek>deepseek-(chat|reasoner))"
    r"|(?P<mistral>[a-z]+(stral|xtral)[^:]*-latest)"
)
_LONGEST_NAME = 512


def price(model: str, tokens: Tokens, at: int, policy: Policy, *, fast: bool = False) -> int | None:
    """One response's list price in nanodollars, or None for a local or unknown model."""
    rates = rates_for(model, tokens.input + tokens.cache_write + tokens.cache_read, at, policy, fast)
    return None if rates is None else cost(rates, tokens)


def price_of(response: Response, policy: Policy) -> int | None:
    rates = rates_for(response.model, response.context, response.at, policy, response.fast)
    return None if rates is None else cost(rates, response)


def price_all(responses: list[Response], policy: Policy) -> tuple[Tokens, int | None]:
    """The tokens and the price of one model's responses, which must be close in time and oldest first.

    Usually they all have the same rates, and then their sum is priced once.
    """
    fresh = written = read = output = hour = longest = fast = 0
    for each in responses:
        fresh += each.input
        written += each.cache_write
        read += each.cache_read
        output += each.output
        hour += each.cache_write_1h
        fast |= each.fast
        if (context := each.input + each.cache_write + each.cache_read) > longest:
            longest = context
    tokens, model = Tokens(fresh, written, read, output, hour), responses[0].model
    rates = rates_for(model, 0, responses[0].at, policy, False)
    if rates is None:
        return tokens, None
    if rates is rates_for(model, longest, responses[-1].at, policy, bool(fast)):
        return tokens, cost(rates, tokens)
    return tokens, sum(price_of(each, policy) or 0 for each in responses)


def rates_for(model: str, context: int, at: int, policy: Policy, fast: bool) -> Rates | None:
    """The rates for a request with this much context at this time, or None if the model has no price."""
    if policy.prices and (own := override(model, policy)):
        return own
    listed = find(model)
    if listed is None:
        return None
    period = period_at(listed, at)
    tiers = (fast and period.fast) or period.tiers
    for tier in reversed(tiers):
        if context > tier.over:
            return tier
    return tiers[0]


def cost(rates: Rates, tokens: Tokens | Response) -> int:
    """In nanodollars."""
    hour = min(tokens.cache_write_1h, tokens.cache_write)
    micros = (
        tokens.input * rates.input
        + tokens.output * rates.output
        + tokens.cache_read * rates.cache_read
        + (tokens.cache_write - hour) * rates.cache_write
        + hour * rates.cache_write_1h
    )
    return round(micros * 1000)


def period_at(model: PricedModel, at: int) -> PricePeriod:
    for period in reversed(model.periods):
        if period.since <= at and period.daily_from <= at % DAY:
            return period
    return model.periods[0]


def override(model: str, policy: Policy) -> Rates | None:
    """The price that the policy sets for this exact name, or else for another spelling of it."""
    return _own_rates(model, tuple(policy.prices.items()))


@lru_cache(256)
def _own_rates(model: str, prices: tuple[tuple[str, Price], ...]) -> Rates | None:
    own = dict(prices).get(model) or {name.lower(): own for name, own in prices}.get(_bare_name(model))
    if own is None:
        return None
    read = own.input if own.cache_read is None else own.cache_read
    write = own.input if own.cache_write is None else own.cache_write
    return Rates(0, own.input, own.output, read, write, write if own.cache_write1h is None else own.cache_write1h)


def _bare_name(model: str) -> str:
    """Without a suffix such as `[1m]`, a router's `vendor/` or an ARN's account."""
    return model.lower().partition("[")[0].rpartition("/")[2].strip().removesuffix(":latest")


@lru_cache(1024)
def find(model: str) -> PricedModel | None:
    name = _bare_name(model[:_LONGEST_NAME])
    vendor = None if model.endswith(":latest") else _VENDORS.fullmatch(name)
    if vendor is None or vendor.lastgroup is None:
        return None
    models = table().models(vendor.lastgroup.replace("_", "-"))
    # Ids are compared first, so that a new process seldom has to compile the models' patterns.
    return next((m for m in models if m.id == name), None) or next((m for m in models if m.match(name)), None)
