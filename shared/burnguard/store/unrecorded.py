"""Events that could not be recorded before their process ended. The next decision that can be recorded takes them in.

Each file holds the events of one process. If there is no room at all for content, an override is kept in the name of
an empty file, so that a STOP can be lifted on a full disk.
"""

import os
from binascii import a2b_base64, b2a_base64
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from burnguard import events as e
from burnguard.store import caches, reserve
from burnguard.store.frames import seal
from burnguard.store.home import make_dir, write_atomic

MAX_FILES = 2000
_IN_NAME = ".override"

Waiting = dict[str, list[e.AnyEvent]]  # By the name of their file.


def folder(home: Path) -> Path:
    return home / "unrecorded"


def save(home: Path, events: Sequence[e.AnyEvent]) -> bool:
    """Return whether the events were kept. They need ids, since a crash can make them be taken in twice."""
    name, data = e.new_id(), seal(msgspec.msgpack.encode(events))
    with suppress(OSError):
        if len(_names(home)) < MAX_FILES:
            reserve.drawing_on(home, lambda: write_atomic(folder(home) / name, data))
            return True
    if len(events) == 1 and isinstance(override := events[0], e.Override):
        encoded = b2a_base64(msgspec.msgpack.encode(replace(override, id="", reason="")), newline=False).decode()
        with suppress(OSError):
            (make_dir(folder(home)) / f"{override.id}.{encoded.replace('/', '_')}{_IN_NAME}").touch(0o600)
            return True
    return False


def load(home: Path) -> Waiting:
    """Oldest first. A damaged file has no events."""
    return {name: _events(folder(home) / name) for name in sorted(_names(home))}


def remove(home: Path, names: Iterable[str]) -> bool:
    """Return whether this process was the one that removed each of them."""
    removed_all = True
    for name in names:
        try:
            (folder(home) / name).unlink()
        except OSError:
            removed_all = False
    return removed_all


def _names(home: Path) -> list[str]:
    path = f"{home}{os.sep}unrecorded"
    if not os.access(path, os.F_OK):  # Every decision asks, and an exception would take longer.
        return []
    try:
        return [name for name in os.listdir(path) if not name.startswith(".")]
    except OSError:
        return []


def _events(path: Path) -> list[e.AnyEvent]:
    if path.suffix != _IN_NAME:
        return caches.load(path, list[e.AnyEvent]) or []
    try:
        id, encoded = path.stem.split(".")
        return [replace(msgspec.msgpack.decode(a2b_base64(encoded.replace("_", "/")), type=e.Override), id=id)]
    except ValueError:
        return []
