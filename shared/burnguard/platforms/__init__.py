"""What differs between Linux, macOS and Windows. Each module here offers the same names on all three.

Where the systems have little in common, the two versions are in `posix/` and `windows/`.
"""

import os
import sys
from collections.abc import Mapping

PROGRAM_ENDINGS = (".com", ".exe", ".bat", ".cmd") if sys.platform == "win32" else ()


def user_folder(env: Mapping[str, str]) -> str:
    """The home folder that an environment names, or "~". Git Bash sets a HOME that Windows programs do not use."""
    return (sys.platform == "win32" and env.get("USERPROFILE")) or env.get("HOME") or "~"


def program_name(path: str) -> str:
    """The name by which a shell would find a program."""
    name, ending = os.path.splitext(whole := os.path.normcase(os.path.basename(path)))
    return name if ending in PROGRAM_ENDINGS else whole
