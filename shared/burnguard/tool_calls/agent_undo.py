"""An agent may run `burn undo`. That is judged as a write of each file that it would bring back."""

from collections.abc import Sequence

from burnguard.errors import BurnError
from burnguard.guards.action import Write
from burnguard.guards.settings import settings_for
from burnguard.guards.stakes import Restore
from burnguard.guards.workspace import MAX_FILE_BYTES
from burnguard.tool_calls.call import Caller
from burnguard.undo.choose import choose
from burnguard.undo.plan import Project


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
