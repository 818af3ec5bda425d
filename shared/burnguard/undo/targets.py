"""Find the checkout that each stake lies in, with its globs expanded. Nothing here runs git."""

import glob
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from msgspec.structs import replace

from burnguard.guards.stakes import ANY_NAME, Files, Stake
from burnguard.guards.workspace import within
from burnguard.undo import checkouts
from burnguard.undo.git import Deadline, OutOfTime


def placed(stake: Stake, home: str, deadline: Deadline) -> Iterator[tuple[str, Stake]]:
    """The stake at each path that it may mean, with the top of the checkout that holds that path."""

    @cache
    def top_of(folder: str) -> str | None:
        return checkouts.checkout_of(folder, home) if os.path.isdir(folder) else None

    for path in _matches(stake, deadline):
        if not isinstance(stake, Files):
            path = os.path.realpath(path)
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


def _matches(stake: Stake, deadline: Deadline) -> list[str]:
    """The guards cannot tell a glob from a quoted name, so a path counts as both. So do brackets within a glob."""
    found = {stake.path: None} if os.path.lexists(stake.path) else {}
    patterns = {stake.pattern, stake.pattern.replace("[[]", "[").replace("[", "[[]")} if stake.pattern else ()
    with suppress(OutOfTime):  # The next step runs out of time too, and reports it.
        for pattern in sorted(patterns):
            for path in glob.iglob(pattern):
                found[path] = None
                deadline.left()
    return list(found)
