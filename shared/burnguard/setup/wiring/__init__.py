"""Putting burn into a host's settings. Each host's `wiring` module says what to write, and this package does it."""

import shutil

from burnguard import hosts
from burnguard.setup.wiring.contract import Wiring, user_folder


def load(name: str) -> Wiring:
    wiring: Wiring = hosts.load(name, "wiring").WIRING
    return wiring


def is_installed(name: str) -> bool:
    host = hosts.manifest(name)
    return (user_folder(host).is_dir() or any(map(shutil.which, host.programs))) and load(name).is_this_host()


def installed() -> list[str]:
    return [name for name in hosts.HOSTS if is_installed(name)]
