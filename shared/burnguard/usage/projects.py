"""Which project a past session belongs to. All the worktrees of a repository are one project, as in `burn status`.

The ledger notes where a session's folder belonged while that folder existed. If it was gone before burn ever looked,
the repositories that burn does know are searched for traces of it.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, cached_property
from pathlib import PurePath
from typing import NamedTuple

from burnguard.guards.project import checkout, git_directory, project_folder, worktree, worktrees

_COMMON_BRANCHES = {"main", "master", "trunk", "dev", "develop", "development", "staging", "release"}
# Hosts and people keep worktrees in a folder such as PROJECT/.worktrees or PROJECT/.TOOL/worktrees.
_INSIDE_PROJECT = r"(.+?)[/\\]\.(?:[\w-]+[/\\])?worktrees[/\\].+"


class Origin(NamedTuple):
    """Where a session's folder belonged. The ledger stores these."""

    checkout: str = ""
    root: str = ""  # Empty if the folder has never been seen to exist.
    repository: int = 0  # A checksum of the host's name for the repository, or 0.


class Workplace(NamedTuple):
    """Where a session's hooks last saw it."""

    project: str = ""
    branch: str = ""


def locate(folder: str) -> Origin:
    if not (os.path.isabs(folder) and os.path.isdir(folder)):
        return Origin()
    return Origin(os.fsencode(checkout(folder)).decode(errors="replace"), project_folder(folder))


class Projects:
    def __init__(self, known: Iterable[Origin]) -> None:
        self._known = {origin for origin in known if origin.root}
        self._by_folder = cache(self._search_by_folder)
        self._branches_of = cache(_branches)

    def root_of(self, folder: str, origin: Origin, branches: Iterable[str] = ()) -> str:
        """`folder` is where the session ran. It stands for itself if nothing is found."""
        if origin.root or not folder or "\0" in folder:
            return origin.root or folder
        if not os.path.isabs(folder):  # The first release's journal has only the project's name.
            return _only(root for root in self._roots if os.path.basename(root) == folder) or folder
        same_repository = self._by_repository.get(origin.repository, ())
        return self._by_folder(folder) or _only(same_repository) or self._search_by_branch(folder, branches) or folder

    @cached_property
    def _roots(self) -> set[str]:
        return {origin.root for origin in self._known}

    @cached_property
    def _repositories(self) -> list[str]:
        return [root for root in self._roots if os.path.lexists(os.path.join(root, ".git"))]

    @cached_property
    def _by_repository(self) -> dict[int, set[str]]:
        roots = defaultdict(set)
        for origin in self._known:
            if origin.repository:
                roots[origin.repository].add(origin.root)
        return roots

    @cached_property
    def _by_checkout(self) -> dict[str, str]:
        """Git remembers a worktree that was deleted by hand until it is pruned."""
        listed = {os.path.normpath(top): root for root in self._repositories for top in worktrees(root)}
        return listed | {origin.checkout: origin.root for origin in self._known if origin.checkout != origin.root}

    def _search_by_folder(self, folder: str) -> str:
        if os.path.isdir(folder):
            return project_folder(folder)
        path = PurePath(os.path.realpath(folder))
        for above in map(str, (path, *path.parents)):
            if above in self._by_checkout:
                return self._by_checkout[above]
        if (inside := re.fullmatch(_INSIDE_PROJECT, folder)) and inside[1] != os.path.expanduser("~"):
            return project_folder(inside[1])
        if "worktrees" in folder:  # Such as ~/.TOOL/worktrees/ID/PROJECT or PROJECT-worktrees/BRANCH.
            start = next(index for index, part in enumerate(PurePath(folder).parts) if "worktrees" in part)
            names = {re.sub(r"[._-]worktrees$", "", part) for part in PurePath(folder).parts[start:]}
            if root := _only(root for root in self._repositories if os.path.basename(root) in names):
                return root
        return project_folder(folder) if worktree(str(path)) else ""

    def _search_by_branch(self, folder: str, branches: Iterable[str]) -> str:
        """Removing a worktree leaves its branch. Only a repository that lay beside the folder is considered."""
        if not self._repositories:
            return ""
        own = set(branches) - _COMMON_BRANCHES - {""}
        path = PurePath(os.path.realpath(folder))
        near = (root for root in self._repositories if own and path.is_relative_to(os.path.dirname(root)))
        return _only(root for root in near if own & self._branches_of(root))


def _only(roots: Iterable[str]) -> str:
    """Empty unless there is exactly one."""
    found = set(roots)
    return found.pop() if len(found) == 1 else ""


def _branches(root: str) -> set[str]:
    return set(_branch_names(git_directory(root)))


def _branch_names(git: str) -> Iterator[str]:
    heads = os.path.join(git, "refs", "heads")
    for folder, _, files in os.walk(heads):
        yield from (PurePath(folder, file).relative_to(heads).as_posix() for file in files)
    if os.path.isfile(packed := os.path.join(git, "packed-refs")):
        with suppress(OSError), open(packed, encoding="utf-8", errors="replace") as lines:
            yield from (line.partition(" refs/heads/")[2].strip() for line in lines)
