"""Start a process and leave it to run. It holds none of the host's pipes, and outlives a one-shot hook."""

import subprocess
import threading


def start(command: str | list[str], given: bytes = b"") -> None:
    """A string is a shell command. `given` must be far less than a pipe holds, so that nobody waits for the reader."""
    quiet, shell = subprocess.DEVNULL, isinstance(command, str)
    child = subprocess.Popen(
        command, shell=shell, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    )
    threading.Thread(target=child.wait, daemon=True).start()
    assert child.stdin
    with child.stdin:
        child.stdin.write(given)
