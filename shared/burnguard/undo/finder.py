"""Find the files at or below some paths that git does not have, in a repository and in those inside it."""

import os
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence

from burnguard.git import Deadline, Git
from burnguard.guards.own_files import SAVES_FOLDER
from burnguard.guards.stakes import Files, Risk
from burnguard.guards.workspace import within
from burnguard.undo import build_output, checkouts, commits, listing
from burnguard.undo.listing import Change, Listing
from burnguard.undo.loss import MAX_FILES, MAX_PRECAUTION_FILES, TOO_LARGE, LeftOut, Loss, LostCheckout, Scope


class Finder:
    """It adds what it finds to `loss`."""

    def __init__(self, loss: Loss, env: Mapping[str, str], deadline: Deadline) -> None:
        self.loss, self.deadline, self._env = loss, deadline, env
        self.whole_listings: dict[str, Listing] = {}  # By the top of each checkout.
        self._listed_with_ignored: set[str] = set()

    def checkout(self, top: str) -> LostCheckout:
        if top not in self.loss.checkouts:
            self.loss.checkouts[top] = LostCheckout(Git(top, self._env, self.deadline))
        return self.loss.checkouts[top]

    def listing_of(self, checkout: LostCheckout, paths: Sequence[str], *, ignored: bool) -> Listing:
        """It covers at least these paths, and has no build output among its ignored files."""
        git, top = checkout.git, checkout.git.folder
        found = self.whole_listings.get(top)
        if found is None or (ignored and top not in self._listed_with_ignored):
            pathspecs = listing.literal(top, paths)
            found = listing.read(git, pathspecs, ignored=ignored)
            found.ignored = build_output.without_build_output(git, found.ignored)
            if not pathspecs:
                self.whole_listings[top] = found
                self._listed_with_ignored.update([top] if ignored else [])
        checkout.head, checkout.branch = found.head, found.branch
        return found

    def add_files(self, checkout: LostCheckout, stakes: Sequence[Files]) -> Listing:
        top = checkout.git.folder
        paths = [stake.path if within(stake.path, top) else top for stake in stakes]
        found = self.listing_of(checkout, paths, ignored=True)
        ignored, nested = set(found.ignored), set(found.checkouts)
        listed = sorted({*found.changed, *found.untracked, *ignored, *nested})
        for stake in stakes:
            scope = Scope(stake.path, stake.names, stake.spared, stake.copied_from)
            if stake.deletes:
                checkout.deleted[scope] = checkout.deleted.get(scope, True) and stake.risk != "certain"
            if _lies_in_ignored_work(stake.path, top, ignored):
                self.add_ignored(checkout, stake.path, scope, stake)
            for path in _at_or_below(listed, stake.path):
                self.deadline.left()
                if path in nested and checkouts.is_checkout(path):
                    self.add_nested(checkout, path, scope, stake)
                elif path in ignored or path in nested:  # git does not look into a submodule that is not set up.
                    self.add_ignored(checkout, path, scope, stake)
                elif scope.covers(path):
                    checkout.add_changed(path, found.changed.get(path, Change()), stake.risk)
        return found

    def add_nested(self, outer: LostCheckout, top: str, scope: Scope, stake: Files) -> None:
        """A submodule, a worktree or another repository inside a checkout."""
        if not scope.reaches(top):
            return
        if not (stake.deletes and scope.covers(top) and checkouts.is_folder(f"{top}/.git")):
            self.add_files(self.checkout(top), [stake])
            return
        # Its history goes too, so it is saved as plain files, unless a new clone would be just the same.
        git = Git(top, self._env, self.deadline)
        found = listing.read(git, ignored=True)
        worth_keeping = build_output.without_build_output(git, found.ignored)
        if found.changed or found.untracked or found.checkouts or worth_keeping or commits.has_unpushed(git):
            skipped = {*found.ignored, f"{top}/.git/{SAVES_FOLDER}"} - set(worth_keeping)
            for path in self._walk(top, lambda path: path not in skipped, outer, stake.risk):
                outer.add_file(path, stake.risk)

    def add_ignored(self, checkout: LostCheckout, start: str, scope: Scope, stake: Files | None) -> None:
        """An ignored file, or the files in an ignored folder. With no stake, the action is not aimed at them."""
        # Ignored files may be huge, so they are worth little time unless the action is known to take them.
        risk: Risk = "certain" if stake and stake.risk == "certain" else "unlikely"

        def is_wanted(path: str) -> bool:
            if not (scope.reaches(path) and checkouts.is_folder(path)):
                return scope.covers(path) and not build_output.is_build_file(path)
            if build_output.is_build_folder(path):
                return False
            is_checkout = checkouts.is_checkout(path)
            if is_checkout and stake:
                self.add_nested(checkout, path, scope, stake)
            return not is_checkout

        for path in self._walk(start, is_wanted, checkout, risk):
            if scope.covers(path):
                checkout.add_file(path, risk, ignored=True, bystander=stake is None)

    def _walk(self, start: str, is_wanted: Callable[[str], bool], checkout: LostCheckout, risk: Risk) -> Iterator[str]:
        """Files, links and empty folders, until the checkout has more than a save can hold."""
        waiting = [start]
        while waiting:
            self.deadline.left()
            if not is_wanted(path := waiting.pop()):
                continue
            if len(checkout.files) > (MAX_PRECAUTION_FILES if risk == "unlikely" else MAX_FILES):
                self.loss.left_out.append(LeftOut(start, TOO_LARGE, risk))
                return
            try:
                names = os.listdir(path) if checkouts.is_folder(path) else []
            except OSError as error:
                self.loss.left_out.append(LeftOut(path, error.strerror or "unreadable", risk, failed=True))
                continue
            waiting += (f"{path}/{name}" for name in names)
            if not names:
                yield path


def _lies_in_ignored_work(path: str, top: str, ignored: set[str]) -> bool:
    """Whether a folder above the path is ignored whole, with no build folder in between."""
    for folder in checkouts.folders_down_to(os.path.dirname(path), top):
        if folder in ignored:
            between = checkouts.folders_down_to(os.path.dirname(path), folder)
            return not any(map(build_output.is_build_folder, between))
    return False


def _at_or_below(paths: list[str], start: str) -> list[str]:
    """Of sorted paths. The character that sorts after the slash is the digit zero."""
    itself = paths[bisect_left(paths, start) : bisect_left(paths, start + "\0")]
    return itself + paths[bisect_left(paths, start + "/") : bisect_left(paths, start + "0")]
