"""Putting burn into a host's settings. Each host's `wiring` module says what to write, and this package does it."""

import shutil
from typing import TYPE_CHECKING

from burnguard import hosts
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


def is_installed(name: str) -> bool:
    host = hosts.manifest(name)
    return (user_folder(host).is_dir() or any(map(shutil.which, host.programs))) and load(name).is_this_host()


def installed() -> list[str]:
    return [name for name in hosts.HOSTS if is_installed(name)]
