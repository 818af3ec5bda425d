"""Which checkout a path belongs to, and where that checkout's saves are kept. Nothing here runs git."""

import os
import stat
from collections.abc import Mapping

from burnguard.git_pointers import own_git_directory
from burnguard.guards import project
from burnguard.guards.paths import in_true_case, is_drive, joined, real_path, spelled
from burnguard.guards.workspace import within
from burnguard.platforms import user_folder
from burnguard.undo import disk


def home_of(env: Mapping[str, str]) -> str:
    return real_path(os.path.expanduser(user_folder(env)))


def checkout_of(folder: str, home: str) -> str | None:
    """The top of the checkout that holds a folder. The home folder, those above it and a whole drive are none."""
    top = project.worktree(spelled(folder))
    if top is None or within(home, top) or is_drive(top):
        return None
    return top if is_checkout(top) else checkout_of(os.path.dirname(top), home)


def is_checkout(top: str) -> bool:
    own = is_folder(top) and own_git_directory(top)
    return bool(own) and os.path.isfile(f"{own}/HEAD") and os.path.isdir(f"{project.git_directory(top)}/objects")


def is_linked_worktree(top: str) -> bool:
    return os.path.isfile(f"{own_git_directory(top)}/commondir")


def outermost(top: str, home: str) -> str:
    """For a submodule, the checkout of the project that it is part of. Any other checkout stands for itself."""
    outer = checkout_of(os.path.dirname(top), home)
    if outer and project.git_directory(top).startswith(project.git_directory(outer) + "/"):
        return outermost(outer, home)
    return top


def repository_of(top: str, home: str) -> str:
    """The git directory that keeps a checkout's saves."""
    return project.git_directory(outermost(top, home))


def entry_of(path: str) -> str:
    """The path with the links followed in all but its last name, and with each name in the case that git has."""
    folder, name = os.path.split(path)
    return in_true_case(joined(real_path(folder), name))


def is_folder(path: str) -> bool:
    """A link to a folder is none."""
    try:
        return stat.S_ISDIR(disk.status_of(path).mode)
    except OSError:
        return False


def non_folder_above(path: str, top: str) -> str | None:
    """The file or link that stands where the path needs a folder, if one does."""
    folder = top
    for name in path[len(top) + 1 :].split("/")[:-1]:
        folder = f"{folder}/{name}"
        if not is_folder(folder):
            return folder if os.path.lexists(folder) else None
    return None


def folders_down_to(folder: str, top: str = "") -> list[str]:
    """The folder and those above it, without `top` and the root."""
    found = []
    while len(folder) > len(top) and (parent := os.path.dirname(folder)) != folder:
        found.append(folder)
        folder = parent
    return found
