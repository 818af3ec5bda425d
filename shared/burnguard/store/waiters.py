"""Whether a hook is waiting for a paused session at this moment.

A host may kill that hook, which then records nothing. So each such hook holds a lock, and the kernel frees it.
"""

import os
from contextlib import ExitStack, suppress
from pathlib import Path

from burnguard.digests import sha256
from burnguard.platforms.locks import is_held
from burnguard.store.caches import forget_old
from burnguard.store.lock import Busy, locked

_held_until_exit = ExitStack()


def note_waiting(home: Path, session: str) -> None:
    """This holds until the process ends."""
    forget_old(home / "paused")
    with suppress(OSError, Busy):
        _held_until_exit.enter_context(locked(home / "paused" / f"{_name(session)}.{os.urandom(4).hex()}"))


def have_left(home: Path, session: str) -> bool:
    """Whether every hook that waited for the session is known to have ended."""
    locks = list((home / "paused").glob(f"{_name(session)}.*"))
    return bool(locks) and not any(map(is_held, locks))


def _name(session: str) -> str:
    return sha256(session.encode(errors="backslashreplace")).hexdigest()[:32]
