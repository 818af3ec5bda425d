"""Putting burn into a host's settings. Each host has a module here, of the shape `contract.Wiring`, that is data."""

import shutil
from importlib import import_module
from typing import cast

from burnguard import hosts
from burnguard.setup.wiring.contract import Place, Wiring


def load(name: str) -> Wiring:
    return cast("Wiring", import_module(f"{hosts.__name__}.{hosts.known(name)}.wiring"))


def is_installed(name: str, place: Place) -> bool:
    wiring = load(name)
    return wiring.folder(place).is_dir() or any(map(shutil.which, wiring.PROGRAMS))


def installed(place: Place) -> list[str]:
    return [name for name in hosts.HOSTS if is_installed(name, place)]
