"""What each of git's subcommands discards: changes, untracked files, or commits."""

import os
import re
from collections.abc import Callable

from msgspec.structs import replace

from burnguard.git_pointers import is_detached
from burnguard.guards import project
from burnguard.guards.placeholders import is_known
from burnguard.guards.shell.options import Options, names
from burnguard.guards.shell.walker import ProgramCall
from burnguard.guards.stakes import Changes, Cleaned, Files, Incoming, Refs, Risk, Stake, Uncommitted, Worktree, least
from burnguard.guards.workspace import UNKNOWN_ROOT, is_glob

_ALL_STASHES = "stash@{*}"
_BRINGS_FILES = "checkout cherry-pick merge pull rebase reset switch"
_MAX_REVISIONS = 4
_MOVES_WORK = "am apply checkout cherry-pick commit merge mv pull rebase reset restore revert rm stash switch"


def note(call: ProgramCall, verb: str, options: Options, *, guarded: bool) -> None:
    """Add the stakes of one git command. With `guarded`, the rule `git.discard` stops it unless they are saved."""
    stakes, folder = call.review.stakes, call.scope.cwd
    found = _STAKES[verb](call, options, guarded) if verb in _STAKES else []
    if guarded and not found:  # Its arguments name nothing, so nothing is lost, as long as this is a git project.
        found = [Refs(path=folder)]
    program = f"git {verb}" + (f" {options.operands[0]}" if found and _has_subcommand(verb, options) else "")
    for stake in found:
        for placed in _placed(call, replace(stake, program=program, guarded=guarded)):
            stakes.add_discard(placed, follows_changes=_takes_files(call, placed))
    if verb in names(_BRINGS_FILES) and not guarded and os.path.isdir(folder):
        _note_incoming(call, verb, options)
    if not guarded and (replaced := _restaged(call, verb, options)) and project.may_have_staged(folder):
        stakes.add(replace(replaced, work_tree=False, aimed=True, risk="unlikely", program=f"git {verb}"))
    _note_changes(call, verb, options)


def _restaged(call: ProgramCall, verb: str, options: Options) -> Changes | None:
    """The files whose staged version gives way to the working one. That is everyday work, so the save is silent."""
    is_dry = options.has("--dry-run" if verb == "commit" else "-n --dry-run")
    names_files = options.operands or options.has("-a -A -u -p -i --all --update --patch --pathspec-from-file")
    if verb in names("add stage update-index commit") and names_files and not is_dry:
        return _changes(call, options, options.operands)
    # A stash holds both versions, but taking it off again gives back only the working one.
    is_stashed = verb == "stash" and options.operands[:1] in ([], ["push"], ["save"])
    return _changes(call, options, []) if is_stashed or options.has("--autostash") else None


def _note_incoming(call: ProgramCall, verb: str, options: Options) -> None:
    if options.has("--abort --skip --continue --quit") or (verb == "reset" and not options.has("--keep")):
        return
    stakes, folder, program = call.review.stakes, call.scope.cwd, f"git {verb}"
    revisions = [*options.values("--onto"), *options.operands][:_MAX_REVISIONS]
    if verb == "pull":
        revisions = ["/".join(revisions[:2])] if revisions[1:] else []
    if not revisions and verb in ("pull", "merge", "rebase"):
        revisions = ["@{upstream}"]
    for revision in filter(is_known, revisions):
        if revision not in ("HEAD", "@"):
            stakes.add(Incoming(revision, path=folder, risk="possible", program=program))
    if verb == "pull" or (revisions and stakes.remotes_changed) or not all(map(is_known, revisions)):
        # Which files will arrive is not known yet.
        stakes.add(Uncommitted(ignored=True, path=folder, risk="unlikely", program=program))


def _has_subcommand(verb: str, options: Options) -> bool:
    known = names("drop clear remove deinit update expire delete")
    return verb in names("stash worktree submodule reflog") and "".join(options.operands[:1]) in known


def _takes_files(call: ProgramCall, stake: Stake) -> bool:
    if isinstance(stake, Refs):  # The stash or the commit that is dropped may be made by the same command.
        return _ALL_STASHES in stake.names or call.review.stakes.has_committed
    return not isinstance(stake, Worktree) and not (isinstance(stake, Changes) and not stake.work_tree)


