"""A project's name across machines: its git remote, without credentials."""

import os
import re
from contextlib import suppress
from pathlib import Path

from burnguard.git import Deadline, Git, GitError, OutOfTime
from burnguard.store import caches

_MOST_REMEMBERED = 1000
_URL = re.compile(r"[a-z][a-z0-9+.-]*://(?:.*@)?([^/:@]+)(?::\d*)?/([^?#]*)", re.I)
_SCP_STYLE = re.compile(r"(?:.*@)?([^/\\:@]{2,}):(?!:)([^?#]*)")


def name_of_remote(remote: str) -> str:
    """Such as github.com/acme/shop, whether it is reached by SSH or HTTPS. Empty for a remote that is a folder."""
    found = _URL.match(remote) if "://" in remote else _SCP_STYLE.match(remote)
    return f"{found[1].lower()}/{found[2].strip('/').removesuffix('.git')}" if found else ""


def name_of(folder: str) -> str:
    """A project with no remote goes by its folder's name."""
    remotes: dict[str, str] = {}
    with suppress(GitError, OutOfTime, OSError):
        git = Git(folder, os.environ, Deadline(2))
        listed = git.read_objects("config", "--local", "--get-regexp", r"^remote\..*\.url$").decode(errors="replace")
        remotes = dict(line.partition(" ")[::2] for line in listed.splitlines())
    remote = remotes.get("remote.origin.url") or next(iter(remotes.values()), "")
    return name_of_remote(remote) or os.path.basename(folder)


def names(home: Path, folders: set[str]) -> dict[str, str]:
    """They are remembered, so that a checkout keeps its name after it has been deleted."""
    file = home / "cache" / "projects"
    known = caches.load(file, dict[str, str]) or {}
    found = {
        folder: name_of(folder) if os.path.isdir(folder) else known.get(folder, os.path.basename(folder))
        for folder in folders
    }
    if not found.items() <= known.items():
        caches.save(file, dict(list((known | found).items())[-_MOST_REMEMBERED:]))
    return found
