"""Where the administrator's policy is. No variable of the environment moves it, since any user could set that."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def _system_folder() -> str:
    if sys.platform == "win32":
        import winreg

        folders = r"SOFTWARE\Microsoft\Windows\CurrentVersion\Explorer\Shell Folders"
        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, folders) as key:  # %ProgramData% is such a variable.
            return os.path.join(winreg.QueryValueEx(key, "Common AppData")[0], "burn")
    return "/etc/burn"


SYSTEM_FOLDER = Path(_system_folder())


@contextmanager
def rehearsal() -> Iterator[None]:
    """For stand-ins and demonstrations, which spend nothing: a gateway that is made here has no such policy."""
    global SYSTEM_FOLDER
    real, SYSTEM_FOLDER = SYSTEM_FOLDER, Path(os.devnull)
    try:
        yield
    finally:
        SYSTEM_FOLDER = real
