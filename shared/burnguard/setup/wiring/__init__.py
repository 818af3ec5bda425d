"""Putting burn into a host's settings. Each host's `wiring` module says what to write, and this package does it."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from burnguard import hosts
from burnguard.guards.project import worktree
from burnguard.setup.wiring.contract import Scope, Wiring, user_folder

if TYPE_CHECKING:
    from burnguard.gateway import Gateway


def load(name: str) -> Wiring:
    wiring: Wiring = hosts.load(name, "wiring").WIRING
    return wiring


def with_failure_mode(scope: Scope, gateway: "Gateway") -> Scope:
    """Wiring at each level follows the policy of that level."""
    policy = gateway.policy(str(scope.root) if scope.project else "")
    if scope.system:
        return scope._replace(closed=policy.system.alone.failure_mode == "closed" if policy.system else False)
    return scope._replace(closed=policy.failure_mode == "closed")


def scope_of(folder: str) -> Scope:
    """For a session that ran in this folder. A project that is gone is judged by the user's own settings."""
    exists = os.path.isabs(folder) and os.path.isdir(folder)
    return Scope(Path(worktree(folder) or folder) if exists else Path.home(), files_only=True)


def is_wired(name: str, scope: Scope) -> bool:
    return wired_at(name, scope) is not None or bool(load(name).elsewhere(scope))


def wired_at(name: str, scope: Scope) -> int | None:
    """When a file that wires the host here last changed, in milliseconds. None if no file does."""
    from burnguard.setup.wiring import reading
    from burnguard.setup.wiring.command import is_burn

    paths = (file.path for level in scope.levels() for file in load(name).files_for(level))
    wired = (path for path in paths if is_burn(reading.text_or_empty(path), name))
    return max((status.st_mtime_ns // 10**6 for path in wired for status in (path.stat(), path.lstat())), default=None)


def is_installed(name: str) -> bool:
    import shutil  # `burn status` does without.

    host = hosts.manifest(name)
    return (user_folder(host).is_dir() or any(map(shutil.which, host.programs))) and load(name).is_this_host()


def installed() -> list[str]:
    return [name for name in hosts.HOSTS if is_installed(name)]
