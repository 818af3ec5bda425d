"""Compare a save with the project as it is now: what would come back, and what that would overwrite."""

import os
import stat
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from hashlib import sha1, sha256
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct

from burnguard.errors import BurnError
from burnguard.git import Deadline, Git, GitError
from burnguard.guards import project
from burnguard.guards.paths import real_path, relative_path
from burnguard.guards.workspace import is_link, within
from burnguard.undo import checkouts, commits, disk, listing
from burnguard.undo.folder import Entry
from burnguard.undo.listing import Blob, Listing
from burnguard.undo.loss import Scope
from burnguard.undo.record import STASH, Save, SavedCheckout, SavedFile, full_path
from burnguard.undo.save import CannotRead, read_chunks
from burnguard.undo.store import Store

# What stands in a saved file's place. A "reverted" file is back at the version that was committed at the time, and a
# "committed" one has been committed since. A "newer" one holds work that git does not have.
State = Literal["missing", "emptied", "reverted", "committed", "newer"]
LOST: tuple[State, ...] = ("missing", "emptied", "reverted")


class FileStep(NamedTuple):
    path: str
    file: SavedFile
    state: State


class RefStep(NamedTuple):
    name: str  # The ref to make. A branch that has moved on keeps its place, and its old commits get a new name.
    commit: str
    old_name: str
    message: str = ""


class CheckoutNow:
    """What git says of a checkout today. If it says nothing, every file there counts as newer work."""

    def __init__(self, top: str, env: Mapping[str, str]) -> None:
        self.top, self.git, self.exists = top, Git(top, env, Deadline()), checkouts.is_checkout(top)

    @cached_property
    def status(self) -> Listing:
        try:
            return listing.read(self.git) if self.exists else Listing()
        except GitError:
            return Listing()

    @cached_property
    def tree(self) -> dict[str, Blob]:
        return listing.tree(self.git, self.top, self.status.head) if self.status.head else {}

    @cached_property
    def uncommitted_by_size(self) -> dict[int, list[str]]:
        found: dict[int, list[str]] = {}
        for path in (*self.status.changed, *self.status.untracked):
            with suppress(OSError):
                found.setdefault(os.lstat(path).st_size, []).append(path)
        return found

    @cached_property
    def sparse(self) -> set[str]:
        """The files that a sparse checkout leaves out."""
        entries = os.fsdecode(self.git.run("ls-files", "-z", "-t")).split("\0") if self.status.head else []
        return {f"{self.top}/{entry[2:]}" for entry in entries if entry.startswith("S ")}


class CheckoutPlan(Struct):
    saved: SavedCheckout
    now: CheckoutNow
    repository: Git | None  # None if its git directory is gone too.
    files: list[FileStep] = []
    staged: list[FileStep] = []
    committed: list[str] = []  # Missing files that come back from git.
    refs: list[RefStep] = []


class Plan(Struct):
    entry: Entry
    save: Save
    checkouts: list[CheckoutPlan] = []
    blocked: list[tuple[str, str]] = []  # What cannot come back, and why.

    def files(self) -> list[FileStep]:
        return sorted((step for each in self.checkouts for step in each.files), key=lambda step: step.path)

    def is_empty(self) -> bool:
        return not any(each.files or each.staged or each.committed or each.refs for each in self.checkouts)


