"""Find the checkout that each stake lies in, with its globs expanded. Nothing here runs git."""

import glob
import os
from collections.abc import Iterator
from functools import cache

from msgspec.structs import replace

from burnguard.git import Deadline, OutOfTime
from burnguard.guards.paths import in_true_case, real_path, root_of, spelled
from burnguard.guards.stakes import ANY_NAME, Files, Stake
from burnguard.guards.workspace import is_glob, within
from burnguard.undo import checkouts


def placed(given: Stake, home: str, deadline: Deadline) -> Iterator[tuple[str, Stake]]:
    """The stake at each path that it may mean, with the top of the checkout that holds that path."""

    @cache
    def top_of(folder: str) -> str | None:
        return checkouts.checkout_of(folder, home) if os.path.isdir(folder) else None

    for stake in _expanded(given, deadline):
        path = stake.path
        if not isinstance(stake, Files):
            path = in_true_case(real_path(path))
            top = top_of(path)
        elif not checkouts.is_folder(path := checkouts.entry_of(path)):
            top = top_of(os.path.dirname(path))
        elif not stake.tree:
            continue
        elif stake.deletes and stake.names in ((), (ANY_NAME,)) and not checkouts.is_linked_worktree(path):
            # A repository that is deleted whole cannot keep its own save, so the one around it does.
            top = top_of(os.path.dirname(path)) or (top_of(path) if stake.names else None)
        else:
            top = top_of(path)
        if top and not (isinstance(stake, Files) and within(path, f"{top}/.git")):
            yield top, replace(stake, path=path, pattern="")


def _expanded(stake: Stake, deadline: Deadline) -> Iterator[Stake]:
    """The guards cannot tell a glob from a quoted name, so each part of a path counts as both."""
    if os.path.lexists(stake.path):
        yield stake
    if not stake.pattern:
        return
    root = root_of(stake.pattern)
    parts, found = stake.pattern[len(root) :].split("/"), [root + "/"]
    try:
        for part in filter(None, parts):
            below: list[str] = []
            for folder in found:
                deadline.left()
                names = glob.glob(part, root_dir=folder) if is_glob(part) else []
                below += (f"{folder.rstrip('/')}/{name}" for name in dict.fromkeys([part, *names]))
            found = [path for path in below if os.path.lexists(path)]
    except OutOfTime:  # Then all that lies below the folders reached so far is at stake.
        above = spelled(os.path.commonpath(found))
        yield replace(stake, path=above, tree=True, names=(ANY_NAME,)) if isinstance(stake, Files) else stake
        return
    yield from (replace(stake, path=path) for path in found if path != stake.path)
