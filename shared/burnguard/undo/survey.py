"""Ask git what an action's stakes really hold: which of those files and commits it does not have elsewhere."""

import ast
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from burnguard.git import Deadline, GitError, OutOfTime
from burnguard.git_pointers import own_git_directory
from burnguard.guards import project
from burnguard.guards.paths import joined, real_path
from burnguard.guards.stakes import (
    RISKS,
    Changes,
    Cleaned,
    Files,
    Incoming,
    Refs,
    Risk,
    Stake,
    Uncommitted,
    Worktree,
    greatest,
)
from burnguard.guards.workspace import within
from burnguard.undo import checkouts, commits, listing, targets
from burnguard.undo.finder import Finder
from burnguard.undo.listing import Change
from burnguard.undo.loss import TOO_SLOW, LeftOut, Loss, LostCheckout, Scope

_GLOB_SECONDS = 0.5  # For all globs of an action. One such as /*/*/*/*/* would take minutes.
_WOULD_REMOVE = "Would remove "
_REFUSED_ARGUMENTS = "cannot be used together|is outside repository|not a valid pathspec"


def survey(stakes: Sequence[Stake], env: Mapping[str, str], deadline: Deadline) -> tuple[list[Loss], list[Stake]]:
    """What would be lost in each repository, and the stakes that lie in none. This changes nothing."""
    home = checkouts.home_of(env)
    by_checkout: dict[str, list[Stake]] = {}
    elsewhere, glob_deadline = [], Deadline(_GLOB_SECONDS)
    for stake in sorted(stakes, key=lambda stake: RISKS.index(stake.risk)):
        placed = list(targets.placed(stake, home, glob_deadline))
        for top, each in placed:
            by_checkout.setdefault(top, []).append(each)
        if not placed:
            elsewhere.append(stake)
    finders: dict[str, Finder] = {}
    for top, found in by_checkout.items():
        repository = checkouts.repository_of(top, home)
        if repository not in finders:
            loss = Loss(repository, checkouts.outermost(top, home), found[0].program)
            finders[repository] = Finder(loss, env, deadline)
        _survey_checkout(finders[repository], top, found)
    return [finder.loss for finder in finders.values()], elsewhere


def _survey_checkout(finder: Finder, top: str, stakes: list[Stake]) -> None:
    loss, checkout = finder.loss, finder.checkout(top)
    loss.guarded |= any(stake.guarded for stake in stakes)
    files = [stake for stake in stakes if isinstance(stake, Files)]
    refs = [stake for stake in stakes if isinstance(stake, Refs) and stake.names]
    for stake in sorted(stakes, key=_widest_first):
        with _reporting(loss, top, stake.risk):
            match stake:
                case Uncommitted():
                    _add_uncommitted(finder, checkout, stake)
                case Changes():
                    _add_changes(finder, checkout, stake)
                case Incoming():
                    files += _ignored_in_the_way(finder, checkout, stake)
                case Cleaned():
                    files += _cleaned(finder, checkout, stake)
                case Worktree() if stake.path == top and checkouts.is_linked_worktree(top):
                    _add_worktree(finder, checkout, stake)
                    if stake.with_branch or not checkout.branch:
                        refs.append(Refs(("HEAD",), path=top, risk=stake.risk))
    if files:
        with _reporting(loss, top, greatest(*(stake.risk for stake in files))):
            finder.add_files(checkout, files)
    if refs:
        with _reporting(loss, top, greatest(*(stake.risk for stake in refs))):
            checkout.commits = commits.find_lost(checkout.git, refs)


def _widest_first(stake: Stake) -> int:
    """Then the others can use the same listing."""
    return (0 if stake.ignored else 1) if isinstance(stake, Uncommitted) else 2


@contextmanager
def _reporting(loss: Loss, top: str, risk: Risk) -> Iterator[None]:
    try:
        yield
    except OutOfTime:
        loss.left_out.append(LeftOut(top, TOO_SLOW, risk))
    except (GitError, OSError) as error:
        loss.failure = greatest(risk, loss.failure[0] if loss.failure else risk), str(error)


def _add_uncommitted(finder: Finder, checkout: LostCheckout, stake: Uncommitted) -> None:
    top, bystander = checkout.git.folder, stake.risk == "unlikely" and not stake.aimed
    found = finder.listing_of(checkout, [top], ignored=stake.ignored)
    for path, change in found.changed.items():
        checkout.add_changed(path, change, stake.risk, bystander=bystander)
        checkout.add_staged(path, change, stake.risk)
    for path in found.untracked:
        finder.deadline.left()
        checkout.add_file(path, stake.risk, bystander=bystander)
    if stake.deletes:
        checkout.deleted.setdefault(Scope(top), True)
    for nested in found.checkouts:
        # Another worktree inside this one holds another agent's work.
        if checkouts.is_checkout(nested) and not checkouts.is_linked_worktree(nested):
            _add_uncommitted(finder, finder.checkout(nested), stake)
    for path in sorted(found.ignored, key=checkouts.is_folder) if stake.ignored else ():
        finder.add_ignored(checkout, path, Scope(top), None)


