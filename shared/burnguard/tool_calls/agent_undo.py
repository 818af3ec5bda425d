"""An agent may run `burn undo`. That is judged as a write of each file that it would bring back."""

from collections.abc import Sequence

from burnguard.errors import BurnError
from burnguard.guards.action import Ruling, Write
from burnguard.guards.settings import settings_for
from burnguard.guards.stakes import Restore
from burnguard.guards.workspace import MAX_FILE_BYTES
from burnguard.policy import Policy
from burnguard.tool_calls.call import Caller
from burnguard.undo.choose import choose
from burnguard.undo.plan import Project

MAX_FILES = 3000  # Judging more would take too long for a hook.


def too_many(policy: Policy) -> list[Ruling]:
    """The ruling on the files that were not judged."""
    rule = "shell.unparsed"
    if policy.guards.mode == "off" or not settings_for(policy.guards).is_on(rule):
        return []
    reason = f"this would restore more than {MAX_FILES:,} files, which are too many to be judged"
    way_forward = "Name fewer paths, or ask the user to run it."
    return [Ruling(rule, "ask", "burn undo", reason, way_forward, policy.guards.mode == "enforce")]


def writes_of(caller: Caller, restores: Sequence[Restore]) -> list[Write]:
    return [write for restore in dict.fromkeys(restores) for write in _writes(caller, restore)]


def _writes(caller: Caller, restore: Restore) -> list[Write]:
    manifests = settings_for(caller.policy.guards).manifests
    try:
        project = Project(restore.folder, caller.env, caller.gateway.home)
        plan = choose(project, restore.words, lambda warning: None)
        writes = []
        for part in plan.checkouts if plan else ():
            for path, file, _ in (*part.files, *part.staged):
                # A manifest is judged by what changes in it. Other text is the person's own, and no new code.
                is_read = manifests.match(path) and file.size <= MAX_FILE_BYTES
                text = b"".join(project.store.get_each(file.chunks)).decode("utf-8-sig", "replace") if is_read else None
                writes.append(Write(path, text))
            writes += map(Write, part.committed)
    except BurnError:  # The command itself fails in the same way, and writes nothing.
        return []
    return writes
