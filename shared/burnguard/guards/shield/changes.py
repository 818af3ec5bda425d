"""Judge a change to a file that the config shield covers."""

import re

from burnguard.guards import package_manifests, presets
from burnguard.guards.placeholders import UNKNOWN, is_known
from burnguard.guards.review import Review, Texts
from burnguard.guards.shield import comparison, documents, scripts


def check(
    review: Review, path: str, name: str | None, manifest: str | None, texts: Texts | None, *, removed: bool
) -> None:
    """`name` is the protected name that the path matches, and `manifest` the name of the manifest that it is."""
    settings = review.settings
    review.capabilities.add("config.modify")
    if written := settings.written_files.match(path, review.workspace.home) or (settings.lock_manifests and manifest):
        review.flag_for_policy("config.protected", written, path, texts()[1] if texts else UNKNOWN)
        return
    if removed and name in presets.LOCKFILES.split():  # The package manager makes it again, and git or undo has it.
        return
    before, after = texts() if texts and review.has_time_to_compare else (UNKNOWN, UNKNOWN)
    is_visible = is_known(before) and is_known(after)
    if name:
        if not (is_visible and name in presets.SETTINGS.split() and _only_tightens(path, before, after)):
            review.flag("config.protected", name, path, text=after or UNKNOWN)
    elif not (is_known(after) and package_manifests.keeps_checks(str(manifest), before, after)):
        review.flag("config.manifest", str(manifest), path, text=after or UNKNOWN)


def check_git_file(review: Review, path: str, texts: Texts | None) -> None:
    """A change to a git hook, or to git's settings. Of those, only what could switch hooks off counts."""
    before, after = texts() if texts else (UNKNOWN, UNKNOWN)
    if path.endswith("/.git/config") and is_known(before + after) and after.strip():
        changed = set(before.splitlines()) ^ set(after.splitlines())
        if "hookspath" not in before.lower() and not re.search(r"(?i)hook|include|path|alias|!", "".join(changed)):
            return
    review.flag("git.hook.bypass", review.actor, path, text=after or UNKNOWN)


def _only_tightens(path: str, before: str, after: str) -> bool:
    file = path.rpartition("/")[2].lower()
    if re.search(r"\.[cm]?[jt]s$", file):
        is_readable = re.search("eslint|stylelint", file) and len(before) + len(after) <= documents.MAX_CHARACTERS
        return bool(is_readable) and not scripts.loosens(before, after)
    try:
        old, new = documents.read(file, before), documents.read(file, after)
        found = set(comparison.changes(old, new))
    except documents.UNREADABLE:
        return False
    # With no values before or after, burn has understood nothing of the change.
    return found <= {"stricter", "neutral"} and bool(found or old)
