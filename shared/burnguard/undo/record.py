"""A save, as it is stored. Field names are part of the format.

Paths are bytes, since a file's name need not be text. A checkout's path is relative to the git directory that keeps
the save, and a file's path to its checkout, so that a repository can be moved with its saves.
"""

import os
from typing import Literal

from msgspec import Struct

from burnguard.guards.paths import joined, relative_path

# command: before a destructive action, and the person was told. quiet: before an action that most likely lost nothing
# of theirs. prompt: at a prompt. undo: what `burn undo` overwrote.
Kind = Literal["command", "quiet", "prompt", "undo"]

STASH = "refs/stash"


class _Stored(Struct, omit_defaults=True):
    pass


class SavedFile(_Stored):
    path: bytes
    mode: int  # With the bits of its type. The content of a link is its target, and an empty folder has none.
    size: int = 0
    chunks: list[str] = []
    committed: str = ""  # The id of its blob in HEAD at the time.
    bystander: bool = False  # The action was not aimed at it, so it comes back only if it is lost, or is asked for.


class SavedRef(_Stored):
    name: bytes
    commit: str
    message: bytes = b""


class DeletedScope(_Stored):
    """Where the action deleted committed files too. Those come back from git."""

    path: bytes
    names: list[bytes] = []
    guess: bool = False


class SavedCheckout(_Stored):
    path: bytes
    repository: bytes  # Its own common git directory, which differs for a submodule.
    linked: bool = False
    head: str = ""
    branch: bytes = b""
    files: list[SavedFile] = []
    staged: list[SavedFile] = []
    folders: dict[bytes, int] = {}  # The modes of the folders that hold the files.
    deleted: list[DeletedScope] = []
    absent: list[bytes] = []
    refs: list[SavedRef] = []
    commits: int = 0
    pack: list[str] = []


class Save(_Stored):
    program: str
    origin: bytes  # The checkout in which the agent worked.
    checkouts: list[SavedCheckout] = []
    left_out: list[tuple[bytes, str]] = []  # The first few paths that were not saved, and why.
    left_out_count: int = 0

    def commits_and_stashes(self) -> tuple[int, int]:
        stashes = sum(ref.name == STASH.encode() for each in self.checkouts for ref in each.refs)
        return sum(each.commits for each in self.checkouts), stashes

    def chunks(self) -> list[str]:
        files = (file for each in self.checkouts for file in (*each.files, *each.staged))
        return sorted({*(c for file in files for c in file.chunks), *(c for each in self.checkouts for c in each.pack)})


def stored_path(path: str, start: str) -> bytes:
    return os.fsencode(path[len(start) + 1 :] if path.startswith(start + "/") else relative_path(path, start))


def full_path(stored: bytes, start: str) -> str:
    return joined(start, os.fsdecode(stored))
