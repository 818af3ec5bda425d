"""Pick the save that the arguments of `burn undo` mean."""

import os
import re
from collections.abc import Callable, Iterator, Sequence

from burnguard.errors import BurnError
from burnguard.git import GitError
from burnguard.guards.paths import joined, relative_path
from burnguard.guards.workspace import within
from burnguard.undo import checkouts
from burnguard.undo.folder import Entry
from burnguard.undo.plan import LOST, CheckoutNow, Plan, Project
from burnguard.undo.record import Save, SavedFile, full_path
from burnguard.undo.store import Unreadable

_ID = re.compile(r"[0-9a-f]{8}")


def distinct(entries: Sequence[Entry]) -> list[Entry]:
    """Of saves that hold the same, only the newest."""
    return sorted({entry.fingerprint: entry for entry in reversed(entries)}.values(), reverse=True)


def find(project: Project, id: str) -> Entry:
    if entry := next((entry for entry in project.store.entries() if entry.id == id), None):
        return entry
    raise BurnError(f"this project has no save {id}; `burn undo --list` shows those that it has")


def split_words(project: Project, words: Sequence[str]) -> tuple[Entry | None, list[str]]:
    """The save and the absolute paths that the arguments name."""
    entry = None
    if words and _ID.fullmatch(words[0]):
        entry, words = find(project, words[0]), words[1:]
    return entry, [checkouts.entry_of(joined(project.folder, word)) for word in words]


def choose(project: Project, words: Sequence[str], warn: Callable[[str], object]) -> Plan | None:
    """None if no save fits. `warn` is told of the unreadable saves that were passed over."""
    entry, paths = split_words(project, words)
    if entry:
        save = project.store.read(entry)
        plan = project.plan(entry, save, paths)
        for path in paths:
            if not holds(project, save, path) and not any(within(p, path) for c in plan.checkouts for p in c.committed):
                raise BurnError(f"save {entry.id} holds nothing at {relative_path(path, project.folder)}")
        return plan
    fallback, history = None, _History(project)
    for entry, save in _readable(project, warn):
        if paths and not any(holds(project, save, path) for path in paths):
            continue
        if not paths and not _concerns_this_checkout(project, save):
            continue
        if entry.kind == "command" or _has_lost_file(project, entry, save, paths, history):
            return project.plan(entry, save, paths)
        # Nothing has gone missing from it, so it is taken only if there is no better one.
        if fallback is None and (paths or entry.kind == "quiet"):
            plan = project.plan(entry, save, paths)
            fallback = None if plan.is_empty() else plan
    return fallback


def holds(project: Project, save: Save, path: str) -> bool:
    """Whether a save has a file at or below the path, or knows that committed files were deleted there."""
    for saved in save.checkouts:
        top = project.checkout(saved).top
        if any(within(full_path(file.path, top), path) for file in (*saved.files, *saved.staged)):
            return True
        deleted = (full_path(each.path, top) for each in saved.deleted if not each.guess and not each.names)
        if any(within(folder, path) or within(path, folder) for folder in deleted):
            return True
    return False


def _readable(project: Project, warn: Callable[[str], object]) -> Iterator[tuple[Entry, Save]]:
    warned = False
    for entry in distinct(project.store.entries()):
        try:
            if entry.kind != "undo":
                yield entry, project.store.read(entry)
        except Unreadable as error:
            if entry.kind == "command":  # It may be the one that is meant, so no older one is taken in its place.
                raise
            if not warned:
                warn(str(error))
            warned = True


def _concerns_this_checkout(project: Project, save: Save) -> bool:
    """Agents in other worktrees share the store. Their saves are theirs, unless that worktree is gone."""
    tops = [project.checkout(saved).top for saved in save.checkouts]
    if any(saved.linked and not checkouts.is_checkout(top) for saved, top in zip(save.checkouts, tops, strict=True)):
        return True
    return project.top in map(project.worktree_of, (full_path(save.origin, project.store.repository), *tops))


class _History:
    """Tells a file that is lost from one that was committed, and is only missing from the current branch."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self.not_lost: set[tuple[str, ...]] = set()  # A month of prompts saves the same files again and again.
        self._objects: dict[tuple[str, int], set[str]] = {}

    def has(self, now: CheckoutNow, file: SavedFile, since: int) -> bool:
        day = since // 86_400_000
        try:
            if (now.top, day) not in self._objects and now.status.head:
                recent = ("--branches", "--tags", "--remotes", f"--max-age={day * 86_400}")
                self._objects[now.top, day] = set(now.git.lines("rev-list", "--objects", *recent))
            id = self._project.blob_id(file, now.status.head)
        except (GitError, Unreadable):
            return False
        return f"{id} {os.fsdecode(file.path)}" in self._objects.get((now.top, day), ())


def _has_lost_file(project: Project, entry: Entry, save: Save, paths: Sequence[str], history: _History) -> bool:
    for saved in save.checkouts:
        now = project.checkout(saved)
        for file in saved.files:
            path = full_path(file.path, now.top)
            if paths and not any(within(path, each) for each in paths):
                continue
            if (version := (path, file.committed, *file.chunks)) in history.not_lost:
                continue
            is_gone = project.state_of(path, file, now) in LOST and not project.is_as_saved(path, file)
            if is_gone and not history.has(now, file, entry.at) and not _was_renamed(project, path, file, now):
                return True
            history.not_lost.add(version)
    return False


def _was_renamed(project: Project, path: str, file: SavedFile, now: CheckoutNow) -> bool:
    """Whether the missing file's content is still there under another name."""
    candidates = now.uncommitted_by_size.get(file.size, ()) if file.size and not os.path.lexists(path) else ()
    return any(project.is_as_saved(other, file) for other in candidates)
