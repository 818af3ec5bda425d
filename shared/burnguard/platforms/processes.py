"""Look at other processes: through /proc on Linux, which needs no import, and through psutil elsewhere."""

import os
import sys
from contextlib import suppress
from typing import NamedTuple
from zlib import crc32

HAS_PROC = sys.platform == "linux"
_OVERLOAD = 12  # Threads that want to run, for each processor.


class Process(NamedTuple):
    pid: int
    parent: int
    session: int  # Always 0 on Windows.
    started: str  # With `pid`, this tells it from a later process that has the same id.


def find(pid: int) -> Process | None:
    """None if it has ended, or only waits for its parent to collect it."""
    return _from_proc(pid) if HAS_PROC else _from_psutil(pid)


def identify(pid: int) -> str:
    """A name by which `is_running` can find a process later. Empty if it has ended."""
    started = (process := _from_proc(pid)) and process.started if HAS_PROC else _started(pid)
    return f"{pid} {started} {_place()}" if started else ""


def is_running(name: str) -> bool | None:
    """None if the process is unknown, or belongs to another machine or container."""
    if not name.endswith(f" {_place()}"):
        return None
    return identify(int(name.partition(" ")[0])) == name


def _place() -> str:
    """Where process ids mean what they mean here."""
    if sys.platform == "win32":
        machine = os.environ.get("COMPUTERNAME", "")
    else:
        machine = os.uname().nodename
        with suppress(OSError):
            machine += os.readlink("/proc/self/ns/pid")
    return f"{crc32(os.fsencode(machine)):08x}"


def running() -> list[Process]:
    return [process for pid in _ids() if (process := find(pid))]


def arguments(pid: int) -> list[str]:
    """A process's command line."""
    if HAS_PROC:
        with suppress(OSError), open(f"/proc/{pid}/cmdline", "rb") as file:
            return os.fsdecode(file.read()).rstrip("\0").split("\0")
        return []
    import psutil

    with suppress(psutil.Error, OSError):
        return psutil.Process(pid).cmdline()
    return []


def command_lines() -> dict[int, list[str]]:
    """The `arguments` of every process, by its id."""
    return {pid: arguments(pid) for pid in _ids()}


def starter() -> int:
    """The process that started this one. On Windows, a virtual environment's python.exe stands between the two."""
    parent = os.getppid()
    if sys.platform == "win32" and sys.executable != getattr(sys, "_base_executable", sys.executable):
        return launcher.parent if (launcher := find(parent)) else parent
    return parent


def is_overloaded() -> bool:
    """Whether a process may have to wait for seconds until it gets a processor."""
    if sys.platform == "win32":  # It does not say how many threads are waiting.
        import psutil

        return psutil.cpu_percent(0.1) > 95
    try:  # Linux says how many threads want a processor right now. An average takes many seconds to show a storm.
        with open("/proc/loadavg", "rb", buffering=0) as load:
            wanting: float = int(load.read(100).split()[3].partition(b"/")[0])
    except (OSError, IndexError, ValueError):
        wanting = os.getloadavg()[0]
    return wanting > _OVERLOAD * (os.cpu_count() or 1)


def _ids() -> list[int]:
    if HAS_PROC:
        return [int(name) for name in os.listdir("/proc") if name.isdecimal()]
    import psutil

    return psutil.pids()


def _from_proc(pid: int) -> Process | None:
    with suppress(OSError, ValueError), open(f"/proc/{pid}/stat", "rb") as file:
        state, parent, _, session, *rest = file.read().rpartition(b")")[2].decode().split()
        return None if state in "ZX" else Process(pid, int(parent), int(session), rest[15])
    return None


def _from_psutil(pid: int) -> Process | None:
    import psutil

    with suppress(psutil.Error, OSError):
        if started := _started(pid):
            session = os.getsid(pid) if hasattr(os, "getsid") else 0
            return Process(pid, psutil.Process(pid).ppid(), session, started)
    return None


def _started(pid: int) -> str:
    import psutil

    with suppress(psutil.Error, OSError):
        process = psutil.Process(pid)
        # Windows has no zombies, and reads the list of all processes to give one's status.
        if sys.platform == "win32" or process.status() != psutil.STATUS_ZOMBIE:
            return f"{hash(process):x}"  # Of its start time. `create_time` would shift when the clock is set.
    return ""
