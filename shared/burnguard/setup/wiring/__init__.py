"""Putting burn into a host's settings. Each host has a module here, of the shape `contract.Wiring`, that is data."""

import shutil
from importlib import import_module
from typing import cast

from burnguard import hosts
from burnguard.setup.wiring.contract import Scope, Wiring


def load(name: str) -> Wiring:
    return cast("Wiring", import_module(f"{hosts.__name__}.{hosts.known(name)}.wiring"))


def is_installed(name: str, scope: Scope) -> bool:
    wiring = load(name)
    return wiring.folder(scope).is_dir() or any(map(shutil.which, wiring.PROGRAMS))


def installed(scope: Scope) -> list[str]:
    return [name for name in hosts.HOSTS if is_installed(name, scope)]