def _placed(call: ProgramCall, stake: Stake) -> list[Stake]:
    """The stake in the folder in which git would really run."""
    stakes, folder = call.review.stakes, stake.path
    if isinstance(stake, Files | Worktree) and is_known(folder):
        return [replace(stake, pattern=stakes.as_glob(folder))]
    if os.path.isdir(folder):
        return [stake]
    if is_known(folder) and (pattern := stakes.as_glob(folder)):
        return [replace(stake, pattern=pattern)]
    # If `cd` finds no such folder, git runs where the shell was before.
    risk = least(stake.risk, "unlikely") if folder in stakes.new_repositories else stake.risk
    here = replace(stake, path=stakes.last_real_folder(), risk=risk)
    if is_known(folder) or folder in stakes.new_repositories:
        return [here]
    if isinstance(stake, Worktree):
        checkouts = call.review.workspace.checkouts
        return [replace(stake, path=each) for each in checkouts if os.path.isfile(f"{each}/.git")] or [
            Refs(path=here.path, guarded=stake.guarded)
        ]
    everything = Uncommitted(isinstance(stake, Cleaned), path=here.path, risk=risk, program=stake.program)
    found: list[Stake] = [here] if isinstance(stake, Refs) else [here, everything]
    # It may as well be another repository, in which nothing is saved.
    return [*found, stake] if folder.startswith(UNKNOWN_ROOT) else found


def _note_changes(call: ProgramCall, verb: str, options: Options) -> None:
    """Keep track of what this command does to the work that a later one may discard."""
    stakes, first = call.review.stakes, "".join(options.operands[:1])
    if verb == "stash" and first in ("list", "show"):
        return
    if verb == "add" or (verb == "stash" and options.has("-u -a --include-untracked --all")):
        stakes.note_tree_change("certain")
    elif verb in names(_MOVES_WORK):
        stakes.note_tree_change("possible")
    stakes.has_committed |= verb == "commit"
    if verb == "stash":
        if first in ("pop", "branch"):
            stakes.exposed.append(Refs(_stash_names(call, options), path=call.scope.cwd, risk="possible"))
        if options.has("-a --all"):
            stakes.exposed.append(Cleaned(("-d", "-X"), path=call.scope.cwd, risk="possible"))
        stakes.stash_changed |= first != "apply"
    elif verb == "reset" and (revision := _revision_of_reset(call, options)) and not options.has("--hard"):
        stakes.exposed.append(replace(_branch_moved(call, revision), risk="possible"))
    elif verb in ("checkout", "switch") and not options.after_dashes:
        stakes.branch = next(iter(options.values("-b -B -c -C --create --force-create")), first) or stakes.branch
    elif verb in ("fetch", "pull", "remote") or (verb == "push" and _deletes_remote_branch(options)):
        stakes.remotes_changed = True


def _deletes_remote_branch(options: Options) -> bool:
    return options.has("-d --delete") or any(each.startswith(":") for each in options.operands)


def _pathspecs(call: ProgramCall, options: Options, given: list[str]) -> tuple[str, ...]:
    """With none, the whole checkout is meant. That is also the answer if any of them is computed."""
    is_computed = any(not is_known(each) or call.path(each) in call.review.stakes.searches for each in given)
    if is_computed or options.has("--pathspec-from-file"):
        return ()
    # Git Bash turns /c/dir into C:/dir before git sees it.
    return tuple(call.path(each) if each.startswith("/") else each for each in given)


def _changes(call: ProgramCall, options: Options, paths: list[str], revision: str = "") -> Changes:
    return Changes(
        _pathspecs(call, options, paths),
        revision=revision if is_known(revision) and revision != "HEAD" else "",
        submodules=options.has("--recurse-submodules"),
        path=call.scope.cwd,
    )


def _checked_out(call: ProgramCall, options: Options, revision: str) -> list[Stake]:
    """The whole checkout is forced to a revision."""
    changes = _changes(call, options, [], revision)
    if is_known(revision) and not (changes.revision and call.review.stakes.remotes_changed):
        return [changes]
    # Which untracked files are in the way is not known yet.
    return [Uncommitted(path=call.scope.cwd, risk="unlikely"), changes]


def _branch_moved(call: ProgramCall, revision: str, branch: str = "") -> Refs:
    """A branch, by default the current one, is set to a revision."""
    current = call.review.stakes.branch
    if current and is_known(current):
        revision = re.sub(r"^(?:HEAD\b|@(?!\{))", lambda _: current, revision)
    branch = branch or current
    name = f"refs/heads/{branch}" if branch and is_known(branch) and branch != "-" else "HEAD"
    risk: Risk = "certain" if is_known(revision) else "possible"
    return Refs((name,), (revision,) * is_known(revision), path=call.scope.cwd, risk=risk)


def _revision_of_reset(call: ProgramCall, options: Options) -> str:
    operands = options.operands
    if len(operands) != 1 or options.after_dashes or operands[0] in ("HEAD", "@"):
        return ""
    return "" if os.path.lexists(call.path(operands[0])) and not options.has("--hard --soft") else operands[0]


