"""Write what would be lost into the repository's store."""

import os
import stat
from collections.abc import Iterator
from typing import NamedTuple

from burnguard.git import Deadline, OutOfTime
from burnguard.guards import project
from burnguard.guards.stakes import RISKS
from burnguard.guards.workspace import within
from burnguard.undo import checkouts, commits
from burnguard.undo.folder import Entry, size_on_disk
from burnguard.undo.loss import MAX_BYTES, TOO_LARGE, TOO_SLOW, LeftOut, Loss, LostCheckout
from burnguard.undo.record import DeletedScope, Kind, Save, SavedCheckout, SavedFile, SavedRef, stored_path
from burnguard.undo.store import CHUNK_BYTES, Store

_MAX_NAMED = 100  # Of the paths that are left out.
_REPEAT_MS = 2000
_SYNC_SECONDS = 0.015  # Enough for some dozens of files on an idle SSD. A busy disk must not hold up the agent.
# If the file has become a link or a pipe since it was listed, opening it must neither follow nor wait.
_READ_FLAGS = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)


class Written(NamedTuple):
    entry: Entry
    save: Save
    is_repeat: bool  # Of the save just before it, as when a host is wired twice, or nothing changed between prompts.


def write(store: Store, loss: Loss, kind: Kind, origin: str, now: int, deadline: Deadline) -> Written:
    """Save as much as there is time for, and move the rest to `loss.left_out`. This needs `store.changing`."""
    saved = {top: _described(each, store.repository) for top, each in loss.checkouts.items()}
    for top, checkout in loss.checkouts.items():
        _put_staged(store, loss, checkout, saved[top])
    late = False
    for checkout, path, file in loss.in_order():
        top = checkout.git.folder
        try:
            if late:
                raise OutOfTime
            stored = SavedFile(stored_path(path, top), file.mode, 0, [], file.committed, file.bystander)
            for chunk in read_chunks(path, file.mode):
                deadline.left()
                stored.size += len(chunk)
                stored.chunks.append(store.put(chunk))
            saved[top].files.append(stored)
        except OutOfTime:
            late = True
            loss.leave_out(checkout, path, TOO_SLOW)
        except CannotRead as error:
            loss.leave_out(checkout, path, str(error), failed=True)
    room = MAX_BYTES - sum(file.size for each in saved.values() for file in each.files)
    for top, checkout in loss.checkouts.items():
        room -= _put_commits(store, loss, checkout, saved[top], room)
        saved[top].folders = _folder_modes(checkout)
    left_out = sorted(loss.left_out, key=lambda each: RISKS.index(each.risk))
    save = Save(
        loss.program,
        stored_path(origin, store.repository),
        [each for each in saved.values() if each.files or each.staged or each.refs or each.deleted],
        [(stored_path(each.path, store.repository), each.reason) for each in left_out[:_MAX_NAMED]],
        len(left_out),
    )
    entry = store.add(save, kind, now)
    if kind in (
        "command",
        "undo",
    ):  # This will be the only copy. After a silent save, the files are usually still there.
        store.sync(entry, save.chunks(), _SYNC_SECONDS if kind == "command" else None)
    same = [each for each in store.newest_first(entry.fingerprint) if each != entry]
    if kind != "prompt":
        return Written(entry, save, bool(same) and abs(now - same[0].at) < _REPEAT_MS)
    for each in same:  # The new save needs all of their chunks.
        store.size -= size_on_disk(os.lstat(store.save_path(each)).st_size)
        os.unlink(store.save_path(each))
    return Written(entry, save, bool(same))


class CannotRead(Exception):
    """One file cannot be read. Unlike a failure to write, that leaves the others to be saved."""


def read_chunks(path: str, mode: int) -> Iterator[bytes]:
    try:
        if stat.S_ISLNK(mode):
            yield os.fsencode(os.readlink(path))
        elif stat.S_ISREG(mode):
            with open(path, "rb", opener=lambda name, flags: os.open(name, flags | _READ_FLAGS)) as file:
                while chunk := file.read(CHUNK_BYTES):
                    yield chunk
    except OSError as error:
        raise CannotRead(error.strerror) from None


def _described(checkout: LostCheckout, repository: str) -> SavedCheckout:
    top = checkout.git.folder
    return SavedCheckout(
        stored_path(top, repository),
        stored_path(project.git_directory(top), repository),
        checkouts.is_linked_worktree(top),
        checkout.head,
        os.fsencode(checkout.branch),
        deleted=[
            DeletedScope(
                stored_path(scope.path if within(scope.path, top) else top, top),
                [*map(os.fsencode, scope.names)],
                guess,
            )
            for scope, guess in checkout.deleted.items()
        ],
        absent=sorted(stored_path(path, top) for path in checkout.absent) if checkout.deleted else [],
    )


def _folder_modes(checkout: LostCheckout) -> dict[bytes, int]:
    top, modes = checkout.git.folder, {}
    parents = set(map(os.path.dirname, checkout.files))
    for folder in sorted({folder for parent in parents for folder in checkouts.folders_down_to(parent, top)}):
        if checkouts.is_folder(folder):
            modes[stored_path(folder, top)] = stat.S_IMODE(os.lstat(folder).st_mode)
    return modes


def _put_staged(store: Store, loss: Loss, checkout: LostCheckout, saved: SavedCheckout) -> None:
    if not checkout.staged:
        return
    git, waiting, room = checkout.git, dict(checkout.staged), MAX_BYTES
    checkout.staged.clear()
    reason = TOO_LARGE
    try:
        asked = "".join(f"{blob.id}\n" for _, blob in waiting.values())
        sizes = dict(
            zip(waiting, map(int, git.lines("cat-file", "--batch-check=%(objectsize)", input=asked)), strict=True)
        )
        fitting = [path for path in sorted(sizes, key=sizes.__getitem__) if (room := room - sizes[path]) >= 0]
        asked = "".join(f"{waiting[path][1].id}\n" for path in fitting)
        contents, at = git.run("cat-file", "--batch=", input=asked.encode()), 0
        for path in fitting:  # Each content has an empty line before it, and a line end after it.
            content, at = contents[at + 1 : at + 1 + sizes[path]], at + sizes[path] + 2
            checkout.staged[path] = waiting.pop(path)
            risk, blob = checkout.staged[path]
            name, chunks = stored_path(path, git.folder), store.put_all(content)
            bystander = risk == "unlikely" and path not in checkout.restaged
            saved.staged.append(SavedFile(name, blob.mode, len(content), chunks, bystander=bystander))
    except OutOfTime:
        reason = TOO_SLOW
    loss.left_out += (LeftOut(path, reason, risk) for path, (risk, _) in waiting.items())


def _put_commits(store: Store, loss: Loss, checkout: LostCheckout, saved: SavedCheckout, room: int) -> int:
    """Return the bytes that they take."""
    if (lost := checkout.commits) is None:
        return 0
    try:
        packed = commits.pack(checkout.git, lost)
        if len(packed) <= room:
            saved.pack, saved.commits = store.put_all(packed), lost.total
            saved.refs = [SavedRef(os.fsencode(ref.name), ref.commit, os.fsencode(ref.message)) for ref in lost.refs]
            return len(packed)
        reason = TOO_LARGE
    except OutOfTime:
        reason = TOO_SLOW
    checkout.commits = None
    loss.left_out.append(LeftOut(f"{checkout.git.folder}/.git", f"its commits: {reason}", lost.risk))
    return 0
