"""The rates of genai-prices, as a small cached table.

Importing that library takes 150 ms and 40 MB, which no hook can spend. So a child process exports the table
once (`price_export`), and again whenever the installed library changes.
"""

import os
import re
import sys
from contextlib import suppress
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path

import msgspec
from msgspec import Raw, Struct

from burnguard.errors import BurnError
from burnguard.store.caches import load, save
from burnguard.store.home import state_dir

PROVIDERS = ("anthropic", "openai", "google", "x-ai", "cursor", "deepseek", "mistral", "aws")
_FORMAT = 2
# The package loads an HTTP client and pydantic only to fetch updates, and they take longer than all the rest. Any real
# use of these stand-ins fails, so should a later version need them, the second way runs it whole.
_PREPARATIONS = (
    "sys.modules['genai_prices'] = util.module_from_spec(util.find_spec('genai_prices'));"
    "sys.modules['pydantic'] = unused = type(sys)('pydantic'); unused.__getattr__ = lambda _: lambda *_, **__: None",
    "pass",
)
_CHILD = (
    "import gc, sys, importlib.util as util; gc.disable(); sys.path[:] = sys.argv[1:]; {};"
    "from burnguard.usage.price_export import main; main()"
)


class Rates(Struct, frozen=True, array_like=True):
    """Dollars per million tokens, for every token of a request whose context is `over` this size."""

    over: int
    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float


class PricePeriod(Struct, frozen=True, array_like=True):
    since: int
    daily_from: int  # Milliseconds into the UTC day, for off-peak prices.
    tiers: tuple[Rates, ...]
    fast: tuple[Rates, ...]  # Empty if the model has no fast mode.


class NameRule(Struct, frozen=True, array_like=True):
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
    installed: int
    urls: dict[str, str]
    providers: dict[str, Raw]

    def models(self, provider: str) -> list[PricedModel]:
        return msgspec.msgpack.decode(self.providers[provider], type=list[PricedModel])


@cache
def stamp() -> str:
    """Tell one installed copy of the library from another, without importing it."""
    spec = PathFinder.find_spec("genai_prices")
    if spec is None or spec.origin is None:
        raise BurnError("genai-prices is not installed, so burn has no prices; reinstall burnguard")
    data = os.stat(spec.origin)
    return f"{_FORMAT}:{spec.origin}:{data.st_size}:{data.st_mtime_ns}"


@cache
def table() -> PriceTable:
    path = _path()
    if found := _cached(path):
        return found
    from burnguard.store.lock import Busy, locked

    # One export serves a burst of cold hooks. Where nothing can be written, each process makes its own.
    with suppress(OSError, Busy), locked(path.with_suffix(".lock"), patience=10):
        return _cached(path) or _export(path)
    return _export(path)


def prepare() -> None:
    """Fill the cache ahead of need. Whatever goes wrong here is reported when the table is used."""
    with suppress(BurnError, OSError):
        if not _cached(_path()):
            _export(_path())


def _path() -> Path:
    return state_dir() / "cache" / "prices"


def _cached(path: Path) -> PriceTable | None:
    found = load(path, PriceTable)
    return found if found and found.stamp == stamp() else None


def _export(path: Path) -> PriceTable:
    import subprocess

    # The child finds the same packages, whatever flags and directory this process has.
    paths = [*filter(None, sys.path), str(Path(__file__).parents[2])]
    for preparation in _PREPARATIONS:
        command = [sys.executable, "-I", "-S", "-c", _CHILD.format(preparation), *paths]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
        if not done.returncode:
            break
    else:
        reason = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise BurnError(f"cannot read the prices of genai-prices: {reason}")
    exported = msgspec.msgpack.decode(done.stdout, type=PriceTable)
    save(path, exported)
    return exported
