"""Carry out a plan. Nothing in the project changes until all is decrypted, and what it overwrites is saved."""

import os
import stat
from contextlib import ExitStack
from typing import NamedTuple

from burnguard.errors import BurnError
from burnguard.git import Deadline, Git
from burnguard.undo import checkouts, commits, disk, save
from burnguard.undo.loss import Loss, LostCheckout
from burnguard.undo.plan import CheckoutPlan, Plan, Project, is_free, obstacle
from burnguard.undo.record import STASH, SavedFile, full_path, stored_path
from burnguard.undo.store import Store, Unreadable

_PATIENCE = 10.0


class Restored(NamedTuple):
    overwritten: save.Written | None  # The save of what was there before.
    filtered: list[str]  # Committed files that only one of git's filters can write, which burn does not run.


class _Prepared(NamedTuple):
    part: CheckoutPlan
    drafts: dict[str, str]  # By the path that each is for.
    index_lines: bytes


def restore(project: Project, plan: Plan, now: int) -> Restored:
    store, filtered = project.store, list[str]()
    with ExitStack() as held:
        try:
            held.enter_context(store.changing(_PATIENCE))
            prepared = [_prepare(store, part, f"{store.drafts}/{n}", filtered) for n, part in enumerate(plan.checkouts)]
            overwritten = _save_overwritten(project, prepared, now)
        except Unreadable as error:
            raise BurnError(f"save {plan.entry.id} cannot be read: {error}. Nothing was changed") from None
        except (BurnError, OSError) as error:
            raise BurnError(f"{error}. Nothing was changed") from None
        for part in plan.checkouts:
            _restore_refs(part)
        for each in prepared:
            _restore_checkout(project, each)
        for each in prepared:
            _move_into_place(each)
        store.clear_drafts()
    return Restored(overwritten, filtered)


def _prepare(store: Store, part: CheckoutPlan, folder: str, filtered: list[str]) -> _Prepared:
    """Write each file as a draft, and give git the objects that it will need. Nobody sees either yet."""
    os.mkdir(folder, 0o700)
    drafts = {step.path: _draft(store, step.file, f"{folder}/{n}", step.path) for n, step in enumerate(part.files)}
    git, index_lines = part.repository, b""
    if git is None:
        return _Prepared(part, drafts, b"")
    if part.refs:
        _unpack_commits(store, part, git)
    if part.staged and part.now.exists and os.path.exists(lock := _index_lock(part.now.git)):
        raise BurnError(f"git is at work in this checkout, since {lock} exists")
    for step in part.staged:
        content = b"".join(store.get_each(step.file.chunks))
        id = git.run("hash-object", "-w", "--no-filters", "--stdin", input=content).strip()
        index_lines += b"%o %s\t%s\0" % (step.file.mode, id, step.file.path)
    if part.committed:
        drafts |= _draft_committed(part, git, folder, filtered)
    return _Prepared(part, drafts, index_lines)


def _index_lock(git: Git) -> str:
    return os.path.join(git.folder, git.lines("rev-parse", "--git-path", "index.lock")[0])


def _draft(store: Store, file: SavedFile, draft: str, path: str) -> str:
    if stat.S_ISDIR(file.mode):
        return ""
    if stat.S_ISLNK(file.mode):
        disk.make_link(os.fsdecode(b"".join(store.get_each(file.chunks))), draft, meant_for=path)
        return draft
    with open(draft, "xb") as output:
        output.writelines(store.get_each(file.chunks))
    os.chmod(draft, stat.S_IMODE(file.mode))
    return draft


def _unpack_commits(store: Store, part: CheckoutPlan, git: Git) -> None:
    wanted = [step.commit for step in part.refs]
    packed = b"".join(store.get_each(part.saved.pack))
    if commits.are_whole(git, wanted):
        return
    commits.unpack(git, packed)
    # Their history was left out while another branch had it. If that branch has gone too, a later save holds it.
    for entry in store.entries():
        if commits.are_whole(git, wanted):
            return
        try:
            for saved in store.read(entry).checkouts:
                if saved.pack and saved.repository == part.saved.repository and saved.pack != part.saved.pack:
                    commits.unpack(git, b"".join(store.get_each(saved.pack)))
        except Unreadable:
            continue
    if not commits.are_whole(git, wanted):
        raise BurnError("the saved commits build on others, which git no longer has. Name paths to get only the files")


