"""Give each of the spellings of a Windows path one form, with forward slashes."""

import posixpath
import re

_DRIVE = r"(?://[?.]/|/)?([A-Za-z]):(?=/|$)"
_MOUNTED_DRIVE = r"(?:/cygdrive|/mnt)?/([A-Za-z])(?=/|$)"  # As Git Bash, Cygwin and WSL write it.
_TEMPORARY = r"(?i)/mnt/[a-z]/(?:Users/[^/]+/AppData/Local/Temp|Windows/Temp)(?=/|$)"


def on_windows(word: str, known: list[str]) -> str:
    """`c:\\x`, `C:/x` and `/c/x` all give `/C:/x`. Case does not matter there, so a `known` folder keeps its own."""
    word = word.replace("\\", "/")
    if drive := re.match(_DRIVE, word) or re.match(_MOUNTED_DRIVE, word):
        # Windows resolves `..` in the text, and stays at the top of a drive.
        below = posixpath.normpath("/" + word[drive.end() :].lstrip("/")).rstrip("/")
        word = f"/{drive[1].upper()}:{below}" + "/" * word.endswith("/")
    for folder in sorted(known, key=len):
        while folder:
            if (word + "/").lower().startswith(folder.lower() + "/"):
                word = folder + word[len(folder) :]
                break
            folder = folder.rpartition("/")[0]
    return word


def from_elsewhere(word: str, known: list[str]) -> str:
    """The path as WSL sees it. On a system with no such drive, that is a place outside the project too."""
    word = word.replace("\\", "/")
    if not (drive := re.match(_DRIVE, word)):
        return word
    mounted = [folder for folder in known if re.match(r"/mnt/[a-z](?:/|$)", folder)]
    word = on_windows(word, [on_windows(folder, []) for folder in mounted])
    return re.sub(_TEMPORARY, "/tmp", f"/mnt/{drive[1].lower()}{word[3:]}")
