"""The installed entry scripts."""

import sys
from pathlib import Path

from burnguard import hook_scripts


def script(name: str) -> Path:
    return Path(hook_scripts.path(name))


def argv(name: str) -> list[str]:
    """The fastest way to run a host's hook. Python exits 2 if the script has gone, so wiring must check first."""
    return [sys.executable, "-S", "-E", str(script(name))]
