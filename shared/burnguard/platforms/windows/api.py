"""The system's own libraries, for the few calls that neither Python nor psutil offers."""

import sys

assert sys.platform == "win32"

import ctypes
from ctypes.wintypes import HANDLE

# Other libraries set types on the functions of the shared `ctypes.windll`, so these are separate.
kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
advapi32 = ctypes.WinDLL("advapi32", use_last_error=True)
ntdll = ctypes.WinDLL("ntdll")
kernel32.CreateNamedPipeW.restype = kernel32.CreateJobObjectW.restype = HANDLE

INVALID_HANDLE = HANDLE(-1).value


def checked(result: int | None) -> int:
    """Raise the last error if a call has returned one of the values that stand for failure."""
    if not result or result == INVALID_HANDLE:
        raise ctypes.WinError(ctypes.get_last_error())
    return result
