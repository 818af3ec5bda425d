"""Start a process and leave it to run. It holds none of the host's pipes, and outlives a one-shot hook."""

import os
import subprocess
import sys
import threading
from pathlib import Path

from burnguard.gateway import surroundings
from burnguard.platforms.programs import start_detached


def start(command: str | list[str], stdin: bytes = b"") -> None:
    """A string is a shell command. `stdin` must be much smaller than a pipe's buffer, so that writing never waits."""
    quiet, shell = subprocess.DEVNULL, isinstance(command, str)
    env, cwd = surroundings.of_caller()
    child = start_detached(command, shell=shell, env=env, cwd=cwd, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet)
    threading.Thread(target=child.wait, daemon=True).start()
    assert child.stdin
    with child.stdin:
        child.stdin.write(stdin)


def start_module(name: str, home: Path, *args: str) -> None:
    """Run one of burn's modules on a state directory, unless Python is embedded in another program."""
    if os.path.basename(sys.executable or "").lower().startswith("python"):
        start([sys.executable, "-P", "-m", name, str(home), *args])
