"""Match rules against a change to a file. Paths here are absolute."""

import glob
import os
import re
from functools import lru_cache

from burnguard.guards import project, rulebooks, secrets
from burnguard.guards.globs import Globs
from burnguard.guards.review import Review
from burnguard.guards.rulebooks.schema import Change, Place, Rule
from burnguard.guards.workspace import WINDOWS_SYSTEM, Workspace, is_glob, read_text, within

_SYSTEM_TREES = "/bin /boot /dev /etc /lib /lib32 /lib64 /root /sbin /usr /var /System /Library /Applications /private"
_SYSTEM_FOLDERS = "/ /home /Users /opt /srv /mnt /media /Volumes /nix /snap"

_globs = lru_cache(maxsize=256)(Globs)


def check(review: Review, path: str, change: Change, secret: str | None) -> None:
    """`secret` is the entry in the table of secrets that the path matches, if any."""
    workspace = review.workspace
    if change in ("delete", "overwrite") and _loses_nothing(review, path, change):
        return
    is_secret = secret and os.path.isfile(path) and not secrets.is_seen_to_be_harmless(path)
    places = {_place(workspace, path), *(["secret"] if is_secret else [])}
    for rule in rulebooks.for_changes(review):
        if change in rule.changes and review.settings.is_on(rule.id) and _covers(rule, path, places, workspace.home):
            if "secret" not in rule.places or not project.is_committed(path):  # As a key for tests may be.
                review.add(rule.ruling(secret if secret and "secret" in rule.places else review.actor), path)
            return


def _loses_nothing(review: Review, path: str, change: Change) -> bool:
    if not os.path.lexists(path):
        return change == "overwrite" or path in review.written
    if os.path.islink(path) or not os.path.isfile(path) or not os.path.getsize(path) or path in review.copied:
        return True
    # A backup beside it, such as .env.bak, keeps what is overwritten. A glob that deletes may take that too.
    backups = review.workspace.expand_glob(glob.escape(path) + "?*")[1:] if change == "overwrite" else []
    text = read_text(path) if backups else None
    return text is not None and any(read_text(each) == text for each in backups[:16] if not os.path.islink(each))


def _covers(rule: Rule, path: str, places: set[str], home: str) -> bool:
    return (
        (not rule.places or not places.isdisjoint(rule.places))
        and (not rule.paths or _matches(rule.paths, path, home))
        and not _matches(rule.unless_paths, path, home)
    )


def _matches(patterns: tuple[str, ...], path: str, home: str) -> bool:
    """Unlike in a policy, a `*` in a pattern that starts with `~/` stays within one name."""
    for pattern in patterns:
        is_shallow = pattern.startswith("~/") and "**" not in pattern
        is_too_deep = is_shallow and path[len(home) :].count("/") > pattern.count("/")
        if not is_too_deep and _globs((pattern,)).match(path, home):
            return True
    return False


def _place(workspace: Workspace, path: str) -> Place:
    if workspace.checkout_of(path):
        return "project"
    if within(path, workspace.home):
        return "home"
    folder = path.rpartition("/")[0] or "/" if is_glob(path.rpartition("/")[2]) else path
    is_system = folder in _SYSTEM_FOLDERS.split() or any(within(path, tree) for tree in _SYSTEM_TREES.split())
    is_system = is_system or re.fullmatch(WINDOWS_SYSTEM, folder) is not None
    return "system" if is_system or within(workspace.home, path) or os.path.dirname(path) == "/home" else "elsewhere"
