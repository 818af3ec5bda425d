"""Whether a hook is waiting for a paused session at this moment.

A host may kill that hook, which then records nothing. So the hook keeps a named pipe open, and the kernel closes it.
"""

import errno
import os
import sys
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from burnguard.store.caches import forget_old
from burnguard.store.home import make_dir


def note_waiting(home: Path, session: str) -> None:
    """This holds until the process ends."""
    if sys.platform != "win32":
        with suppress(OSError):
            path = _pipe(home, session)
            forget_old(make_dir(path.parent))
            with suppress(FileExistsError):
                os.mkfifo(path, 0o600)
            os.open(path, os.O_RDONLY | os.O_NONBLOCK)


def have_left(home: Path, session: str) -> bool:
    """Whether every hook that waited for the session is known to have ended."""
    if sys.platform != "win32":
        try:
            os.close(os.open(_pipe(home, session), os.O_WRONLY | os.O_NONBLOCK))
        except OSError as error:
            return error.errno == errno.ENXIO
    return False


def _pipe(home: Path, session: str) -> Path:
    return home / "paused" / sha256(session.encode(errors="backslashreplace")).hexdigest()[:32]
