"""The rates of genai-prices, as a small cached table.

Importing that library takes 150 ms and 40 MB, which no hook can spend. So a child process exports the table
once (`price_export`), and again whenever the installed library changes.
"""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Raw, Struct

from burnguard.errors import BurnError
from burnguard.store.caches import load, save
from burnguard.store.home import state_dir

if TYPE_CHECKING:
    from subprocess import Popen

PROVIDERS = ("anthropic", "openai", "google", "x-ai", "cursor", "deepseek", "mistral", "aws")
_FORMAT = 2
_home: ContextVar[Path | None] = ContextVar("burn_price_home", default=None)
# The child gets this process's import path as its arguments. It ends soon, so it need not collect garbage.
_EXPORT_PROGRAM = """
import gc, sys
gc.disable()
sys.path[:] = sys.argv[1:]
if {shortcut}:
    from burnguard.usage.price_shortcut import skip_what_downloads_prices
    skip_what_downloads_prices()
from burnguard.usage.price_export import main
main()
"""


class Rates(Struct, frozen=True, array_like=True):
    """Dollars per million tokens, for every token of a request whose context is `over` this size."""

    over: int
    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float


class PricePeriod(Struct, frozen=True, array_like=True):
    """A model's rates from one day on."""

    since: int
    daily_from: int  # Milliseconds into the UTC day, for off-peak prices.
    tiers: tuple[Rates, ...]
    fast: tuple[Rates, ...]  # Empty if the model has no fast mode.


class NameRule(Struct, frozen=True, array_like=True):
    """The library's test of whether a name means a model."""

    kind: str
    text: str = ""
    parts: tuple["NameRule", ...] = ()

    def __call__(self, name: str) -> bool:
        match self.kind:
            case "or_":
                return any(part(name) for part in self.parts)
            case "and_":
                return all(part(name) for part in self.parts)
            case "regex":
                return re.search(self.text, name) is not None
            case "starts_with":
                return name.startswith(self.text)
            case "ends_with":
                return name.endswith(self.text)
            case "contains":
                return self.text in name
        return name == self.text


class PricedModel(Struct, frozen=True, array_like=True):
    id: str
    provider: str
    match: NameRule
    periods: tuple[PricePeriod, ...]  # Oldest first.


class PriceTable(Struct, frozen=True):
    stamp: str
    version: str
    installed: int  # When the library came to this machine.
    urls: dict[str, str]  # Each provider's page of prices.
    providers: dict[str, Raw]  # Each provider's models, decoded only when one of them is needed.

    def models(self, provider: str) -> list[PricedModel]:
        return msgspec.msgpack.decode(self.providers[provider], type=list[PricedModel])


_loaded: PriceTable | None = None


@cache
def stamp() -> str:
    """A text that changes whenever the installed library does. Finding it does not import the library."""
    spec = PathFinder.find_spec("genai_prices")
    if spec is None or spec.origin is None:
        raise BurnError("genai-prices is not installed, so burn has no prices; reinstall burnguard")
    data = os.stat(spec.origin)
    return f"{_FORMAT}:{spec.origin}:{data.st_size}:{data.st_mtime_ns}"


def table() -> PriceTable:
    global _loaded
    _loaded = _loaded or _cached(_path()) or _export_once(_path())
    return _loaded


@contextmanager
def preparing() -> Iterator[None]:
    """Get the table ready while the block runs. If that fails, `table` reports the cause when it is called."""
    global _loaded
    export = None
    with suppress(BurnError, OSError):
        _loaded = _loaded or _cached(_path())
        export = None if _loaded else _start_export()
    try:
        yield
    finally:
        if export:
            with suppress(BurnError):
                _loaded = _finish_export(export, _path())


@contextmanager
def cached_in(home: Path) -> Iterator[None]:
    """If this block needs the table, keep it in this state directory, and not in the one that the environment names."""
    token = _home.set(home)
    try:
        yield
    finally:
        _home.reset(token)


def _path() -> Path:
    return state_dir(_home.get()) / "cache" / "prices"


def _cached(path: Path) -> PriceTable | None:
    saved = load(path, PriceTable)
    return saved if saved and saved.stamp == stamp() else None


def _export_once(path: Path) -> PriceTable:
    from burnguard.store.lock import Busy, locked

    # When many hooks start at once, one exports and the others wait. Where nothing can be written, each exports.
    with suppress(OSError, Busy), locked(path.with_suffix(".lock"), patience=10):
        return _cached(path) or _finish_export(_start_export(), path)
    return _finish_export(_start_export(), path)


def _start_export(*, shortcut: bool = True) -> "Popen[bytes]":
    from subprocess import DEVNULL, PIPE, Popen

    # The child must find the same packages as this process, whatever its flags and working directory are.
    paths = [*filter(None, sys.path), str(Path(__file__).parents[2])]
    program = _EXPORT_PROGRAM.format(shortcut=shortcut)
    return Popen([sys.executable, "-I", "-S", "-c", program, *paths], stdin=DEVNULL, stdout=PIPE, stderr=PIPE)


def _finish_export(export: "Popen[bytes]", path: Path) -> PriceTable:
    output, errors = export.communicate()
    if export.returncode:
        export = _start_export(shortcut=False)
        output, errors = export.communicate()
    if export.returncode:
        reason = errors.decode(errors="replace").strip().rpartition("\n")[2]
        raise BurnError(f"cannot read the prices of genai-prices: {reason}")
    exported = msgspec.msgpack.decode(output, type=PriceTable)
    save(path, exported)
    return exported
