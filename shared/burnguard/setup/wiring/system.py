"""What wiring for every user of a machine needs, beyond the hosts' own files."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from burnguard import hook_scripts
from burnguard.errors import BurnError
from burnguard.policy import location
from burnguard.setup.wiring import reading
from burnguard.setup.wiring.command import is_burn
from burnguard.setup.wiring.contract import Check

_REINSTALL = "Install burn as root, in a folder such as /opt/burn, and run `burn init --system` from there."


def first_with_burn(paths: Iterable[Path], host: str, usual: Path) -> Path:
    """An administrator may have put burn's hooks into any file that the host reads."""
    return next((path for path in (usual, *paths) if is_burn(reading.text_or_empty(path), host)), usual)


def records_folder() -> Path:
    """Where `uninstall` finds what the files were like. Under sudo, the state directory may be somebody else's."""
    return location.SYSTEM_FOLDER


@contextmanager
def writing() -> Iterator[None]:
    """Every user must be able to read what is made in this block. Leave nothing behind once burn is taken out."""
    folder, umask = records_folder(), os.umask(0o022)
    try:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "wiring.lock").touch()  # On Windows, only trying shows whether one may write there.
        except OSError as error:
            way = "open a terminal as one" if os.name == "nt" else "use sudo"
            raise BurnError(f"{folder}: {error.strerror}; --system needs an administrator, so {way}") from None
        yield
    finally:
        os.umask(umask)
        with suppress(OSError):
            (folder / "wiring.lock").unlink(missing_ok=True)
            if (record := folder / "wiring").exists() and record.stat().st_size <= 1:
                record.unlink()
            folder.rmdir()


def checks_of_install() -> Iterator[Check]:
    """Hooks run as each user, who must be able to run this copy of burn and should not be able to change it."""
    if os.name != "posix":
        return
    paths = [Path(sys.executable), Path(sys.executable).resolve(), Path(hook_scripts.path("relay"))]
    folders = (folder for path in paths for folder in reversed(path.parents))
    if closed := next((folder for folder in folders if not folder.stat().st_mode & stat.S_IXOTH), None):
        yield Check("warn", f"other users cannot enter {closed}, so burn would check nothing for them", _REINSTALL)
    elif loose := next(filter(can_users_change, (*paths, *(path.parent for path in paths))), None):
        yield Check("warn", f"a user who is not root can change {loose}, and so burn itself", _REINSTALL)


def can_users_change(path: Path) -> bool:
    with suppress(OSError):
        facts = path.stat()
        is_open = facts.st_mode & stat.S_IWOTH or (facts.st_mode & stat.S_IWGRP and facts.st_gid)
        return os.name == "posix" and bool(facts.st_uid or is_open)
    return False
