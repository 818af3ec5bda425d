"""Save a project's uncommitted work at each prompt, so that a script which burn cannot read cannot destroy it either.

It runs in the worker or in a process of its own, and no prompt waits for it.
"""

import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress

from burnguard.errors import BurnError
from burnguard.gateway import Gateway
from burnguard.guards.project import worktree
from burnguard.guards.stakes import Uncommitted
from burnguard.store import error_log
from burnguard.tool_calls.call import Caller

_SECONDS_TO_LOOK = 3.0
_SECONDS_TO_WRITE = 1.5  # A tool call's save may be waiting for the lock.


def start(caller: Caller, later: Callable[[str, Iterator[None], float], None] | None) -> None:
    """`later` schedules work in the worker, if there is one."""
    guards, gateway = caller.policy.guards, caller.gateway
    folders = [folder for folder in dict.fromkeys((caller.root, worktree(caller.cwd))) if folder and worktree(folder)]
    if not (folders and guards.undo and guards.mode != "off"):
        return
    if later:
        later(f"save {folders}", _as_chore(gateway, caller, folders), 0)
        return
    from burnguard.gateway import detached

    with suppress(OSError):
        detached.start_module(__name__, gateway.home, ascii(caller.session), caller.host, *folders)


def _as_chore(gateway: Gateway, caller: Caller, folders: Sequence[str]) -> Iterator[None]:
    save_now(gateway, caller.session, caller.host, folders, caller.env)
    yield


def save_now(gateway: Gateway, session: str, host: str, folders: Sequence[str], env: Mapping[str, str]) -> None:
    from burnguard.git import Deadline
    from burnguard.tool_calls.saving import saved_event
    from burnguard.undo import retention, save
    from burnguard.undo.store import Store
    from burnguard.undo.survey import survey

    stakes = [Uncommitted(deletes=True, aimed=True, path=folder, risk="unlikely") for folder in folders]
    for loss in survey(stakes, env, Deadline(_SECONDS_TO_LOOK))[0]:
        loss.trim()
        if not (loss.has("unlikely") or loss.left_out):
            continue
        store = Store(loss.repository, gateway.home)
        # Nobody hears of a failure here. The next destructive command meets it too, and says so.
        with suppress(BurnError, OSError):
            with store.changing(_SECONDS_TO_LOOK):
                written = save.write(store, loss, "prompt", loss.top, gateway.clock(), Deadline(_SECONDS_TO_WRITE))
            if not written.is_repeat:
                gateway.submit([saved_event(written, session, host)], loss.top)
    retention.tidy(gateway.home, gateway.clock())


if __name__ == "__main__":
    from ast import literal_eval

    home, quoted_session, host_name, *project_folders = sys.argv[1:]
    own_gateway = Gateway(home)
    with error_log.contained(own_gateway.home, "the save at a prompt"):
        save_now(own_gateway, literal_eval(quoted_session), host_name, project_folders, os.environ)
