"""Write where another process of this user writes its errors: to its terminal, its pipe or its log file."""

import sys

assert sys.platform != "win32"

import os
import select
import stat
import subprocess
import termios
from contextlib import suppress

from burnguard.platforms import processes

_PIDFD_OPEN, _PIDFD_GETFD = 434, 438  # Linux's numbers for these system calls, on every architecture.
# A process that does not append to its log writes its last lines over whatever follows them. These blanks take that.
_ROOM = b" " * 1024 + b"\n"


def write_errors(pid: int, text: bytes) -> None:
    """This never waits. Where the process's errors cannot be reached, its terminal gets the text, if it has one."""
    if (descriptor := _open_errors(pid)) is not None:
        _write(descriptor, text)
    elif os.path.isfile(path := _path(pid, 2)):
        _write(_open(path), _ROOM + text)
    else:
        import psutil

        with suppress(psutil.Error):
            _write(_open(psutil.Process(pid).terminal() or ""), text)


def can_share_errors(pid: int) -> bool:
    """Whether what `write_errors` writes is sure to stay among the process's own errors."""
    if (descriptor := _open_errors(pid)) is not None:
        os.close(descriptor)
    return descriptor is not None


def has_one_output(pid: int) -> bool:
    """Whether a process is known to write its output and its errors to the same place."""
    with suppress(OSError):
        return os.path.samefile(_path(pid, 1), _path(pid, 2))
    return False


def draws_on_terminal(pid: int) -> bool:
    """Whether a process's errors go to a terminal that it has taken over, where other text would spoil its screen."""
    if (descriptor := _open_errors(pid)) is None:
        return False
    try:
        return is_taken_over(descriptor)
    finally:
        os.close(descriptor)


def is_taken_over(descriptor: int) -> bool:
    """Whether this is a terminal on which some program draws, and reads each key."""
    with suppress(termios.error):
        return not termios.tcgetattr(descriptor)[3] & termios.ICANON
    return False


def reader_stays(descriptor: int, seconds: float) -> bool:
    """Sleep, unless the other end of a pipe is closed. Return whether it is still open."""
    output = select.poll()
    output.register(descriptor, 0)  # A closed reader is reported without being asked for.
    return not any(events & (select.POLLERR | select.POLLHUP) for _, events in output.poll(seconds * 1000))


def _open_errors(pid: int) -> int | None:
    with suppress(OSError):
        path = _path(pid, 2)
        mode = os.stat(path).st_mode
        if stat.S_ISCHR(mode) or stat.S_ISFIFO(mode) or (stat.S_ISREG(mode) and _appends(pid)):
            return _open(path)
        return _copy_errors(pid)
    return None


def _path(pid: int, descriptor: int) -> str:
    if processes.HAS_PROC:
        return f"/proc/{pid}/fd/{descriptor}"
    with suppress(OSError, subprocess.TimeoutExpired):
        command = ["/usr/sbin/lsof", "-a", f"-p{pid}", f"-d{descriptor}", "-Fn"]
        fields = subprocess.run(command, capture_output=True, timeout=1).stdout.splitlines()
        return next((os.fsdecode(field[1:]) for field in fields if field.startswith(b"n/")), "")
    return ""


def _appends(pid: int) -> bool:
    with open(f"/proc/{pid}/fdinfo/2", encoding="ascii") as info:
        return any(line.startswith("flags:") and int(line.split()[1], 8) & os.O_APPEND for line in info)


def _copy_errors(pid: int) -> int | None:
    """A copy of the descriptor shares its place in a file, and reaches a socket. Not every Linux allows one."""
    if not processes.HAS_PROC:
        return None
    import ctypes

    syscall = ctypes.CDLL(None).syscall
    if (process := syscall(_PIDFD_OPEN, pid, 0)) < 0:
        return None
    copy: int = syscall(_PIDFD_GETFD, process, 2, 0)
    os.close(process)
    return copy if copy >= 0 else None


def _open(path: str) -> int | None:
    with suppress(OSError):
        return os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NOCTTY | os.O_NONBLOCK)
    return None


def _write(descriptor: int | None, text: bytes) -> None:
    if descriptor is None:
        return
    with suppress(OSError), open(descriptor, "wb", buffering=0) as stream:
        if not os.get_blocking(descriptor) or _has_room(descriptor):
            # A program that draws on a terminal turns off the carriage return that the terminal would add.
            stream.write(text.replace(b"\n", b"\r\n") if stream.isatty() else text)


def _has_room(descriptor: int) -> bool:
    """`select` would do, but it refuses the high descriptors that a busy worker gets."""
    poll = select.poll()
    poll.register(descriptor, select.POLLOUT)
    return bool(poll.poll(0))
