"""What git says of the files in a checkout. The paths that come back are absolute."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from burnguard.git import Git
from burnguard.git_pointers import own_git_directory

SUBMODULE_MODE = 0o160000
_REMEMBERED = 16
# Listing the index takes a fifth as long as `git status`, so a worker does it once for each version of an index.
_unusual_by_index: dict[object, list[tuple[str, bool]]] = {}


class Blob(NamedTuple):
    mode: int
    id: str


class Change(NamedTuple):
    """A tracked file that differs from HEAD."""

    staged: bool = False
    unstaged: bool = True
    committed: str = ""  # The id of its blob in HEAD.
    in_index: Blob | None = None  # None if it is in conflict, or has been taken out of the index.
    conflicted: bool = False


class Listing(Struct):
    head: str = ""  # Empty before the first commit.
    branch: str = ""
    changed: dict[str, Change] = {}
    untracked: list[str] = []
    ignored: list[str] = []  # Files, and folders that are ignored whole.
    checkouts: list[str] = []  # Submodules, and untracked repositories.


def read(
    git: Git, pathspecs: Sequence[str] = (), *, cwd: str = "", untracked: bool = True, ignored: bool = False
) -> Listing:
    """Pathspecs are relative to `cwd`. Submodules are only named: git would run their filters if it looked inside."""
    options = ["--untracked-files=all" if untracked else "--untracked-files=no", *["--ignored=matching"] * ignored]
    options += ["--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames", "--ignore-submodules=all"]
    listing = _parse_status(git.folder, git.run("status", *options, "--", *pathspecs, cwd=cwd))
    stamp = _index_stamp(git.folder)
    if (unusual := _unusual_by_index.get(stamp)) is None:
        if len(_unusual_by_index) >= _REMEMBERED:
            _unusual_by_index.clear()
        unusual = _unusual_by_index[stamp] = _unusual_entries(git)
    if unusual and pathspecs:
        unusual = _unusual_entries(git, pathspecs, cwd)
    for name, is_submodule in unusual:
        if is_submodule:
            listing.checkouts.append(f"{git.folder}/{name}")
        elif os.path.lexists(path := f"{git.folder}/{name}"):
            listing.changed.setdefault(path, Change())
    return listing


def _unusual_entries(git: Git, pathspecs: Sequence[str] = (), cwd: str = "") -> list[tuple[str, bool]]:
    """What `git status` passes over: submodules, and files that are marked assume-unchanged or skip-worktree."""
    index = b"\0" + git.run("ls-files", "-z", "-v", "--stage", "--full-name", "--", *pathspecs, cwd=cwd)
    found = re.findall(rb"\0(?:. (160000)|[hsS] \d+) [^\t]+\t([^\0]+)", index)
    return [(os.fsdecode(name), bool(mode)) for mode, name in found]


def _index_stamp(top: str) -> object:
    try:
        found = os.stat(f"{own_git_directory(top)}/index")
    except OSError:
        return top
    return top, found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns


def _parse_status(top: str, status: bytes) -> Listing:
    listing = Listing()
    for entry in os.fsdecode(status).split("\0")[:-1]:
        kind, _, rest = entry.partition(" ")
        if kind == "1":
            states, _, _, index_mode, _, committed, in_index, name = rest.split(" ", 7)
            mode = int(index_mode, 8)
            blob = Blob(mode, in_index) if mode not in (0, SUBMODULE_MODE) else None
            listing.changed[f"{top}/{name}"] = Change(states[0] != ".", states[1] != ".", committed, blob)
        elif kind == "u":
            listing.changed[f"{top}/{rest.split(' ', 9)[9]}"] = Change(staged=True, conflicted=True)
        elif kind == "?":
            (listing.checkouts if rest.endswith("/") else listing.untracked).append(f"{top}/{rest.rstrip('/')}")
        elif kind == "!":
            listing.ignored.append(f"{top}/{rest.rstrip('/')}")
        elif rest.startswith("branch.oid ") and not rest.endswith("(initial)"):
            listing.head = rest.partition(" ")[2]
        elif rest.startswith("branch.head ") and not rest.endswith(" (detached)"):
            listing.branch = rest.partition(" ")[2]
    return listing


def literal(top: str, paths: Sequence[str]) -> list[str]:
    """Pathspecs that cover these paths. git compares each file with each of them, so many are replaced by few."""
    chosen = set(paths)
    while len(chosen) > 50 and top not in chosen:
        chosen = {os.path.dirname(path) for path in chosen}
    return [] if top in chosen else [f":(literal){path[len(top) + 1 :]}" for path in sorted(chosen)]


def only_in_revision(git: Git, revision: str, pathspecs: Sequence[str], cwd: str) -> list[str]:
    """The files that checking out a revision would add to those in the index."""
    commits = git.commits("@{-1}" if revision == "-" else revision, f"refs/remotes/origin/{revision}")
    options = ("--cached", "-z", "--name-only", "--no-renames", "--diff-filter=D", "--ignore-submodules=all")
    names = git.lines("diff-index", *options, commits[0], "--", *pathspecs, cwd=cwd, end="\0") if commits else []
    return [f"{git.folder}/{name}" for name in names]


def tree(git: Git, top: str, commit: str) -> dict[str, Blob]:
    """The files of a commit."""
    found = {}
    for entry in git.lines("ls-tree", "-r", "-z", "--full-tree", commit, end="\0"):
        described, _, name = entry.partition("\t")
        mode, kind, id = described.split()
        if kind == "blob":
            found[f"{top}/{name}"] = Blob(int(mode, 8), id)
    return found
