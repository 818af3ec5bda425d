"""What an action would really destroy in one repository, and how much of that fits into a save."""

import os
import stat
from fnmatch import fnmatchcase
from typing import NamedTuple

from msgspec import Struct

from burnguard.git import Git
from burnguard.guards.stakes import RISKS, Risk, greatest
from burnguard.guards.workspace import within
from burnguard.undo import disk
from burnguard.undo.build_output import has_build_name
from burnguard.undo.checkouts import is_folder, non_folder_above
from burnguard.undo.listing import Blob, Change
from burnguard.undo.record import STASH

MAX_BYTES = 250_000_000
MAX_FILES = 20_000
# What is saved as a precaution, as at a prompt, must be cheap.
MAX_PRECAUTION_BYTES = 50_000_000
MAX_PRECAUTION_FILE_BYTES = 10_000_000
MAX_PRECAUTION_FILES = 2000

TOO_LARGE, TOO_SLOW = "too large to save", "no time to save it"


class Scope(NamedTuple):
    """The files at or below a path that a stake is about. The fields are those of `stakes.Files`."""

    path: str
    names: tuple[str, ...] = ()
    spared: tuple[str, ...] = ()
    copied_from: str = ""

    def reaches(self, path: str) -> bool:
        """Whether the path, or something below it, may be covered."""
        if not within(path, self.path):
            return False
        below = path[len(self.path) :]
        if any(
            within(path, each) or any(fnmatchcase(name, each) for name in below.split("/")[1:]) for each in self.spared
        ):
            return False
        return not self.copied_from or os.path.lexists(self.copied_from + below)

    def covers(self, path: str) -> bool:
        if not self.reaches(path):
            return False
        parts = path[len(os.path.dirname(self.path)) :].lower().split("/")[1:] if self.names else ()
        return not self.names or any(fnmatchcase(part, name.lower()) for name in self.names for part in parts)


class LostFile(NamedTuple):
    risk: Risk
    mode: int
    size: int
    committed: str = ""  # The id of its blob in HEAD, if it is tracked.
    ignored: bool = False
    bystander: bool = False  # The action is not aimed at it.


class LostRef(NamedTuple):
    name: str  # A full name, "refs/stash" for any stash, or "" for commits that no ref names.
    commit: str
    message: str = ""  # A stash's.


class LostCommits(NamedTuple):
    risk: Risk
    refs: list[LostRef]
    kept: list[str]  # The commits that other refs still reach.
    total: int  # Without those that make up stashes.


class LeftOut(NamedTuple):
    path: str
    reason: str
    risk: Risk
    failed: bool = False  # It was neither its size nor the time.


class LostCheckout(Struct):
    git: Git
    head: str = ""
    branch: str = ""
    files: dict[str, LostFile] = {}
    staged: dict[str, tuple[Risk, Blob]] = {}  # Staged versions that are neither committed nor in the work tree.
    restaged: set[str] = set()  # Those of them that the action is aimed at, though their loss is unlikely.
    commits: LostCommits | None = None
    # Where committed files are deleted too. They need no saving, since git has them. Each is marked if it is a guess.
    deleted: dict[Scope, bool] = {}
    absent: set[str] = set()  # Committed files that had been deleted before.

    def add_file(
        self, path: str, risk: Risk, committed: str = "", ignored: bool = False, bystander: bool = False
    ) -> None:
        try:
            found = disk.status_of(path)
        except (FileNotFoundError, NotADirectoryError):
            return
        if stat.S_IFMT(found.mode) not in (stat.S_IFREG, stat.S_IFLNK, stat.S_IFDIR):
            return
        if earlier := self.files.get(path):
            risk, bystander = greatest(risk, earlier.risk), bystander and earlier.bystander
            committed = committed or earlier.committed
        size = 0 if stat.S_ISDIR(found.mode) else found.size
        self.files[path] = LostFile(risk, found.mode, size, committed, ignored, bystander)

    def add_changed(self, path: str, change: Change, risk: Risk, *, bystander: bool = False) -> None:
        if not os.path.lexists(path) or is_folder(path) or non_folder_above(path, self.git.folder):
            self.absent.add(path)
        else:
            self.add_file(path, risk, change.committed, bystander=bystander)

    def add_staged(self, path: str, change: Change, risk: Risk) -> None:
        if change.staged and change.unstaged and change.in_index:
            earlier = self.staged[path][0] if path in self.staged else risk
            self.staged[path] = greatest(risk, earlier), change.in_index


class Loss(Struct):
    repository: str  # The git directory that keeps the saves.
    top: str  # The checkout that the action is first aimed at.
    program: str
    guarded: bool = False  # The rule `git.discard` stops the action, unless all of this is saved.
    checkouts: dict[str, LostCheckout] = {}
    left_out: list[LeftOut] = []
    failure: tuple[Risk, str] | None = None  # git could not say what is lost, or it could not be saved.

    def paths(self, *risks: Risk) -> list[str]:
        """The files that are lost with one of these risks."""
        found: list[str] = []
        for each in self.checkouts.values():
            found += (path for path, file in each.files.items() if file.risk in risks and not stat.S_ISDIR(file.mode))
            found += (path for path, (risk, _) in each.staged.items() if risk in risks)
        return sorted(set(found))

    def commits_and_stashes(self, *risks: Risk) -> tuple[int, int]:
        found = [each.commits for each in self.checkouts.values() if each.commits and each.commits.risk in risks]
        return sum(each.total for each in found), sum(ref.name == STASH for each in found for ref in each.refs)

    def has(self, *risks: Risk) -> bool:
        return bool(self.paths(*risks) or any(self.commits_and_stashes(*risks)))

    def in_order(self) -> list[tuple[LostCheckout, str, LostFile]]:
        """The files, with those first that matter most: the likely losses, and among them tracked and small files."""
        files = [(each, path, file) for each in self.checkouts.values() for path, file in each.files.items()]

        def importance(item: tuple[LostCheckout, str, LostFile]) -> tuple[object, ...]:
            checkout, path, file = item
            is_built = has_build_name(path, checkout.git.folder)
            return RISKS.index(file.risk), file.ignored, not file.committed, is_built, file.size, path

        return sorted(files, key=importance)

    def leave_out(self, checkout: LostCheckout, path: str, reason: str, *, failed: bool = False) -> None:
        self.left_out.append(LeftOut(path, reason, checkout.files.pop(path).risk, failed))

    def trim(self) -> None:
        """Leave out what would make the save too large."""
        count = size = 0
        for checkout, path, file in self.in_order():
            if file.risk == "unlikely":
                fits = count < MAX_PRECAUTION_FILES and size + file.size <= MAX_PRECAUTION_BYTES
                fits = fits and file.size <= MAX_PRECAUTION_FILE_BYTES
            else:
                fits = count < MAX_FILES and size + file.size <= MAX_BYTES
            if fits:
                count, size = count + 1, size + file.size
            else:
                self.leave_out(checkout, path, TOO_LARGE)