def _add_changes(finder: Finder, checkout: LostCheckout, stake: Changes) -> None:
    git, top = checkout.git, checkout.git.folder
    pathspecs, cwd = stake.pathspecs, stake.path if stake.pathspecs else top
    found = None if pathspecs else finder.whole_listings.get(top)
    try:
        found = found or listing.read(git, pathspecs, cwd=cwd, untracked=False)
    except GitError:  # git refuses one of the paths. The command may yet act on the others.
        pathspecs, cwd, found = (), top, listing.read(git, untracked=False)
    checkout.head, checkout.branch = found.head, found.branch
    for path, change in found.changed.items():
        if stake.index:
            checkout.add_staged(path, change, stake.risk)
            checkout.restaged.update([path] * stake.aimed)
        if stake.work_tree and (change.unstaged or stake.index):
            _add_checked_out_over(finder, checkout, path, change, stake.risk)
    if not stake.work_tree:
        return
    for path in listing.only_in_revision(git, stake.revision, pathspecs, cwd) if stake.revision else ():
        _add_checked_out_over(finder, checkout, path, Change(), stake.risk)
    for pathspec in (pathspecs or ["."]) if stake.deletes else ():
        is_path = os.path.lexists(path := joined(cwd, pathspec))
        checkout.deleted.setdefault(Scope(path if is_path else top), not is_path)
    for nested in found.checkouts if stake.submodules or git.recurses_into_submodules else ():
        if stake.deletes and checkouts.is_checkout(nested):
            finder.add_nested(checkout, nested, Scope(nested), Files(True, True, path=nested, risk=stake.risk))
        elif checkouts.is_checkout(nested) and nested in project.submodules(top):
            _add_changes(finder, finder.checkout(nested), Changes(submodules=True, path=nested, risk=stake.risk))


def _add_checked_out_over(finder: Finder, checkout: LostCheckout, path: str, change: Change, risk: Risk) -> None:
    """To write a file, git also deletes a folder of that name, or a file that has the name of one of its folders."""
    checkout.add_changed(path, change, risk)
    if path not in checkout.absent:
        return
    if above := checkouts.non_folder_above(path, checkout.git.folder):
        checkout.add_file(above, risk)
    elif checkouts.is_folder(path) and not checkouts.is_checkout(path):
        finder.add_files(checkout, [Files(True, path=path, risk=risk)])


def _ignored_in_the_way(finder: Finder, checkout: LostCheckout, stake: Incoming) -> list[Files]:
    top = checkout.git.folder
    arriving = listing.only_in_revision(checkout.git, stake.revision, (), top)
    blocking = (checkouts.non_folder_above(path, top) or path for path in arriving)
    if not (paths := set(filter(os.path.lexists, blocking))):
        return []
    ignored = finder.listing_of(checkout, sorted(paths), ignored=True).ignored
    return [
        Files(True, path=path, program=stake.program)
        for path in sorted(paths)
        if any(within(path, each) or within(each, path) for each in ignored)
    ]


def _cleaned(finder: Finder, checkout: LostCheckout, stake: Cleaned) -> Iterator[Files]:
    git, options = checkout.git, stake.options
    if stake.after_changes:
        found = finder.listing_of(checkout, [git.folder], ignored=False)
        if any(path.endswith("/.gitignore") for path in (*found.changed, *found.untracked)):
            options += ("-x",)  # What is ignored now may no longer be when git cleans.
    try:
        lines = git.lines("clean", "--dry-run", *options, "--", *stake.pathspecs, cwd=stake.path)
    except GitError as error:
        if options == stake.options and re.search(_REFUSED_ARGUMENTS, str(error)):
            return  # The command itself fails in the same way, before it removes anything.
        raise
    for line in lines:
        if line.startswith(_WOULD_REMOVE):
            name = line.removeprefix(_WOULD_REMOVE)
            # git quotes an unusual name as C does, which Python reads as a bytes literal.
            name = os.fsdecode(ast.literal_eval("b" + name)) if name.startswith('"') else name
            yield Files(True, True, path=joined(stake.path, name), risk=stake.risk)


def _add_worktree(finder: Finder, checkout: LostCheckout, stake: Worktree) -> None:
    top = checkout.git.folder
    found = finder.add_files(checkout, [Files(True, True, path=top, risk=stake.risk)])
    for path, change in found.changed.items():
        checkout.add_staged(path, change, stake.risk)
    for nested in filter(checkouts.is_checkout, found.checkouts):
        # The repositories of a worktree's submodules are deleted with it.
        goes_too = within(project.git_directory(nested), real_path(own_git_directory(top) or top))
        if goes_too and commits.has_unpushed(finder.checkout(nested).git):
            finder.loss.left_out.append(LeftOut(nested, "a submodule with commits that are not pushed", stake.risk))