def _draft_committed(part: CheckoutPlan, git: Git, folder: str, filtered: list[str]) -> dict[str, str]:
    """Have git write the files from an index of its own, with the line ends that a checkout would give them."""
    index, top = f"{folder}/index", part.now.top
    git.run("-c", "core.sparseCheckout=false", "read-tree", part.saved.head, index=index)
    names = {stored_path(path, top): path for path in part.committed}
    fields = git.run("check-attr", "--cached", "-z", "--stdin", "filter", input=b"\0".join(names), index=index).split(
        b"\0"
    )
    for name, value in zip(fields[::3], fields[2::3], strict=False):
        if os.fsdecode(value) in git.filters:
            filtered.append(names.pop(name))
    if names:
        git.run("checkout-index", "-z", "--stdin", f"--prefix={folder}/tree/", input=b"\0".join(names), index=index)
    return {path: full_path(name, f"{folder}/tree") for name, path in names.items()}


def _save_overwritten(project: Project, prepared: list[_Prepared], now: int) -> save.Written | None:
    """This looks at the disk again, since an agent may have worked on while the person read the plan."""
    loss = Loss(project.store.repository, project.top, "burn undo")
    for part, drafts, _ in prepared:
        checkout = loss.checkouts[part.now.top] = LostCheckout(
            part.now.git, part.now.status.head, part.now.status.branch
        )
        for path, draft in drafts.items():
            if reason := obstacle(path, part.now.top):
                raise BurnError(f"{path} cannot be written: {reason}")
            if draft:
                checkout.add_file(path, "certain")
        for step in part.staged:
            if (change := part.now.status.changed.get(step.path)) and change.staged and change.in_index:
                checkout.staged[step.path] = "certain", change.in_index
    if not loss.has("certain"):
        return None
    loss.trim()
    written = None if loss.left_out else save.write(project.store, loss, "undo", project.top, now, Deadline())
    if loss.left_out:
        project.store.remove([written.entry] if written else [])
        raise BurnError(
            f"{loss.left_out[0].path} would be overwritten, and cannot be saved first ({loss.left_out[0].reason})"
        )
    return written


def _restore_refs(part: CheckoutPlan) -> None:
    if (git := part.repository) is None:
        return
    for step in part.refs:
        if step.name == STASH:
            git.run("update-ref", "--create-reflog", "-m", step.message or "burn undo", step.name, step.commit)
        else:  # The empty old value makes git refuse if the ref exists.
            git.run("update-ref", "-m", "burn undo", step.name, step.commit, "")


def _restore_checkout(project: Project, prepared: _Prepared) -> None:
    """Tie a removed worktree or submodule to its repository again, and put the staged versions into its index."""
    part, top = prepared.part, prepared.part.now.top
    if (git := part.repository) is None:
        return
    if (prepared.drafts or part.staged) and not os.path.lexists(f"{top}/.git"):
        if part.saved.linked:
            _add_worktree(part, git)
        elif git.folder != project.store.repository:  # A submodule.
            os.makedirs(top, exist_ok=True)
            with open(f"{top}/.git", "xb") as pointer:
                pointer.write(b"gitdir: %s\n" % stored_path(git.folder, top))
    if prepared.index_lines and checkouts.is_checkout(top):
        part.now.git.run("update-index", "-z", "--index-info", input=prepared.index_lines)


def _add_worktree(part: CheckoutPlan, git: Git) -> None:
    """Make a removed worktree again, with no files yet. If its commit is gone, the files come back without git."""
    top, head, branch = part.now.top, part.saved.head, os.fsdecode(part.saved.branch)
    if not git.resolve(head) or (os.path.isdir(top) and os.listdir(top)):
        return
    refs, name = commits.refs_of(git), f"refs/heads/{branch}"
    if (ref := refs.get(name)) and ref.commit == head and ref.worktree in ("", top):
        start = [top, branch]
    elif branch and is_free(name, set(refs)):  # It had no commits of its own, so deleting it saved nothing.
        start = ["-b", branch, top, head]
    else:
        start = ["--detach", top, head]
    git.run("worktree", "add", "--force", "--no-checkout", *start)
    part.now.git.run("read-tree", "HEAD")


def _move_into_place(prepared: _Prepared) -> None:
    part, top = prepared.part, prepared.part.now.top
    modes = {full_path(path, top): mode for path, mode in part.saved.folders.items()}
    modes |= {step.path: stat.S_IMODE(step.file.mode) for step in part.files if stat.S_ISDIR(step.file.mode)}
    made = []
    for path, draft in prepared.drafts.items():
        if checkouts.non_folder_above(path, top):
            raise BurnError(f"a folder above {path} was replaced while burn restored it")
        needed = checkouts.folders_down_to(os.path.dirname(path) if draft else path)
        for folder in reversed([each for each in needed if not os.path.lexists(each)]):
            os.mkdir(folder, modes.get(folder, 0o777) | 0o700)
            made.append(folder)
        if draft:
            disk.put_in_place(draft, path)
    for folder in reversed(made):
        if folder in modes:
            os.chmod(folder, modes[folder])
