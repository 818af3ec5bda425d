"""The msgpack caches that the readers keep in the state directory."""

from contextlib import suppress
from pathlib import Path

import msgspec

from burnguard.store.home import write_atomic


def load[T](path: Path, kind: type[T]) -> T | None:
    """Read a cache. One that is missing or damaged is None."""
    try:
        return msgspec.msgpack.decode(path.read_bytes(), type=kind)
    except (OSError, ValueError):
        return None


def save(path: Path, value: object) -> None:
    """Write a cache, where that can be done."""
    with suppress(OSError, UnicodeError):
        write_atomic(path, msgspec.msgpack.encode(value))
