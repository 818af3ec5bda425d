"""Ask git what an action's stakes really hold: which of those files and commits it does not have elsewhere."""

import ast
import glob
import os
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from burnguard.git_pointers import own_git_directory
from burnguard.guards import project
from burnguard.guards.own_files import SAVES_FOLDER
from burnguard.guards.stakes import RISKS, Changes, Cleaned, Files, Refs, Risk, Stake, Uncommitted, Worktree
from burnguard.guards.workspace import within
from burnguard.undo import build_output, checkouts, commits, listing
from burnguard.undo.git import Deadline, Git, GitError, OutOfTime
from burnguard.undo.listing import Change, Listing
from burnguard.undo.loss import (
    MAX_FILES,
    MAX_PRECAUTION_FILES,
    TOO_LARGE,
    TOO_SLOW,
    LeftOut,
    Loss,
    LostCheckout,
    Scope,
    greater,
)


def survey(stakes: Sequence[Stake], env: Mapping[str, str], deadline: Deadline) -> tuple[list[Loss], list[Stake]]:
    """What would be lost in each repository, and the stakes that lie in none. This changes nothing."""
    home = checkouts.home_of(env)
    by_checkout: dict[str, list[Stake]] = {}
    elsewhere = []
    for stake in sorted(stakes, key=lambda stake: RISKS.index(stake.risk)):
        placed = list(_placed(stake, home, deadline))
        for top, each in placed:
            by_checkout.setdefault(top, []).append(each)
        if not placed:
            elsewhere.append(stake)
    surveys: dict[str, _Survey] = {}
    for top, found in by_checkout.items():
        repository = checkouts.repository_of(top, home)
        if repository not in surveys:
            surveys[repository] = _Survey(
                Loss(repository, checkouts.outermost(top, home), found[0].program), env, deadline
            )
        surveys[repository].add(top, found)
    return [each.finish() for each in surveys.values()], elsewhere


def _placed(stake: Stake, home: str, deadline: Deadline) -> Iterator[tuple[str, Stake]]:
    """The stake at each path that it may mean, with the checkout that holds that path."""
    tops: dict[str, str | None] = {}
    for path in _matches(stake, deadline):
        folder = path
        if not isinstance(stake, Files):
            path = folder = os.path.realpath(path)
        else:
            if path != stake.path:
                path = os.path.normpath(os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path)))
            is_tree = checkouts.is_folder(path)
            if is_tree and not stake.tree:
                continue
            # A checkout that is deleted whole is part of the one around it, unless its repository lies elsewhere.
            goes_whole = stake.deletes and not stake.names and not checkouts.is_linked_worktree(path)
            folder = path if is_tree and not goes_whole else os.path.dirname(path)
        if folder not in tops:
            tops[folder] = checkouts.checkout_of(folder, home) if os.path.isdir(folder) else None
        if (top := tops[folder]) and not (isinstance(stake, Files) and within(path, f"{top}/.git")):
            yield top, replace(stake, path=path, pattern="")


def _matches(stake: Stake, deadline: Deadline) -> Iterator[str]:
    """The guards cannot tell a glob from a quoted name, so a path counts as both. So do brackets within a glob."""
    found = {stake.path: None} if os.path.lexists(stake.path) else {}
    patterns = {stake.pattern, stake.pattern.replace("[[]", "[").replace("[", "[[]")} if stake.pattern else ()
    with suppress(OutOfTime):  # The next step runs out of time too, and reports it.
        for pattern in patterns:
            for path in glob.iglob(pattern):
                found[path] = None
                deadline.left()
    return iter(found)


