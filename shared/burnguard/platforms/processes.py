"""Look at other processes: through /proc on Linux, where `ps` is often not installed, and through `ps` elsewhere."""

import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple
from zlib import crc32

if TYPE_CHECKING:
    from socket import socket

HAS_PROC = sys.platform == "linux"


class Process(NamedTuple):
    pid: int
    parent: int
    group: int
    session: int
    started: str  # With `pid`, this tells it from a later process that has the same id.


def find(pid: int) -> Process | None:
    """None if it has ended, or only waits for its parent to collect it."""
    return _from_proc(pid) if HAS_PROC else next(iter(_from_ps("-p", str(pid))), None)


def identify(pid: int) -> str:
    """A name by which `is_running` can find a process later. Empty if it has ended."""
    process = find(pid)
    return f"{pid} {process.started} {_place()}" if process else ""


def is_running(name: str) -> bool | None:
    """None if the process is unknown, or belongs to another machine or container."""
    if not name.endswith(f" {_place()}"):
        return None
    return identify(int(name.partition(" ")[0])) == name


def _place() -> str:
    """Where process ids mean what they mean here."""
    namespace = ""
    with suppress(OSError):
        namespace = os.readlink("/proc/self/ns/pid")
    return f"{crc32(os.fsencode(os.uname().nodename + namespace)):08x}" if sys.platform != "win32" else "windows"


def running() -> list[Process]:
    if not HAS_PROC:
        return _from_ps("-A")
    return [process for name in os.listdir("/proc") if name.isdecimal() and (process := _from_proc(int(name)))]


def arguments(pid: int) -> list[str]:
    """A process's command line. `ps` does not show which blanks lie within an argument."""
    if not HAS_PROC:
        return ps("args=", "-p", str(pid)).split()
    with suppress(OSError), open(f"/proc/{pid}/cmdline", "rb") as file:
        return os.fsdecode(file.read()).rstrip("\0").split("\0")
    return []


def command_lines() -> dict[int, list[str]]:
    """The `arguments` of every process, by its id."""
    if HAS_PROC:
        return {int(name): arguments(int(name)) for name in os.listdir("/proc") if name.isdecimal()}
    return {int(pid): words for pid, *words in map(str.split, ps("pid= args=", "-A").splitlines())}


def at_other_end(connection: "socket") -> int:
    """The id of the process that made a connection to a Unix socket. It is 0 if this process cannot see that one."""
    level, option = (1, 17) if HAS_PROC else (0, 2)  # SO_PEERCRED, and macOS's LOCAL_PEERPID
    with suppress(OSError):
        return connection.getsockopt(level, option)
    return 0


def ps(columns: str, *selection: str) -> str:
    import subprocess

    options = [word for column in columns.split() for word in ("-o", column)]
    env = {**os.environ, "TZ": "UTC", "LC_ALL": "", "LC_TIME": "C"}  # A start time must read alike for every caller.
    with suppress(OSError):
        return os.fsdecode(
            subprocess.run(["/bin/ps", "-ww", *options, *selection], capture_output=True, env=env).stdout
        )
    return ""


def _from_proc(pid: int) -> Process | None:
    with suppress(OSError, ValueError), open(f"/proc/{pid}/stat", "rb") as file:
        state, parent, group, session, *rest = file.read().rpartition(b")")[2].decode().split()
        return None if state in "ZX" else Process(pid, int(parent), int(group), int(session), rest[15])
    return None


def _from_ps(*selection: str) -> list[Process]:
    found = []
    for line in ps("pid= ppid= pgid= stat= lstart=", *selection).splitlines():
        pid, parent, group, state, started = line.split(None, 4)
        with suppress(OSError):
            if not state.startswith("Z"):
                found.append(Process(int(pid), int(parent), int(group), os.getsid(int(pid)), started.strip()))
    return found
