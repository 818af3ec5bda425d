"""Turn genai-prices into burn's table. This runs only in the child process that `price_table` starts."""

import os
import sys
from collections.abc import Iterator
from datetime import UTC, date, datetime, time
from pathlib import Path
from typing import Any

import genai_prices
import msgspec
from genai_prices import types
from genai_prices.data import providers
from msgspec.structs import replace

from burnguard.usage.model_names import listed_name
from burnguard.usage.price_table import (
    Catalogue,
    PricedModel,
    PricePeriod,
    PriceTable,
    Provider,
    Rates,
    stamp,
)

_EPOCH = datetime.fromtimestamp(0, UTC)
_TIER_KEYS = ("speed", "service_tier", "processing")  # The library's names for a request's tier.
_OTHER_RATES = {
    "input_audio_mtok": "audio_input",
    "output_audio_mtok": "audio_output",
    "input_image_mtok": "image_input",
    "output_image_mtok": "image_output",
    "web_searches_kcount": "searches",
    "requests_kcount": "requests",
}


def exported() -> bytes:
    listed = {
        each.id: Provider(each.pricing_urls[0] if each.pricing_urls else "", each.api_pattern, _raw(_catalogue(each)))
        for each in providers
    }
    installed = int(os.stat(genai_prices.__file__).st_mtime) * 1000
    return msgspec.msgpack.encode(PriceTable(stamp(), _version(), installed, listed))


def main() -> None:
    sys.stdout.buffer.write(exported())
    sys.stdout.flush()
    os._exit(0)  # Someone is waiting for this process, and freeing the library's objects takes a while.


def _version() -> str:
    """From the name of its metadata's folder, since importing `importlib.metadata` takes a quarter of the export."""
    folders = Path(genai_prices.__file__).parents[1].glob("genai_prices-*.dist-info")
    return next((folder.stem.partition("-")[2] for folder in folders), "")


def _raw(value: object) -> msgspec.Raw:
    return msgspec.Raw(msgspec.msgpack.encode(value))


def _catalogue(provider: types.Provider) -> Catalogue:
    listed = Catalogue({}, [])
    # OpenRouter lists old models with and without their `maker/`. The id with it is the one that is kept up to date.
    for info in sorted(provider.models, key=lambda info: "/" not in info.id):
        if periods := _periods(info):
            for spelling in dict.fromkeys((info.id, *_spellings(info.match))):
                listed.spellings.setdefault(listed_name(spelling).strip("-@"), len(listed.models))
            listed.models.append(_raw(PricedModel(info.id.lower(), provider.id, periods)))
    return listed


def _spellings(clause: object) -> Iterator[str]:
    """The names that the library's rule for a model spells out."""
    ((kind, value),) = vars(clause).items()
    if not isinstance(value, str):
        for part in value:
            yield from _spellings(part)
    elif kind != "regex":
        yield value


def _periods(info: types.ModelInfo) -> tuple[PricePeriod, ...]:
    """Ask the library for a model's prices at each moment at which they can change."""
    if not (isinstance(info.prices, list) or info.price_variants):
        return (PricePeriod(0, 0, standard),) if (standard := _rates(info.prices)) else ()
    contexts = [each.when for each in info.price_variants or ()]
    tiers = {str(when[key]): when for when in contexts for key in _TIER_KEYS if when.keys() == {key}}
    tiers.pop("default", None)
    if "service_tier" in (fast := tiers.get("fast") or tiers.get("priority") or {}):  # OpenAI renamed this tier.
        tiers = {"fast": fast, "priority": fast} | tiers
    periods: list[PricePeriod] = []
    for midnight, offset in _moments(info):
        moment = datetime.fromtimestamp(midnight + offset, UTC)
        if not (standard := _rates(info.get_prices(moment))):
            return ()
        by_tier = {tier: _rates(info.get_prices(moment, when)) for tier, when in tiers.items()}
        by_tier = {tier: rates for tier, rates in by_tier.items() if rates != standard}
        period, last = PricePeriod(midnight * 1000, offset * 1000, standard, by_tier), periods[-1] if periods else None
        if not last or last.standard != standard or (last.daily_from and not offset):
            periods.append(period)
        elif last.service_tiers.items() <= by_tier.items():
            # The library dates a tier from the day on which it first checked the price, but the tier is older.
            periods[-1] = replace(last, service_tiers=by_tier)
        else:
            periods.append(period)
    return tuple(periods)


def _moments(info: types.ModelInfo) -> Iterator[tuple[int, int]]:
    """Each as a UTC midnight and the time since then, in seconds. The oldest comes first."""
    dated = info.prices if isinstance(info.prices, list) else []
    days: set[date] = {_EPOCH.date()}
    times = {time(tzinfo=UTC)}
    for constraint in [each.constraint for each in dated] + [each.constraint for each in info.price_variants or ()]:
        if isinstance(constraint, types.StartDateConstraint):
            days.add(constraint.start_date)
        elif isinstance(constraint, types.TimeOfDateConstraint):
            times |= {edge.replace(tzinfo=edge.tzinfo or UTC) for edge in (constraint.start_time, constraint.end_time)}
    for day in sorted(days):
        midnight = datetime.combine(day, time(), UTC)
        for offset in sorted({(datetime.combine(day, edge) - midnight).seconds for edge in times}):
            yield int(midnight.timestamp()), offset


def _rates(prices: types.ModelPrice) -> tuple[Rates, ...]:
    """The rates for each size of context. Empty for a model that is not priced by the token."""
    given = vars(prices)
    if given.get("input_mtok") is None and any(given.values()):
        return ()
    starts = {tier.start for value in given.values() if type(value) is types.TieredPrices for tier in value.tiers}
    if not starts:
        return (_rates_over(0, given),)
    return tuple(
        _rates_over(over, {key: _at(over, value) for key, value in given.items()}) for over in sorted({0, *starts})
    )


def _at(over: int, value: object) -> object:
    if isinstance(value, types.TieredPrices):
        return next((tier.price for tier in reversed(value.tiers) if tier.start <= over), value.base)
    return value


def _rates_over(over: int, given: dict[str, Any]) -> Rates:
    rate = {key: float(value) for key, value in given.items() if value is not None}
    fresh = rate.get("input_mtok", 0.0)
    write = rate.get("cache_write_mtok", fresh)
    text = fresh, rate.get("output_mtok", 0.0), rate.get("cache_read_mtok", fresh), write
    others = {field: rate[key] for key, field in _OTHER_RATES.items() if key in rate}
    return Rates(over, *text, rate.get("cache_write_1h_mtok", write), **others)
