"""Start a process and leave it to run. It holds none of the host's pipes, and outlives a one-shot hook."""

import subprocess
import threading


def start(command: str | list[str], stdin: bytes = b"") -> None:
    """A string is a shell command. `stdin` must be much smaller than a pipe's buffer, so that writing never waits."""
    quiet, shell = subprocess.DEVNULL, isinstance(command, str)
    child = subprocess.Popen(
        command, shell=shell, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
    )
    threading.Thread(target=child.wait, daemon=True).start()
    assert child.stdin
    with child.stdin:
        child.stdin.write(stdin)
