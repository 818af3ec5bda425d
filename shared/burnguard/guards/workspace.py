"""Resolve paths, and tell whether they lie in the project, in a temporary folder or elsewhere.

A Workspace remembers what it has looked up on disk. Each action gets a new one, so that nothing in it is out of date.
"""

import os
from functools import cached_property

from burnguard.guards import project
from burnguard.guards.action import ActionContext
from burnguard.guards.placeholders import UNKNOWN, is_known, replace_placeholders

UNKNOWN_ROOT = "/" + UNKNOWN  # The root of every path whose start is not known.
MAX_FILE_BYTES = 4 << 20
_MAX_PATH = 4096
_MAX_LISTING_COST = 5000
_MAX_MATCHES = 200
_TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm", "/private/tmp", "/private/var/tmp")
_SYSTEM = ("/bin", "/boot", "/etc", "/lib", "/opt", "/sbin", "/srv", "/usr", "/usr/local", "/var", "/var/lib")


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def is_glob(text: str) -> bool:
    return "*" in text or "?" in text or "[" in text


def read_text(path: str) -> str | None:
    """A file's text, or None if it is too large to judge or is no regular file. Opening a pipe would hang."""
    try:
        if not os.path.isfile(path) or os.path.getsize(path) > MAX_FILE_BYTES:
            return None
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return file.read()
    except OSError:
        return None


def _is_link(path: str) -> bool:
    """Quicker than os.path.islink, which builds a whole stat result."""
    try:
        return bool(os.readlink(path))
    except OSError:
        return False


class Workspace:
    def __init__(self, context: ActionContext) -> None:
        self.context = context
        self.has_drives = os.name == "nt" or context.cwd[1:2] == ":"  # The paths are those of Windows.
        self.cwd = self.absolute(context.cwd, UNKNOWN_ROOT)
        self.own_places: list[tuple[str, str]] | None = None  # Self-protection's paths, once they are looked up.
        self._resolved: dict[str, str] = {}
        self._listing_cost = 0

    @cached_property
    def home(self) -> str:
        home = self.context.env.get("HOME") or self.context.env.get("USERPROFILE")
        return self.real(self.absolute(home, UNKNOWN_ROOT)) if home else "/home/" + UNKNOWN

    @cached_property
    def state(self) -> str:
        return self.real(self.absolute(self.context.state, self.cwd))

    @cached_property
    def checkouts(self) -> list[str]:
        """The project's folders. A home or system folder is no project, even if it is a repository."""
        cwd = self.real(self.cwd)
        top = project.worktree(cwd)
        if top and not within(self.home, top):
            return project.worktrees(top)
        return [] if within(self.home, cwd) or cwd in _SYSTEM or cwd in self.temporary else [cwd]

    @cached_property
    def temporary(self) -> list[str]:
        named = (self.context.env.get(name) for name in ("TMPDIR", "TEMP"))
        folders = [self.real(self.absolute(folder, UNKNOWN_ROOT)) for folder in named if folder]
        return [*_TEMPORARY, *(folder for folder in folders if not within(self.home, folder))]

    def absolute(self, word: str, cwd: str) -> str:
        """Join a path to `cwd`. This keeps `..` and a final slash, because their meaning depends on symlinks."""
        word = word[:_MAX_PATH].replace("\0", "")
        if not word.isascii():
            word = replace_placeholders(word.encode(errors="replace").decode(), UNKNOWN)
        if self.has_drives:
            word = self._windows_path(word, cwd)
        if word.startswith(("/", UNKNOWN)):
            return "/" + word.lstrip("/")
        return f"{cwd.rstrip('/')}/{word}"[:_MAX_PATH]

    def _windows_path(self, word: str, cwd: str) -> str:
        from burnguard.guards.paths import on_windows

        folders = (self.context.cwd, *(self.context.env.get(name, "") for name in ("HOME", "USERPROFILE", "TEMP")))
        word = on_windows(word, [])
        word = word if word.startswith(("/", UNKNOWN)) else f"{cwd.rstrip('/')}/{word}"[:_MAX_PATH]
        return on_windows(word, [on_windows(folder, []) for folder in folders])

    def given_path(self, word: str, cwd: str = "") -> str:
        """Make a path absolute that a tool call or a variable gives. No shell has expanded its `~`."""
        word = word.replace("\\", "/") if self.has_drives else word
        return self.absolute(self.home + word[1:] if word.partition("/")[0] == "~" else word, cwd or self.cwd)

    def entry(self, path: str) -> str:
        """The directory entry itself, which `rm` and `mv` act on: links are followed in all but the last name."""
        folder, _, name = path.rpartition("/")
        if name in ("", ".", ".."):
            return self._resolve_folder(path)
        return f"{self._resolve_folder(folder or '/').rstrip('/')}/{name}"

    def real(self, path: str) -> str:
        """The path with all its symlinks followed."""
        entry = self.entry(path)
        return self._resolve_folder(entry) if _is_link(entry) else entry

    def _resolve_folder(self, path: str) -> str:
        if path not in self._resolved:
            if path.startswith(UNKNOWN_ROOT):
                self._resolved[path] = UNKNOWN_ROOT + os.path.normpath(path[len(UNKNOWN_ROOT) :] or "/").rstrip("/.")
            elif path.count("/") > 64 or self.has_drives:
                self._resolved[path] = os.path.normpath(path).replace("\\", "/")
            elif path.endswith(("/", "/.", "/..")):
                self._resolved[path] = path if path == "/" else os.path.realpath(path)
            else:  # The paths of one action share most of their folders, so each is looked at once.
                entry = self.entry(path)
                self._resolved[path] = os.path.realpath(entry) if _is_link(entry) else entry
        return self._resolved[path]

    def expand_glob(self, path: str) -> list[str]:
        """The path itself and, for a glob, what it matches now. `.env*` also gives `.env`, which may not exist yet."""
        if not is_glob(path):
            return [path]
        from fnmatch import filter as matching

        found = [""] if is_known(path) else []
        for part in path.split("/")[1:]:
            if is_glob(part) and len(part) < 200:
                found = [
                    f"{folder}/{name}" for folder in found for name in matching(self._list_folder(folder, part), part)
                ]
                del found[_MAX_MATCHES:]
            else:
                found = [f"{folder}/{part}" for folder in found]
        folder, _, name = path.rpartition("/")
        stem = name.replace("*", "")
        return [path, *found, *([f"{folder}/{stem}"] if stem.strip(".") and name.endswith("*") else [])]

    def _list_folder(self, folder: str, pattern: str) -> list[str]:
        """List a folder, up to a limit for the whole action. `glob.glob` has none, and takes minutes on `/*/*/*/*`."""
        names = []
        self._listing_cost += 10
        try:
            with os.scandir(folder or "/") as entries:
                while self._listing_cost < _MAX_LISTING_COST and (entry := next(entries, None)):
                    self._listing_cost += 1
                    names.append(entry.name)
        except OSError:
            pass
        return names if pattern.startswith(".") else [name for name in names if not name.startswith(".")]

    def checkout_of(self, path: str) -> str | None:
        return max((top for top in self.checkouts if within(path, top)), key=len, default=None)

    def is_scratch(self, path: str) -> bool:
        """Whether the path is in a temporary folder, and is no part of a project or a home that lies there."""
        folder = max((each for each in self.temporary if within(path, each) and path != each), key=len, default=None)
        if folder is None or self.checkout_of(path) or any(within(top, path) for top in (*self.checkouts, self.home)):
            return False
        return not within(path, self.home) or within(folder, self.home)
