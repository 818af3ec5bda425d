"""Putting burn into a host's settings. Each host has a module here, of the shape `contract.Wiring`, that is data."""

import shutil
from typing import cast

from burnguard import hosts
from burnguard.setup.wiring.contract import Wiring, user_folder


def load(name: str) -> Wiring:
    return cast("Wiring", hosts.load(name, "wiring"))


def is_installed(name: str) -> bool:
    host = hosts.manifest(name)
    return user_folder(host).is_dir() or any(map(shutil.which, host.programs))


def installed() -> list[str]:
    return [name for name in hosts.HOSTS if is_installed(name)]
