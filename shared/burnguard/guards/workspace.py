"""Resolve paths, and tell whether they lie in the project, in a temporary folder or elsewhere.

A Workspace remembers what it has looked up on disk. Each action gets a new one, so that nothing in it is out of date.
"""

import os
import re
from functools import cached_property, lru_cache

from burnguard.guards import project
from burnguard.guards.action import ActionContext
from burnguard.guards.paths import absolute_on_windows, has_drive, normal_path, on_windows, real_path, root_of
from burnguard.guards.placeholders import UNKNOWN, is_known, replace_placeholders

UNKNOWN_ROOT = "/" + UNKNOWN  # The root of every path whose start is not known.
MAX_FILE_BYTES = 4 << 20
_MAX_PATH = 4096
_MAX_LISTING_COST = 5000
_MAX_MATCHES = 200
_TEMPORARY = ("/tmp", "/var/tmp", "/dev/shm", "/private/tmp", "/private/var/tmp")
_WINDOWS_TEMPORARY = ("C:/Windows/Temp", "C:/Temp", "C:/temp", "C:/tmp")
WINDOWS_SYSTEM = (
    r"(?i)(?:/mnt/[a-z]|[a-z]:)(?:/|/Users(?:/[^/]+)?|/(?:Windows|Program Files[^/]*|ProgramData)(?:/.*)?)?"
)
_SYSTEM = (
    "/bin /boot /etc /lib /opt /sbin /srv /usr /usr/local /var /var/lib "
    # On macOS, /etc and /var are links into /private.
    "/private /private/etc /private/var /Applications /Library /System /Volumes"
).split()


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


def is_link(path: str) -> bool:
    """Quicker than os.path.islink, which builds a whole stat result. A junction on Windows counts too."""
    try:
        return bool(os.readlink(path))
    except OSError:
        return False


def _usual_folder(path: str) -> str | None:
    """The real path of a folder that every action asks about. One look tells whether it is still the same folder."""
    try:
        found = os.stat(path)
    except OSError:
        return None
    return _real_path_of(path, found.st_dev, found.st_ino, found.st_ctime_ns)


@lru_cache(maxsize=64)
def _real_path_of(path: str, *stamp: int) -> str:
    return real_path(path)


