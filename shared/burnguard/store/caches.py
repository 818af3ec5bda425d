"""Small caches in the state directory, each one checksummed msgpack value."""

import os
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from burnguard.store.frames import seal, unseal
from burnguard.store.home import make_dir, write_atomic

_KEPT_SECONDS = 30 * 86_400


def load[T](path: Path, kind: type[T]) -> T | None:
    """Read a cache. One that is missing or damaged is None."""
    try:
        return msgspec.msgpack.decode(unseal(path.read_bytes()), type=kind)
    except (OSError, ValueError):
        return None


def save(path: Path, value: object) -> None:
    """Write a cache. If that fails, it is simply not written."""
    with suppress(OSError, UnicodeError):
        write_atomic(path, seal(msgspec.msgpack.encode(value)))


def mark(folder: Path, name: str) -> bool | None:
    """Leave an empty file as a mark. Return whether it is new, or None if it cannot be left."""
    path = _mark_of(folder, name)
    try:
        if path.exists():
            return False
        forget_old(make_dir(folder))
        path.touch(0o600, exist_ok=False)
    except FileExistsError:
        return False if os.path.isfile(path) else None
    except OSError:
        return None
    return True


def is_marked(folder: Path, name: str) -> bool:
    return os.path.exists(_mark_of(folder, name))


def _mark_of(folder: Path, name: str) -> Path:
    from hashlib import blake2b  # Loading it would slow every report.

    return folder / blake2b(name.encode(errors="replace"), digest_size=12).hexdigest()


def forget_old(folder: Path) -> None:
    """Drop the caches of sessions that have been quiet for a month."""
    with suppress(OSError):
        for file in folder.iterdir():
            if file.stat().st_mtime < time.time() - _KEPT_SECONDS:
                file.unlink()
