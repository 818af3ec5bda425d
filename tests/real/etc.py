"""A private /etc, for this thread and all that it starts. What is written there never reaches the machine's."""

import os
import subprocess
from contextlib import contextmanager

import pytest

# Whatever this machine's own administrator has set must not apply to a test.
_HIDDEN = ("burn", "claude-code", "codex", "gemini-cli", "github-copilot", "opencode", "kilo")


@contextmanager
def private_etc(folder):
    """`folder` is an empty one, to hold the overlay's upper layer."""
    here = os.getcwd()
    try:
        outer = os.open("/proc/thread-self/ns/mnt", os.O_RDONLY)
        os.unshare(os.CLONE_NEWNS)
    except (OSError, AttributeError) as error:
        pytest.skip(f"no mount namespace, so no private /etc: {error}")
    try:
        _run("mount", "--make-rprivate", "/")
        _run("mount", "-t", "tmpfs", "tmpfs", folder)
        _run("mkdir", "-m", "755", folder / "upper", folder / "work")
        layers = f"lowerdir=/etc,upperdir={folder}/upper,workdir={folder}/work"
        _run("mount", "-t", "overlay", "overlay", "-o", layers, "/etc")
        _run("rm", "-rf", *(f"/etc/{name}" for name in _HIDDEN))
        yield
    finally:
        os.unshare(os.CLONE_FS)  # A thread that was started meanwhile shares this, and would make the next step fail.
        os.setns(outer, os.CLONE_NEWNS)
        os.close(outer)
        os.chdir(here)


def _run(*command):
    subprocess.run(command, check=True, timeout=30)
