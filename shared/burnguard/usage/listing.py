"""List the folders in which hosts keep transcripts. What cannot be listed is added to `unread`."""

import os
from collections.abc import Callable

from burnguard.usage.lines import COMPRESSED
from burnguard.usage.unread import UNKNOWN_FORMAT, Unread

_PACKINGS = ("gz", "bz2", "xz", "lz4", "br", "zip", "zst", "zstd", "enc")
_PACKED = tuple(f".{kind}.{packing}" for kind in ("json", "jsonl") for packing in _PACKINGS)


def entries(folder: str, unread: list[Unread] | None = None) -> list[os.DirEntry[str]]:
    """A folder that does not exist is empty."""
    try:
        with os.scandir(folder) as found:
            return list(found)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        if unread is not None:
            unread.append(Unread.because_of(error, folder))
        return []


def walk(
    top: str, enter: Callable[[str], bool] | None = None, unread: list[Unread] | None = None, *, documents: bool = False
) -> tuple[list[str], list[str]]:
    """A folder and the folders below it, and the JSON Lines files in them. A linked folder is entered only once.

    A compressed file is listed under its plain name. With `documents`, JSON files are listed too.
    """
    folders, files, link_targets = [top], [], set()
    endings = (".jsonl", ".json") if documents else ".jsonl"
    for folder in folders:
        for entry in entries(folder, unread):
            if entry.name.endswith(endings):
                files.append(entry.path)
            elif _is_folder(entry):
                if enter and not enter(entry.path):
                    continue
                if entry.is_symlink():
                    if (target := os.path.realpath(entry.path)) in link_targets:
                        continue
                    link_targets.add(target)
                folders.append(entry.path)
            elif entry.name.endswith(_PACKED) and not os.path.exists(plain := os.path.splitext(entry.path)[0]):
                if entry.name.endswith(f".jsonl{COMPRESSED}"):
                    files.append(plain)
                elif unread is not None:
                    unread.append(Unread(entry.path, UNKNOWN_FORMAT))
    return folders, files


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:
        return True  # It is a link that cannot be followed. Listing it gives the error again, which is then reported.