def _reset(call: ProgramCall, options: Options, guarded: bool) -> list[Stake]:
    revision = _revision_of_reset(call, options)
    moved: list[Stake] = [_branch_moved(call, revision)] if revision else []
    if guarded:
        return [*_checked_out(call, options, revision), *moved]
    if options.has("--soft --keep"):
        return moved * options.has("--keep")
    paths = [] if revision else options.after_dashes or [each for each in options.operands if each != "HEAD"]
    return [replace(_changes(call, options, paths), work_tree=False)]


def _checkout(call: ProgramCall, options: Options, guarded: bool) -> list[Stake]:
    operands = options.operands
    found = _replaced_branch(call, options, "-B") + _left_behind(call, options)
    if not (guarded or options.has("--ours --theirs -p --patch")):
        return found
    before_dashes = operands[: len(operands) - len(options.after_dashes)]
    starts_with_revision = before_dashes and (
        options.after_dashes or not (is_glob(operands[0]) or os.path.lexists(call.path(operands[0])))
    )
    revision, paths = (operands[0], operands[1:]) if starts_with_revision else ("", operands)
    if options.has("-f --force") and len(operands) <= 1 and not options.after_dashes and operands != ["."]:
        return [*_checked_out(call, options, "".join(operands)), *found]  # A branch may be named like a folder.
    if revision and not options.after_dashes:
        paths = operands  # The first one may also be a file that has been deleted.
    return [replace(_changes(call, options, paths, revision), index=bool(revision)), *found]


def _switch(call: ProgramCall, options: Options, guarded: bool) -> list[Stake]:
    found = _replaced_branch(call, options, "-C --force-create") + _left_behind(call, options)
    return [*_checked_out(call, options, "".join(options.operands[:1])), *found] if guarded else found


def _left_behind(call: ProgramCall, options: Options) -> list[Stake]:
    """Commits that were made on no branch, when HEAD moves elsewhere."""
    if len(options.operands) != 1 or options.after_dashes or call.review.stakes.branch:
        return []
    target, top = options.operands[0], project.worktree(call.scope.cwd)
    if not (top and is_detached(top)) or is_glob(target) or os.path.lexists(call.path(target)):
        return []
    kept = ("@{-1}" if target == "-" else target,) * is_known(target)
    return [Refs(("HEAD",), kept, path=call.scope.cwd, risk="possible")]


def _replaced_branch(call: ProgramCall, options: Options, listed: str) -> list[Stake]:
    start = next(iter(options.operands), "HEAD")
    return [_branch_moved(call, start, branch) for branch in options.values(listed)]


def _restore(call: ProgramCall, options: Options, guarded: bool) -> list[Stake]:
    changes = _changes(call, options, options.operands, "".join(options.values("-s --source")[-1:]))
    index = options.has("-S --staged")
    return [replace(changes, index=index, work_tree=options.has("-W --worktree") or not index)]


def _clean(call: ProgramCall, options: Options, guarded: bool) -> list[Stake]:
    if options.has("-n --dry-run"):
        return []
    chosen = [name for name, _ in options.given if name in names("-d -x -X -f --force")]
    chosen += [f"--exclude={each}" for each in options.values("-e --exclude") if is_known(each)]
    pathspecs = _pathspecs(call, options, options.operands)
    if options.operands and not pathspecs:
        chosen, pathspecs = [*chosen, "-d"], (":/",)
    return [Cleaned(tuple(chosen), pathspecs, path=call.scope.cwd)]


def _stash_names(call: ProgramCall, options: Options) -> tuple[str, ...]:
    number = re.fullmatch(r"(?:stash@\{)?(\d{1,6})\}?", options.operands[-1] if options.operands[1:] else "0")
    if number and options.operands[0] != "clear" and not call.review.stakes.stash_changed:
        return (f"stash@{{{int(number[1])}}}",)
    return (_ALL_STASHES,)


def _stash(call: ProgramCall, options: Options, guarded: bool) -> list[Stake]:
    return [Refs(_stash_names(call, options), path=call.scope.cwd)] if guarded else []


def _deleted_refs(call: ProgramCall, prefix: str, given: list[str]) -> Refs:
    if all(is_known(each) and each != "-" and not each.startswith("@{") for each in given):
        return Refs(tuple(prefix + each for each in given), path=call.scope.cwd)
    current = call.review.stakes.branch or "HEAD"  # git does not delete the branch that is checked out.
    return Refs((prefix + "*",), (current,) * is_known(current), path=call.scope.cwd)


