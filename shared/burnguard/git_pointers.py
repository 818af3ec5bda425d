"""The files in which git keeps a path, such as the `.git` file of a linked worktree or a submodule."""

import os
import stat


def own_git_directory(top: str) -> str | None:
    """The git directory that holds a checkout's HEAD. None if `top` is not the top of a checkout."""
    path = f"{top}{os.sep}.git"
    try:
        is_file = stat.S_ISREG(os.stat(path).st_mode)
    except (OSError, ValueError):
        return None
    return pointed_at(path) if is_file else path


def pointed_at(file: str) -> str | None:
    """The path that one of these files holds. A relative one is taken from the file's folder."""
    if not os.path.isfile(file):  # Opening a named pipe would wait for ever.
        return None
    try:
        with open(file, "rb") as pointer:
            path = os.fsdecode(pointer.readline(4096)).strip().removeprefix("gitdir: ")
    except OSError:
        return None
    return None if "\0" in path else os.path.join(os.path.dirname(file), path)