class _Survey:
    def __init__(self, loss: Loss, env: Mapping[str, str], deadline: Deadline) -> None:
        self._loss, self._env, self._deadline = loss, env, deadline
        self._whole: dict[str, tuple[bool, Listing]] = {}  # By checkout: whether it has the ignored files, and itself.
        self._refs: dict[str, list[Refs]] = {}

    def add(self, top: str, stakes: list[Stake]) -> None:
        self._loss.guarded |= any(stake.guarded for stake in stakes)
        checkout = self._checkout(top)
        files = [stake for stake in stakes if isinstance(stake, Files)]
        # The widest come first, so that the others can use their listing.
        for stake in sorted(
            stakes, key=lambda each: (not isinstance(each, Uncommitted), not getattr(each, "ignored", 0))
        ):
            with self._reporting(top, stake.risk):
                match stake:
                    case Uncommitted():
                        self._add_uncommitted(checkout, stake)
                    case Changes():
                        self._add_changes(checkout, stake)
                    case Cleaned():
                        files += self._cleaned(checkout, stake)
                    case Worktree():
                        self._add_worktree(checkout, stake)
                    case Refs() if stake.names:
                        self._refs.setdefault(top, []).append(stake)
        if files:
            with self._reporting(top, min((stake.risk for stake in files), key=RISKS.index)):
                self._add_files(checkout, files)

    def finish(self) -> Loss:
        for top, stakes in self._refs.items():
            with self._reporting(top, min((stake.risk for stake in stakes), key=RISKS.index)):
                self._checkout(top).commits = commits.find_lost(self._checkout(top).git, stakes)
        return self._loss

    @contextmanager
    def _reporting(self, top: str, risk: Risk) -> Iterator[None]:
        try:
            yield
        except OutOfTime:
            self._loss.left_out.append(LeftOut(top, TOO_SLOW, risk))
        except (GitError, OSError) as error:
            earlier = self._loss.failure
            self._loss.failure = greater(risk, earlier[0] if earlier else risk), str(error)

    def _checkout(self, top: str) -> LostCheckout:
        if top not in self._loss.checkouts:
            self._loss.checkouts[top] = LostCheckout(Git(top, self._env, self._deadline))
        return self._loss.checkouts[top]

    def _list(self, checkout: LostCheckout, paths: Sequence[str], *, ignored: bool) -> Listing:
        git = checkout.git
        has_ignored, found = self._whole.get(git.folder, (False, None))
        if found is None or (ignored and not has_ignored):
            pathspecs = listing.literal(git.folder, paths)
            found = listing.read(git, pathspecs, ignored=ignored)
            found.ignored = build_output.without_build_output(git, found.ignored)
            if not pathspecs:
                self._whole[git.folder] = ignored, found
        checkout.head, checkout.branch = found.head, found.branch
        return found

    def _add_uncommitted(self, checkout: LostCheckout, stake: Uncommitted) -> None:
        top, bystander = checkout.git.folder, stake.risk == "unlikely" and not stake.aimed
        found = self._list(checkout, [top], ignored=stake.ignored)
        for path, change in found.changed.items():
            self._add_changed(checkout, path, change, stake.risk, bystander=bystander)
            self._add_staged(checkout, path, change, stake.risk)
        for path in found.untracked:
            self._deadline.left()
            checkout.add_file(path, stake.risk, bystander=bystander)
        if stake.deletes:
            checkout.deleted.setdefault(Scope(top), True)
        for nested in found.checkouts:
            # Another worktree inside this one holds another agent's work.
            if checkouts.is_checkout(nested) and not checkouts.is_linked_worktree(nested):
                self._add_uncommitted(self._checkout(nested), stake)
        for path in sorted(found.ignored, key=checkouts.is_folder) if stake.ignored else ():
            self._walk(checkout, path, Scope(top), "unlikely", None)

    def _add_changes(self, checkout: LostCheckout, stake: Changes) -> None:
        git, top = checkout.git, checkout.git.folder
        pathspecs, cwd = stake.pathspecs, stake.path if stake.pathspecs else top
        if top in self._whole and not pathspecs:
            found = self._whole[top][1]
        else:
            try:
                found = listing.read(git, pathspecs, cwd=cwd, untracked=False)
            except GitError:  # git refuses one of the paths. The command may yet act on those before it.
                pathspecs, cwd = (), top
                found = listing.read(git, untracked=False)
        checkout.head, checkout.branch = found.head, found.branch
        for path, change in found.changed.items():
            if stake.work_tree and (change.unstaged or stake.index):
                self._add_changed(checkout, path, change, stake.risk)
                self._add_obstacle(checkout, path, stake.risk)
            if stake.index:
                self._add_staged(checkout, path, change, stake.risk)
        revision = "@{-1}" if stake.revision == "-" else stake.revision
        for commit in (
            git.resolve(revision, f"refs/remotes/origin/{revision}")[:1] if revision and stake.work_tree else ()
        ):
            options = ("--cached", "-z", "--name-only", "--no-renames", "--diff-filter=D", "--ignore-submodules=all")
            for name in os.fsdecode(git.run("diff-index", *options, commit, "--", *pathspecs, cwd=cwd)).split("\0")[
                :-1
            ]:
                self._add_changed(checkout, f"{top}/{name}", Change(), stake.risk)
                self._add_obstacle(checkout, f"{top}/{name}", stake.risk)
        if stake.deletes:
            for pathspec in pathspecs or (".",):
                path = os.path.normpath(os.path.join(cwd, pathspec))
                checkout.deleted.setdefault(Scope(path if os.path.lexists(path) else top), not os.path.lexists(path))
        if stake.work_tree and (stake.submodules or git.recurses_into_submodules):
            for nested in filter(checkouts.is_checkout, found.checkouts):
                if stake.deletes:
                    self._add_nested(checkout, nested, Scope(nested), Files(True, True, path=nested, risk=stake.risk))
                elif os.path.isfile(f"{nested}/.git") or nested in project.submodules(top):
                    self._add_changes(self._checkout(nested), Changes(submodules=True, path=nested, risk=stake.risk))

    def _add_changed(
        self, checkout: LostCheckout, path: str, change: Change, risk: Risk, bystander: bool = False
    ) -> None:
        if (
            not os.path.lexists(path)
            or checkouts.is_folder(path)
            or checkouts.non_folder_above(path, checkout.git.folder)
        ):
            checkout.absent.add(path)
        else:
            checkout.add_file(path, risk, change.committed, bystander=bystander)

    def _add_staged(self, checkout: LostCheckout, path: str, change: Change, risk: Risk) -> None:
        if change.staged and change.unstaged and change.in_index:
            checkout.staged[path] = greater(risk, checkout.staged.get(path, (risk,))[0]), change.in_index

    def _add_obstacle(self, checkout: LostCheckout, path: str, risk: Risk) -> None:
        """To write a file, git deletes a folder of that name, or a file that has the name of one of its folders."""
        if path not in checkout.absent:
            return
        if above := checkouts.non_folder_above(path, checkout.git.folder):
            checkout.add_file(above, risk)
        elif checkouts.is_folder(path) and not checkouts.is_checkout(path):
            self._add_files(checkout, [Files(True, path=path, risk=risk)])

    def _cleaned(self, checkout: LostCheckout, stake: Cleaned) -> Iterator[Files]:
        git, options, prefix = checkout.git, stake.options, "Would remove "
        if stake.after_changes:
            found = self._list(checkout, [git.folder], ignored=False)
            if any(path.endswith("/.gitignore") for path in (*found.changed, *found.untracked)):
                options += ("-x",)  # What is ignored now may no longer be when git cleans.
        for line in os.fsdecode(git.run("clean", "--dry-run", *options, "--", *stake.pathspecs, cwd=stake.path)).split(
            "\n"
        ):
            if line.startswith(prefix):
                name = line.removeprefix(prefix)
                # git quotes an unusual name as C does, which Python reads as a bytes literal.
                name = os.fsdecode(ast.literal_eval("b" + name)) if name.startswith('"') else name
                yield Files(True, True, path=os.path.normpath(os.path.join(stake.path, name)), risk=stake.risk)

    def _add_worktree(self, checkout: LostCheckout, stake: Worktree) -> None:
        top = checkout.git.folder
        if not checkouts.is_linked_worktree(top) or top != stake.path:
            return
        found = self._add_files(checkout, [Files(True, True, path=top, risk=stake.risk)])
        for path, change in found.changed.items():
            self._add_staged(checkout, path, change, stake.risk)
        if stake.with_branch or not found.branch:
            self._refs.setdefault(top, []).append(Refs(("HEAD",), path=top, risk=stake.risk))
        for nested in filter(checkouts.is_checkout, found.checkouts):
            # The repositories of a worktree's submodules are deleted with it.
            goes_too = within(project.git_directory(nested), os.path.realpath(own_git_directory(top) or top))
            if goes_too and commits.has_unpushed(self._checkout(nested).git):
                self._loss.left_out.append(LeftOut(nested, "a submodule with commits that are not pushed", stake.risk))

    def _add_files(self, checkout: LostCheckout, stakes: list[Files]) -> Listing:
        top = checkout.git.folder
        found = self._list(checkout, [stake.path if within(stake.path, top) else top for stake in stakes], ignored=True)
        ignored, nested = set(found.ignored), set(found.checkouts)
        listed = sorted({*found.changed, *found.untracked, *ignored, *nested})
        for stake in stakes:
            scope = Scope(stake.path, stake.names, stake.spared, stake.copied_from)
            if stake.deletes:
                checkout.deleted[scope] = checkout.deleted.get(scope, True) and stake.risk != "certain"
            # An ignored file is not worth much time, unless the action is known to take it.
            risk_if_ignored: Risk = "certain" if stake.risk == "certain" else "unlikely"
            above = checkouts.folders_down_to(os.path.dirname(stake.path), top)
            if not ignored.isdisjoint(above) and not any(
                map(build_output.is_build_folder, above[: _depth(above, ignored)])
            ):
                self._walk(checkout, stake.path, scope, risk_if_ignored, stake)
            for path in _at_or_below(listed, stake.path):
                self._deadline.left()
                if path in ignored:
                    self._walk(checkout, path, scope, risk_if_ignored, stake)
                elif path in nested:
                    self._add_nested(checkout, path, scope, stake)
                elif scope.covers(path):
                    self._add_changed(checkout, path, found.changed.get(path, Change()), stake.risk)
        return found

    def _add_nested(self, outer: LostCheckout, top: str, scope: Scope, stake: Files) -> None:
        """A submodule, a worktree or another repository inside a checkout."""
        if not (scope.reaches(top) and checkouts.is_checkout(top)):
            return
        if not (stake.deletes and scope.covers(top) and checkouts.is_folder(f"{top}/.git")):
            self._add_files(self._checkout(top), [stake])
            return
        # Its history goes too, so it is saved as plain files, unless a new clone would be just the same.
        git = Git(top, self._env, self._deadline)
        found = listing.read(git, ignored=True)
        worth_keeping = build_output.without_build_output(git, found.ignored)
        if found.changed or found.untracked or found.checkouts or worth_keeping or commits.has_unpushed(git):
            skipped = {*found.ignored, f"{top}/.git/{SAVES_FOLDER}"} - set(worth_keeping)
            for path in self._files_below(top, lambda path: path not in skipped, outer, stake.risk):
                outer.add_file(path, stake.risk)

    def _walk(self, checkout: LostCheckout, start: str, scope: Scope, risk: Risk, stake: Files | None) -> None:
        """Add an ignored file, or the files in an ignored folder. With no stake, the action is not aimed at them."""

        def enters(path: str) -> bool:
            if not scope.reaches(path) or not checkouts.is_folder(path):
                return scope.covers(path) and not build_output.is_build_file(path)
            if build_output.is_build_folder(path):
                return False
            is_checkout = checkouts.is_checkout(path)
            if is_checkout and stake:
                self._add_nested(checkout, path, scope, stake)
            return not is_checkout

        for path in self._files_below(start, enters, checkout, risk):
            if scope.covers(path):
                checkout.add_file(path, risk, ignored=True, bystander=stake is None)

    def _files_below(
        self, start: str, wanted: Callable[[str], bool], checkout: LostCheckout, risk: Risk
    ) -> Iterator[str]:
        """Files, links and empty folders, until the checkout has more than a save can hold."""
        waiting = [start]
        while waiting:
            self._deadline.left()
            if not wanted(path := waiting.pop()):
                continue
            if len(checkout.files) > (MAX_PRECAUTION_FILES if risk == "unlikely" else MAX_FILES):
                self._loss.left_out.append(LeftOut(start, TOO_LARGE, risk))
                return
            try:
                names = os.listdir(path) if checkouts.is_folder(path) else []
            except OSError as error:
                self._loss.left_out.append(LeftOut(path, error.strerror or "unreadable", risk, failed=True))
                continue
            waiting += (f"{path}/{name}" for name in names)
            if not names:
                yield path


def _depth(folders: list[str], ignored: set[str]) -> int:
    """How many of the folders, which come innermost first, lie inside the ignored one."""
    return next(at for at, folder in enumerate(folders) if folder in ignored)


def _at_or_below(paths: list[str], start: str) -> list[str]:
    """Of sorted paths. The character after the slash is the digit zero."""
    at = bisect_left(paths, start)
    return (
        paths[at : at + 1] * (paths[at : at + 1] == [start])
        + paths[bisect_left(paths, start + "/") : bisect_left(paths, start + "0")]
    )
