"""The installed entry scripts, and when each host last ran its own."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from burnguard import hook_scripts
from burnguard.store.home import make_dir, open_private


def script(name: str) -> Path:
    return Path(hook_scripts.path(name))


def argv(name: str) -> list[str]:
    """The fastest way to run a host's hook. Python exits 2 if the script has gone, so wiring must check first."""
    return [sys.executable, "-S", "-E", str(script(name))]


def note_call(home: Path, host: str) -> None:
    path = f"{home}/called/{host}"
    try:
        os.utime(path)
    except OSError:
        with suppress(OSError):
            make_dir(home / "called")
            os.close(open_private(path, os.O_WRONLY | os.O_CREAT))


def last_called(home: Path, host: str) -> int | None:
    """Wall-clock milliseconds, or None if the host never has."""
    try:
        return (home / "called" / host).stat().st_mtime_ns // 1_000_000
    except OSError:
        return None