class Project:
    """The project in which `burn undo` runs, with its saves."""

    def __init__(self, folder: str, env: Mapping[str, str], home: Path) -> None:
        user_home = checkouts.home_of(env)
        self.folder, self.env = real_path(folder), env
        if (top := checkouts.checkout_of(self.folder, user_home)) is None:
            raise BurnError("this folder is in no git project, and burn saves work only in those")
        self.top = checkouts.outermost(top, user_home)
        self.store = Store(project.git_directory(self.top), home)
        self._tops = [each for each in project.worktrees(self.top) if self._is_own_checkout(each)]
        self._checkouts: dict[str, CheckoutNow] = {}

    def _is_own_checkout(self, top: str) -> bool:
        """A copy of a repository still lists the worktrees of the original."""
        return checkouts.is_checkout(top) and project.git_directory(top) == self.store.repository

    def checkout(self, saved: SavedCheckout) -> CheckoutNow:
        top = full_path(saved.path, self.store.repository)
        if top not in self._checkouts:
            self._checkouts[top] = CheckoutNow(top, self.env)
        return self._checkouts[top]

    def worktree_of(self, path: str) -> str | None:
        return max((top for top in self._tops if within(path, top)), key=len, default=None)

    def plan(self, entry: Entry, save: Save, paths: Sequence[str] = ()) -> Plan:
        """With `paths`, only the files at or below them."""
        plan = Plan(entry, save)
        allowed = list(self._tops)
        for saved in sorted(save.checkouts, key=lambda each: len(self.checkout(each).top)):
            now = self.checkout(saved)
            is_removed_worktree = saved.linked and saved.repository == b"." and _is_vacant(now.top)
            allowed += [now.top] * is_removed_worktree
            if real_path(now.top) != now.top or not any(within(now.top, top) for top in allowed):
                plan.blocked.append((now.top, "it is no longer part of this project"))
                continue
            repository = full_path(saved.repository, self.store.repository)
            has_git = os.path.isdir(f"{repository}/objects") and (
                within(repository, self.store.repository) or within(repository, now.top)
            )
            part = CheckoutPlan(saved, now, Git(repository, self.env, Deadline(), bare=True) if has_git else None)
            self._plan_files(plan, part, paths)
            self._plan_staged(plan, part, paths)
            if part.repository:
                try:
                    _plan_committed(part, part.repository, paths)
                    part.refs = [] if paths else _plan_refs(saved, part.repository)
                except GitError as error:  # The saved files do not need git.
                    plan.blocked.append((now.top, f"its commits and committed files ({error})"))
            elif saved.refs and not paths:
                plan.blocked.append((now.top, "its commits need its repository, which is gone"))
            plan.checkouts.append(part)
        return plan

    def state_of(self, path: str, file: SavedFile, now: CheckoutNow) -> State:
        """For a file that is not as it was saved."""
        if not os.path.lexists(path):
            return "missing"
        if path in now.tree and path not in now.status.changed:
            return "reverted" if now.tree[path].id == file.committed else "committed"
        return "emptied" if file.size and os.lstat(path).st_size == 0 else "newer"

    def is_as_saved(self, path: str, file: SavedFile) -> bool:
        try:
            found = disk.status_of(path)
            if stat.S_ISDIR(file.mode):
                return stat.S_ISDIR(found.mode)
            if found != (file.mode, file.size):
                return False
            return [*map(self.store.name_of, read_chunks(path, file.mode))] == file.chunks
        except (OSError, CannotRead):
            return False

    def blob_id(self, file: SavedFile, like: str) -> str:
        """The id that git gives to the file's content, in the hash function of the id `like`."""
        digest = (sha256 if len(like) == 64 else sha1)(b"blob %d\0" % file.size)
        for chunk in self.store.get_each(file.chunks):
            digest.update(chunk)
        return digest.hexdigest()

    def _plan_files(self, plan: Plan, part: CheckoutPlan, paths: Sequence[str]) -> None:
        for file in part.saved.files:
            path = full_path(file.path, part.now.top)
            if not _is_chosen(path, paths):
                continue
            if not checkouts.non_folder_above(path, part.now.top) and self.is_as_saved(path, file):
                continue
            state = self.state_of(path, file, part.now)
            if file.bystander and state not in LOST and not paths:
                continue
            if reason := obstacle(path, part.now.top) or (
                "a file has its name" if stat.S_ISDIR(file.mode) and state != "missing" else ""
            ):
                plan.blocked.append((path, reason))
            else:
                part.files.append(FileStep(path, file, state))

    def _plan_staged(self, plan: Plan, part: CheckoutPlan, paths: Sequence[str]) -> None:
        now = part.now
        for file in part.saved.staged:
            path = full_path(file.path, now.top)
            if not _is_chosen(path, paths):
                continue
            change = now.status.changed.get(path)
            has_moved_on = now.status.head != part.saved.head or (change and change.staged)
            if file.bystander and has_moved_on and not paths:
                continue
            in_index = change.in_index if change else now.tree.get(path)
            if in_index and in_index == (file.mode, self.blob_id(file, in_index.id)):
                continue
            if part.repository is None or (change and change.conflicted):
                plan.blocked.append((path, "its staged version cannot be staged now"))
            else:
                part.staged.append(FileStep(path, file, "newer" if change and change.staged else "missing"))


