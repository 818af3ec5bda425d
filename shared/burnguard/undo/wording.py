"""Saves and losses in a few words."""

import os
from collections.abc import Sequence

from burnguard.guards.paths import relative_path
from burnguard.guards.stakes import Risk
from burnguard.text import plural
from burnguard.undo.loss import LeftOut, Loss
from burnguard.undo.record import Save

_MAX_PATH = 20  # Characters. The line that tells of a save fits 80 columns.


def loss(lost: Loss, *risks: Risk) -> str:
    return _contents([_shown(path, lost.top) for path in lost.paths(*risks)], *lost.commits_and_stashes(*risks))


def save(saved: Save) -> str:
    paths = {os.fsdecode(file.path) for each in saved.checkouts for file in (*each.files, *each.staged)}
    refs = (os.fsdecode(ref.name) for each in saved.checkouts for ref in each.refs)
    branches = [name.removeprefix("refs/heads/") for name in refs if name.startswith("refs/heads/")]
    commits, stashes = saved.commits_and_stashes()
    of_branch = f" of {_short(branches[0], _MAX_PATH)}" if len(branches) == 1 and not stashes else ""
    return (_contents(sorted(paths), commits, stashes) or "nothing") + of_branch


def left_out(lost: Loss, missed: Sequence[LeftOut]) -> str:
    if not missed:
        return ""
    name = "the uncommitted work" if missed[0].path in lost.checkouts else _shown(missed[0].path, lost.top)
    more = f" and {len(missed) - 1:,} more" if missed[1:] else ""
    return f"{'the commits' if name.endswith('.git') else name}{more} ({missed[0].reason})"


def counted(commits: int, stashes: int) -> list[str]:
    return [plural(commits, "commit")] * bool(commits) + [plural(stashes, "stash", "stashes")] * bool(stashes)


def _contents(paths: Sequence[str], commits: int, stashes: int) -> str:
    parts = counted(commits, stashes)
    if paths and parts:
        return ", ".join([plural(len(paths), "file"), *parts[:-1]]) + f" and {parts[-1]}"
    if len(paths) > 1:
        return f"{_short(paths[0], _MAX_PATH)} and {plural(len(paths) - 1, 'more file')}"
    return _short(paths[0], 2 * _MAX_PATH - 4) if paths else " and ".join(parts)


def _shown(path: str, top: str) -> str:
    return relative_path(path, top)


def _short(path: str, most: int) -> str:
    return path if len(path) <= most else "…" + path[1 - most :]
