"""Turn genai-prices into burn's table. This runs only in the child process that `price_table` starts."""

import os
import sys
from datetime import UTC, datetime, time
from importlib.metadata import version

import genai_prices
import msgspec
from genai_prices import types
from genai_prices.data import providers

from burnguard.usage.price_table import PROVIDERS, NameRule, PricedModel, PricePeriod, PriceTable, Rates, stamp


def main() -> None:
    chosen = [provider for provider in providers if provider.id in PROVIDERS]
    models = {p.id: [model for info in p.models if (model := _model(p.id, info))] for p in chosen}
    urls = {p.id: p.pricing_urls[0] if p.pricing_urls else "" for p in chosen}
    packed = {name: msgspec.Raw(msgspec.msgpack.encode(models.get(name, []))) for name in PROVIDERS}
    installed = int(os.stat(genai_prices.__file__).st_mtime) * 1000
    sys.stdout.buffer.write(
        msgspec.msgpack.encode(PriceTable(stamp(), version("genai-prices"), installed, urls, packed))
    )
    sys.stdout.flush()
    os._exit(0)  # Someone is waiting for this process, and freeing the library's objects takes a while.


def _model(provider: str, info: types.ModelInfo) -> PricedModel | None:
    """Ask the library for its price at each moment at which that can change."""
    dated = info.prices if isinstance(info.prices, list) else []
    constraints = [each.constraint for each in dated] + [each.constraint for each in info.price_variants or ()]
    days, times = {datetime.fromtimestamp(0, UTC).date()}, {time(tzinfo=UTC)}
    for constraint in constraints:
        if isinstance(constraint, types.StartDateConstraint):
            days.add(constraint.start_date)
        elif isinstance(constraint, types.TimeOfDateConstraint):
            times |= {edge.replace(tzinfo=edge.tzinfo or UTC) for edge in (constraint.start_time, constraint.end_time)}
    periods: list[PricePeriod] = []
    for day in sorted(days):
        midnight = datetime.combine(day, time(), UTC)
        for offset in sorted({(datetime.combine(day, edge) - midnight).seconds for edge in times}):
            moment = datetime.fromtimestamp(midnight.timestamp() + offset, UTC)
            tiers = _tiers(info.get_prices(moment))
            fast = _tiers(info.get_prices(moment, {"speed": "fast"})) if info.price_variants else tiers
            if not tiers:
                return None
            period = PricePeriod(int(midnight.timestamp()) * 1000, offset * 1000, tiers, () if fast == tiers else fast)
            last = periods[-1] if periods else None
            if not last or (last.tiers, last.fast) != (period.tiers, period.fast) or (last.daily_from and not offset):
                periods.append(period)
    return PricedModel(info.id.lower(), provider, _name_rule(info.match), tuple(periods))


def _tiers(prices: types.ModelPrice) -> tuple[Rates, ...]:
    """The rates for each size of context. Empty for a model that is not priced by the token."""
    given = {key: value for key, value in vars(prices).items() if value is not None}
    if "input_mtok" not in given:
        return ()

    def rate(over: int, *keys: str) -> float:
        value = next((given[f"{key}_mtok"] for key in keys if f"{key}_mtok" in given), 0)
        if isinstance(value, types.TieredPrices):
            value = next((tier.price for tier in reversed(value.tiers) if tier.start <= over), value.base)
        return float(value)

    starts = {tier.start for value in given.values() if isinstance(value, types.TieredPrices) for tier in value.tiers}
    return tuple(
        Rates(
            over,
            rate(over, "input"),
            rate(over, "output"),
            rate(over, "cache_read", "input"),
            rate(over, "cache_write", "input"),
            rate(over, "cache_write_1h", "cache_write", "input"),
        )
        for over in sorted({0, *starts})
    )


def _name_rule(clause: object) -> NameRule:
    ((kind, value),) = vars(clause).items()
    if isinstance(value, str):
        return NameRule(kind, value if kind == "regex" else value.lower())
    return NameRule(kind, parts=tuple(map(_name_rule, value)))