def obstacle(path: str, top: str) -> str:
    """Why a file cannot be written without following a link or deleting something, if that is so."""
    if not path.startswith(top + "/"):
        return "it lies outside the project"
    if above := checkouts.non_folder_above(path, top):
        return f"{relative_path(above, top)} is {'a link' if is_link(above) else 'a file'} now"
    if checkouts.is_folder(path):
        return "a folder has its name now"
    if os.path.lexists(path) and not (is_link(path) or os.path.isfile(path)):
        return "a special file has its name now"
    if disk.is_held_open(path):
        return "another program has it open"
    folder = next(filter(os.path.lexists, checkouts.folders_down_to(os.path.dirname(path))), os.sep)
    return "" if os.access(folder, os.W_OK | os.X_OK) else "its folder is read-only"


def _is_vacant(folder: str) -> bool:
    return not os.path.lexists(folder) or (checkouts.is_folder(folder) and not os.listdir(folder))


def _is_chosen(path: str, paths: Sequence[str]) -> bool:
    return not paths or any(within(path, each) for each in paths)


def _plan_committed(part: CheckoutPlan, repository: Git, paths: Sequence[str]) -> None:
    saved, now = part.saved, part.now
    if not (saved.deleted and saved.head and repository.resolve(saved.head)):
        return
    scopes: dict[str, list[tuple[Scope, bool]]] = {}
    for each in saved.deleted:
        scope = Scope(full_path(each.path, now.top), tuple(map(os.fsdecode, each.names)))
        scopes.setdefault(scope.path, []).append((scope, each.guess))
    others = {full_path(path, now.top) for path in (*saved.absent, *(file.path for file in saved.files))}
    for path, blob in listing.tree(repository, now.top, saved.head).items():
        if path in others or not _is_chosen(path, paths) or os.path.lexists(path) or path in now.sparse:
            continue
        around = (
            each for folder in (now.top, *checkouts.folders_down_to(path, now.top)) for each in scopes.get(folder, ())
        )
        # Where burn only guessed at the targets, a file that has since gone from HEAD was removed on purpose.
        if any(scope.covers(path) and (not guess or now.tree.get(path) == blob) for scope, guess in around):
            part.committed += [] if obstacle(path, now.top) else [path]


def _plan_refs(saved: SavedCheckout, repository: Git) -> list[RefStep]:
    if not saved.refs:
        return []
    refs, steps = commits.refs_of(repository), []
    stashed = {ref.commit for ref in commits.stashes_of(repository, refs)}
    tips = [ref.commit for name, ref in refs.items() if name != STASH]
    taken = set(refs)
    for ref in reversed(saved.refs):  # The oldest stash goes back first.
        name = os.fsdecode(ref.name)
        if name == STASH:
            steps += [] if ref.commit in stashed else [RefStep(name, ref.commit, name, os.fsdecode(ref.message))]
        elif name and is_free(name, taken):
            steps.append(RefStep(name, ref.commit, name))
        elif not repository.resolve(ref.commit) or commits.unreached(repository, [ref.commit], tips):
            wanted = f"{name}-restored" if name else f"refs/heads/restored-{ref.commit[:8]}"
            candidates = (wanted, *(f"{wanted}-{n}" for n in range(2, 100)), f"refs/heads/restored-{ref.commit}")
            steps.append(RefStep(next(each for each in candidates if is_free(each, taken)), ref.commit, name))
        taken.update(step.name for step in steps[-1:])
    return steps


def is_free(name: str, taken: set[str]) -> bool:
    """git cannot have both a branch `fix` and a branch `fix/typo`."""
    return not any(within(name, other) or within(other, name) for other in taken)
