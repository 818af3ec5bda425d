"""What a build or a tool makes again. If git ignores it, losing it is no loss."""

import os

from burnguard.git import Git
from burnguard.undo.checkouts import folders_down_to

_FOLDERS = frozenset(
    {
        *("node_modules", "dist", "target", "build", "_build", ".build", "coverage", "htmlcov", ".nyc_output"),
        *(".venv", "__pycache__", ".tox", ".nox", ".next", ".nuxt", ".svelte-kit", ".turbo", ".parcel-cache"),
        *(".gradle", ".dart_tool", "Pods", "DerivedData"),
    }
)
_MARKERS = ("CACHEDIR.TAG", "pyvenv.cfg")
_FILE_ENDINGS = (".pyc", ".o", ".class", ".tsbuildinfo", "/.eslintcache", "/.coverage", "/.DS_Store")
_ANY_NAME = "burn-asks-git-about-any-name"


def is_build_file(path: str) -> bool:
    return path.endswith(_FILE_ENDINGS)


def has_build_name(path: str, top: str) -> bool:
    return not _FOLDERS.isdisjoint(path[len(top) :].split("/")[:-1])


def is_build_folder(folder: str) -> bool:
    name = os.path.basename(folder)
    return name in _FOLDERS or name.endswith(".egg-info") or any(os.path.isfile(f"{folder}/{m}") for m in _MARKERS)


def without_build_output(git: Git, ignored: list[str]) -> list[str]:
    """Drop the build output from what git lists as ignored.

    Under a pattern such as `dist/*`, git lists the files and not the folder. But an ignored `.env` may also lie in a
    folder of source code that happens to be called `build`. So git is asked whether it ignores any name there.
    """
    top = git.folder
    kept = [path for path in ignored if not is_build_file(path) and not (os.path.isdir(path) and is_build_folder(path))]
    above = {folder for parent in set(map(os.path.dirname, kept)) for folder in folders_down_to(parent, top)}
    asked = [f"./{folder[len(top) + 1 :]}/{_ANY_NAME}" for folder in above if is_build_folder(folder)]
    if not asked:
        return kept
    answer = git.run(
        "check-ignore", "-z", "--stdin", "--no-index", input=os.fsencode("\0".join(asked)), may_find_nothing=True
    )
    whole = tuple(f"{top}/{path[2:].removesuffix(_ANY_NAME)}" for path in os.fsdecode(answer).split("\0")[:-1])
    return [path for path in kept if not path.startswith(whole)]
