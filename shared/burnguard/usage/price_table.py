"""The rates of genai-prices, as a small cached table.

Importing that library takes 150 ms and 40 MB, which no hook can spend. So a child process exports the table
once (`price_export`), and again whenever the installed library changes.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import cache, cached_property
from importlib import import_module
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

_SEARCH_FEE = 10.0  # Dollars for a thousand web searches, where the table gives no fee. Most providers charge this.
_FORMAT = 6  # Raise it when the table or the way of pricing changes, so that saved totals are priced again.
_home: ContextVar[Path | None] = ContextVar("burn_price_home", default=None)
_awaited: ContextVar[Iterator[bytes] | None] = ContextVar("burn_price_export", default=None)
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


class Rates(Struct, frozen=True, array_like=True, omit_defaults=True):
    """Dollars per million tokens, for every token of a request whose context is `over` this size."""

    over: int
    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    # Zero where audio or images cost the same as text.
    audio_input: float = 0
    audio_output: float = 0
    image_input: float = 0
    image_output: float = 0
    # Dollars for a thousand.
    searches: float = _SEARCH_FEE
    requests: float = 0

    @property
    def is_free(self) -> bool:
        return not (self.input or self.output or self.cache_read or self.cache_write or self.requests)


class PricePeriod(Struct, frozen=True, array_like=True, omit_defaults=True):
    """A model's rates from one day on, for each size of context."""

    since: int
    daily_from: int  # Milliseconds into the UTC day, for off-peak prices.
    standard: tuple[Rates, ...]
    service_tiers: dict[str, tuple[Rates, ...]] = {}  # Such as "fast" and "flex".


class PricedModel(Struct, frozen=True, array_like=True):
    id: str
    provider: str
    periods: tuple[PricePeriod, ...]  # Oldest first.

    @property
    def is_free(self) -> bool:
        return self.periods[-1].standard[0].is_free


class Catalogue(Struct, frozen=True, array_like=True):
    """One provider's models."""

    spellings: dict[str, int]  # For each name, its place in `models`.
    models: list[Raw]

    def model(self, place: int) -> PricedModel:
        return msgspec.msgpack.decode(self.models[place], type=PricedModel)


class Provider(Struct, frozen=True, array_like=True):
    url: str  # Its page of prices.
    address: str  # A pattern for the URL of its API.
    catalogue: Raw


class PriceTable(Struct, frozen=True, dict=True):
    """Only what is needed is decoded, since a hook prices one or two of some thousands of models."""

    stamp: str
    version: str
    installed: int  # When the library came to this machine.
    providers: dict[str, Provider]

    @cached_property
    def _decoded(self) -> dict[str, Catalogue]:
        return {}

    def catalogue(self, provider: str) -> Catalogue:
        if provider not in self._decoded and provider in self.providers:
            self._decoded[provider] = msgspec.msgpack.decode(self.providers[provider].catalogue, type=Catalogue)
        return self._decoded.get(provider) or Catalogue({}, [])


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
    _loaded = _loaded or _prepared() or _cached(_path()) or _export_once(_path())
    return _loaded


@contextmanager
def preparing() -> Iterator[None]:
    """Get the table ready while the block runs. If that fails, `table` reports the cause when it is called."""
    global _loaded
    with suppress(BurnError, OSError):
        _loaded = _loaded or _cached(_path())
    if _loaded or _awaited.get():
        yield
        return
    with _exporting() as exports:
        token = _awaited.set(exports)
        try:
            yield
            _loaded = _loaded or _prepared()
        finally:
            _awaited.reset(token)


def _prepared() -> PriceTable | None:
    """Wait for the export that `preparing` has started, if there is one."""
    return next((_keep(output, _path()) for output in _awaited.get() or ()), None)


@contextmanager
def _exporting() -> Iterator[Iterator[bytes]]:
    """The table once it is ready, or nothing if the export fails."""
    from burnguard.usage.forks import can_fork, forked

    if can_fork():
        with forked(_export_in_fork) as exports:
            yield exports
        return
    with ExitStack() as stack:
        outputs: Iterator[bytes] = iter(())
        with suppress(OSError):
            outputs = _output_of(stack.enter_context(_start_export()))
        yield outputs


def _output_of(export: "Popen[bytes]") -> Iterator[bytes]:
    output, _ = export.communicate()
    if not export.returncode:
        yield output


def _export_in_fork() -> Iterator[bytes]:
    from burnguard.usage.price_shortcut import skip_what_downloads_prices

    skip_what_downloads_prices()
    yield import_module("burnguard.usage.price_export").exported()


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
    return _keep(output, path)


def _keep(output: bytes, path: Path) -> PriceTable:
    exported = msgspec.msgpack.decode(output, type=PriceTable)
    save(path, exported)
    return exported