def _branch(call: ProgramCall, options: Options, guarded: bool) -> list[Stake]:
    operands, forced = options.operands, options.has("-f --force")
    if guarded:
        return [_deleted_refs(call, "refs/heads/", operands)]
    if operands and (options.has("-M -C") or (forced and options.has("-m -c --move --copy"))):
        return [_branch_moved(call, operands[0] if operands[1:] else "HEAD", operands[-1])]
    if operands and forced and not options.has("-r"):
        return [_branch_moved(call, operands[1] if operands[1:] else "HEAD", operands[0])]
    return []


def _tag(call: ProgramCall, options: Options, guarded: bool) -> list[Stake]:
    return [_deleted_refs(call, "refs/tags/", options.operands)] if options.has("-d --delete") else []


def _update_ref(call: ProgramCall, options: Options, guarded: bool) -> list[Stake]:
    name, *rest = options.operands or [""]
    if name == "refs/stash":
        return [Refs((_ALL_STASHES,), path=call.scope.cwd)]
    if not re.match("HEAD$|refs/heads/", name):
        return []
    kept = () if options.has("-d") else tuple(filter(is_known, rest[:1]))
    return [Refs((name if is_known(name) else "refs/heads/*",), kept, path=call.scope.cwd)]


def _reflog(call: ProgramCall, options: Options, guarded: bool) -> list[Stake]:
    return [Refs((_ALL_STASHES,), reflogs=True, path=call.scope.cwd)] if guarded else []


def _worktree(call: ProgramCall, options: Options, guarded: bool) -> list[Stake]:
    """Even without --force, git deletes a worktree's ignored files."""
    if options.operands[:1] != ["remove"] or not options.operands[1:]:
        return []
    word = options.operands[-1].rstrip("/")
    top = project.worktree(call.scope.cwd)
    # git also knows a worktree by the end of its path.
    named = [each for each in (project.worktrees(top) if top else ()) if each.endswith("/" + word)]
    folders = named or [call.review.workspace.real(call.folder(word))]
    if is_known(word) and not is_glob(word) and not any(map(os.path.isdir, folders)):
        return []
    return [Worktree(path=folder) for folder in dict.fromkeys(folders)]


def _submodule(call: ProgramCall, options: Options, guarded: bool) -> list[Stake]:
    deinits = options.operands[:1] == ["deinit"]
    if not (guarded or deinits):
        return []
    wanted = [call.folder(each) for each in _pathspecs(call, options, options.operands[1:])]
    folders = [
        folder
        for folder in project.submodules(call.scope.cwd)
        if not wanted or any(is_glob(each) or f"{folder}/".startswith(f"{each}/") for each in wanted)
    ]
    return [Files(True, True, path=each) if deinits else Changes(submodules=True, path=each) for each in folders]


def _rm(call: ProgramCall, options: Options, guarded: bool) -> list[Stake]:
    """Without --force, git refuses to lose changes."""
    if not options.has("-f --force") or options.has("-n --dry-run"):
        return []
    changes = _changes(call, options, options.operands)
    return [
        replace(changes, work_tree=False)
        if options.has("--cached")
        else replace(changes, deletes=True, submodules=True)
    ]


def _checkout_index(call: ProgramCall, options: Options, guarded: bool) -> list[Stake]:
    return [replace(_changes(call, options, options.operands), index=False)] if guarded else []


def _read_tree(call: ProgramCall, options: Options, guarded: bool) -> list[Stake]:
    return _checked_out(call, options, "".join(options.operands[-1:])) if guarded else []


def _apply(call: ProgramCall, options: Options, guarded: bool) -> list[Stake]:
    """A patch that is applied in reverse takes changes out again."""
    if not options.has("-R --reverse") or options.has("--check --stat --numstat"):
        return []
    return [_changes(call, options, [])]


def _aborted(call: ProgramCall, options: Options, guarded: bool) -> list[Stake]:
    """Giving up a merge or a rebase throws away the conflicts that have been resolved so far."""
    if not options.has("--abort --skip"):
        return []
    commits: list[Stake] = [Refs(("HEAD",), ("ORIG_HEAD",), path=call.scope.cwd, risk="possible")]
    return [_changes(call, options, []), *commits * (call.args[-2:] == ["rebase", "--abort"])]


_STAKES: dict[str, Callable[[ProgramCall, Options, bool], list[Stake]]] = {
    "reset": _reset,
    "checkout": _checkout,
    "switch": _switch,
    "restore": _restore,
    "clean": _clean,
    "stash": _stash,
    "branch": _branch,
    "tag": _tag,
    "update-ref": _update_ref,
    "reflog": _reflog,
    "worktree": _worktree,
    "submodule": _submodule,
    "rm": _rm,
    "checkout-index": _checkout_index,
    "read-tree": _read_tree,
    "apply": _apply,
    **dict.fromkeys(names("rebase merge cherry-pick revert am"), _aborted),
}
