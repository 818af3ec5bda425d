"""Find and run the entry scripts in hooks/. This runs before a tool call, so it imports almost nothing."""

import os
import sys

# Every command that burn installs holds this, so that it knows its own wherever it was installed then.
MARK = ": burnguard;"  # In a shell, `:` does nothing.
IN_PROJECT = "project"  # An argument that tells a hook that a project's settings ran it, and not the user's.
IN_SYSTEM = "system"  # The same for the administrator's settings.
QUICK_START = "share/burnguard/quick_start.py"  # Where an installer puts that script, below Python's own folder.


def path(name: str) -> str:
    """A wheel holds hooks/ inside the package, and a checkout beside shared/."""
    package = os.path.dirname(os.path.realpath(__file__))
    above = package if os.path.isdir(os.path.join(package, "hooks")) else os.path.dirname(os.path.dirname(package))
    return os.path.join(above, "hooks", f"{name}.py")


def argv(name: str) -> list[str]:
    """The fastest way to run a host's hook. Python exits 2 if the script has gone, so wiring must check first."""
    return [sys.executable, "-S", "-E", path(name)]


def exists(name: str) -> bool:
    return name.isalnum() and name.islower() and name != "relay" and os.path.isfile(path(name))


def run(name: str, args: list[str]) -> None:
    sys.path.insert(0, os.path.dirname(path(name)))
    sys.argv[1:] = args
    __import__(name)