class Workspace:
    def __init__(self, context: ActionContext) -> None:
        self.context = context
        # Whether the paths are those of Windows. A command in a container starts at the root of its own system.
        self.has_drives = has_drive(context.cwd) or (os.name == "nt" and context.cwd != "/")
        self.cwd = self.absolute(context.cwd, UNKNOWN_ROOT)
        self.own_places: list[tuple[str, str, str]] | None = None  # Self-protection's paths, once they are looked up.
        self._resolved: dict[str, str] = {}
        self._real: dict[str, str] = {}
        self._listing_cost = 0
        env = context.env
        self._named_home = (self.has_drives and env.get("USERPROFILE")) or env.get("HOME") or env.get("USERPROFILE")

    @cached_property
    def home(self) -> str:
        home = self._named_home
        return self._resolve_folder(self.absolute(home, UNKNOWN_ROOT)) if home else "/home/" + UNKNOWN

    @cached_property
    def state(self) -> str:
        return self._resolve_folder(self.absolute(self.context.state, self.cwd))

    @cached_property
    def own_checkout(self) -> str | None:
        """The project's folder in which the action happens. A home or system folder is none, even as a repository."""
        cwd = self._resolve_folder(self.cwd)
        top = project.worktree(cwd)
        if top and not within(self.home, top):
            return top
        is_system = cwd in _SYSTEM or (self.has_drives and re.fullmatch(WINDOWS_SYSTEM, cwd))
        return None if within(self.home, cwd) or is_system or cwd in self.temporary else cwd

    @cached_property
    def checkouts(self) -> list[str]:
        """That folder, and the other worktrees of its repository."""
        return project.worktrees(self.own_checkout) if self.own_checkout else []

    @cached_property
    def temporary(self) -> tuple[str, ...]:
        env = self.context.env
        named = [self.absolute(env[name], UNKNOWN_ROOT) for name in ("TMPDIR", "TEMP") if env.get(name)]
        if self.has_drives:
            named += _WINDOWS_TEMPORARY
        if not named:
            return _TEMPORARY
        folders = {*map(self.real, named), *(folder.rstrip("/") for folder in named)}
        return *_TEMPORARY, *(folder for folder in folders if not within(self.home, folder))

    def absolute(self, word: str, cwd: str) -> str:
        """Join a path to `cwd`. This keeps `..` and a final slash, because their meaning depends on symlinks."""
        word = word[:_MAX_PATH].replace("\0", "")
        if not word.isascii():
            word = replace_placeholders(word.encode(errors="replace").decode(), UNKNOWN)
        if self.has_drives and not word.startswith((UNKNOWN, UNKNOWN_ROOT)):
            return absolute_on_windows(word, cwd, *self._windows_folders)[:_MAX_PATH]
        if word.startswith(("/", UNKNOWN)):
            return "/" + word.lstrip("/")
        return f"{cwd.rstrip('/')}/{word}"[:_MAX_PATH]

    @cached_property
    def _windows_folders(self) -> tuple[list[str], str]:
        """The folders that the host has named, and among them the temporary one. A drive may stand for a share."""
        env = self.context.env
        named = (self.context.cwd, self.context.state, *(env.get(name, "") for name in ("USERPROFILE", "HOME", "TEMP")))
        folders = [on_windows(folder) for folder in named]
        return [*folders, *map(real_path, folders[:1] * (os.name == "nt"))], folders[-1].rstrip("/")

    def given_path(self, word: str, cwd: str = "") -> str:
        """Make a path absolute that a tool call or a variable gives. No shell has expanded its `~`."""
        word = word.replace("\\", "/") if self.has_drives else word
        return self.absolute(self.home + word[1:] if word.partition("/")[0] == "~" else word, cwd or self.cwd)

    def entry(self, path: str) -> str:
        """The directory entry itself, which `rm` and `mv` act on: links are followed in all but the last name."""
        folder, _, name = path.rpartition("/")
        if name in ("", ".", "..") or (self.has_drives and (root_of(path) == path or not is_link(path))):
            return self._resolve_folder(path)
        return f"{self._resolve_folder(folder or '/').rstrip('/')}/{name}"

    def real(self, path: str) -> str:
        """The path with all its symlinks followed."""
        if (real := self._real.get(path)) is None:
            entry = self.entry(path)
            real = self._real[path] = self._resolve_folder(entry) if is_link(entry) else entry
        return real

    def _resolve_folder(self, path: str) -> str:
        if path not in self._resolved:
            if path.startswith(UNKNOWN_ROOT):
                self._resolved[path] = UNKNOWN_ROOT + normal_path(path[len(UNKNOWN_ROOT) :] or "/").rstrip("/.")
            elif path.count("/") > 64 or (self.has_drives and not (os.name == "nt" and root_of(path))):
                self._resolved[path] = normal_path(path)
            elif path in (self.cwd, self.context.state, self._named_home) and (real := _usual_folder(path)):
                self._resolved[path] = real
            elif self.has_drives or path.endswith(("/", "/.", "/..")):
                self._resolved[path] = path if path == "/" else real_path(path)
            else:  # The paths of one action share most of their folders, so each is looked at once.
                entry = self.entry(path)
                self._resolved[path] = real_path(entry) if is_link(entry) else entry
        return self._resolved[path]

    def expand_glob(self, path: str) -> list[str]:
        """The path itself and, for a glob, what it matches now. `.env*` also gives `.env`, which may not exist yet."""
        if not is_glob(path):
            return [path]
        from fnmatch import filter as matching

        root, *parts = path.split("/")
        found = [root] if is_known(path) else []
        for part in parts:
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
            with os.scandir(folder + "/") as entries:
                while self._listing_cost < _MAX_LISTING_COST and (entry := next(entries, None)):
                    self._listing_cost += 1
                    names.append(entry.name)
        except OSError:
            pass
        return names if pattern.startswith(".") else [name for name in names if not name.startswith(".")]

    def checkout_of(self, path: str) -> str | None:
        holder = None
        for top in self.checkouts:
            if within(path, top) and len(top) >= len(holder or ""):
                holder = top
        return holder

    def is_scratch(self, path: str) -> bool:
        """Whether the path is in a temporary folder, and is no part of a project or a home that lies there."""
        if not path.startswith(self.temporary):
            return False
        folder = max((each for each in self.temporary if within(path, each) and path != each), key=len, default=None)
        if folder is None or self.checkout_of(path) or any(within(top, path) for top in (*self.checkouts, self.home)):
            return False
        return not within(path, self.home) or within(folder, self.home)
