"""Names and globs, as in `protectedFiles`, `protectedDirectories` and `unprotect`."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from burnguard.guards.paths import is_absolute, root_of
from burnguard.guards.workspace import is_glob

_MAX_BRACES = 64


def folded(path: str) -> str:
    """One spelling for names that most Macs take for one file: in any case, and with accents joined or apart.

    A no-break space, as in a name that was copied from a web page, also stands for a plain one.
    """
    if path.isascii():
        return path.lower()
    from unicodedata import normalize

    return re.sub(r"\s", " ", normalize("NFC", path.lower()))


class Globs:
    """Patterns that match the last whole names of a path. Both are `folded` first."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self.patterns = tuple(dict.fromkeys(patterns))
        self._names: dict[str, str] = {}  # Plain file names, each with the pattern as it was written.
        # For the rest: a literal piece, the glob, the glob with each `**` matching no folder, and the pattern.
        self._globs: list[tuple[str, str, str, str]] = []
        for pattern in self.patterns:
            glob = folded(pattern).replace("\\", "/").removeprefix("./").removeprefix("**/").rstrip("/")
            if "/" not in glob and not is_glob(glob):
                self._names[glob] = pattern
            elif glob:
                # A literal piece rules out nearly every path before fnmatch compiles anything.
                literal = "" if "?" in glob or "[" in glob else max(glob.replace("/", "*").split("*"), key=len)
                self._globs.append((literal.lstrip("~"), glob, glob.replace("/**/", "/"), pattern))

    def match(self, path: str, home: str = "~") -> str | None:
        """The pattern that matches, as it was written."""
        path = folded(path)
        name = path.rpartition("/")[2]
        if name in self._names:
            return self._names[name]
        for literal, deep, shallow, pattern in self._globs:
            if literal in path and (_matches(deep, path, home) or (deep != shallow and _matches(shallow, path, home))):
                return pattern
        return None

    def match_above(self, path: str, top: str, home: str) -> str | None:
        """Match the path or a folder that holds it.

        At or above the checkout's `top`, only an absolute pattern counts: `build` does not mean /build/project.
        """
        while path and self.patterns:
            found = self.match(path, home)
            if found and (len(path) > len(top) or is_absolute(found) or found.startswith("~/")):
                return found
            path = path.rpartition("/")[0]
        return None


def _matches(glob: str, path: str, home: str) -> bool:
    if glob.startswith("~/"):
        home = folded(home)
        return path.startswith(home + "/") and fnmatchcase(path[len(home) :], glob[1:])
    if is_absolute(glob):  # On Windows, a pattern with no drive holds for every drive.
        return fnmatchcase(path if root_of(glob) else path[len(root_of(path)) :], glob)
    if "**" in glob:
        return fnmatchcase(path, "*/" + glob)
    return fnmatchcase("/".join(path.split("/")[-glob.count("/") - 1 :]), glob)


def braces(text: str) -> list[str]:
    """Expand braces as the shell does: `a.{b,c}` gives `a.b` and `a.c`."""
    done: list[str] = []
    waiting = [text]
    while waiting and len(done) + len(waiting) <= _MAX_BRACES and len(text) < 4096:
        text = waiting.pop()
        groups = re.finditer(r"""'[^']*+'|"[^"]*+"|\\.|\$\{|\{([^{}'",]*+,[^{}'"]*+)\}""", text)
        if group := next((each for each in groups if each[1]), None):
            waiting += [text[: group.start()] + part + text[group.end() :] for part in group[1].split(",")[::-1]]
        else:
            done.append(text)
    return done + waiting[::-1]
