"""Let the process that exports the prices import genai-prices in half the time.

The library loads pydantic and an HTTP client, but uses them only to download newer prices, which burn never does.
Skipping them makes the first `burn usage` faster. This relies on how the library is built, so pyproject.toml caps
its version, tests/usage/test_prices.py compares the result with that of a whole import, and an export that fails is
run again without this.
"""

import sys
from importlib.util import find_spec, module_from_spec
from types import ModuleType


class _UnusedModule(ModuleType):
    """Each name in it is a function that returns None, so a real use of the result fails."""

    def __getattr__(self, name: str) -> object:
        return lambda *_, **__: None


def skip_what_downloads_prices() -> None:
    if package := find_spec("genai_prices"):
        sys.modules["genai_prices"] = module_from_spec(package)  # Its `__init__`, which imports the client, never runs.
        sys.modules["pydantic"] = _UnusedModule("pydantic")
