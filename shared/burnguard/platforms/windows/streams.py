"""Consoles and pipes.

Windows gives no way to another process's streams, so a host counts as one whose errors cannot be reached.
"""

import sys

assert sys.platform == "win32"

import msvcrt
import time
from contextlib import suppress
from ctypes import byref, sizeof
from ctypes.wintypes import DWORD, HANDLE, LPVOID

from burnguard.platforms.windows.api import kernel32, ntdll

_ENABLE_LINE_INPUT, _ENABLE_ESCAPE_CODES = 2, 4
_FILE_PIPE_LOCAL_INFORMATION, _STATE_FIELD, _CONNECTED = 24, 8, 3


def prepare_own() -> None:
    """Python would use an old code page for a pipe or a file, and a console would print the codes for colours."""
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if stream and hasattr(stream, "reconfigure"):
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
    with suppress(OSError):
        if (mode := _console_mode(1)) is not None:
            kernel32.SetConsoleMode(HANDLE(msvcrt.get_osfhandle(1)), mode | _ENABLE_ESCAPE_CODES)


def write_errors(pid: int, text: bytes) -> None:
    pass


def can_share_errors(pid: int) -> bool:
    return False


def has_one_output(pid: int) -> bool:
    return False


def draws_on_terminal(pid: int) -> bool:
    return False


def is_taken_over(descriptor: int) -> bool:
    """Whether this is a console on which some program reads each key."""
    with suppress(OSError), open("CONIN$", "rb", buffering=0) as keys:
        return _console_mode(descriptor) is not None and not (_console_mode(keys.fileno()) or 0) & _ENABLE_LINE_INPUT
    return False


def reader_stays(descriptor: int, seconds: float) -> bool:
    """Sleep, and return whether the other end of a pipe is still open."""
    time.sleep(seconds)
    pipe, status, facts = HANDLE(msvcrt.get_osfhandle(descriptor)), (LPVOID * 2)(), (DWORD * 10)()
    is_unknown = ntdll.NtQueryInformationFile(pipe, status, facts, sizeof(facts), _FILE_PIPE_LOCAL_INFORMATION)
    return bool(is_unknown or facts[_STATE_FIELD] == _CONNECTED)


def _console_mode(descriptor: int) -> int | None:
    mode = DWORD()
    return mode.value if kernel32.GetConsoleMode(HANDLE(msvcrt.get_osfhandle(descriptor)), byref(mode)) else None
