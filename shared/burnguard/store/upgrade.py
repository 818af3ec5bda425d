"""Bring a state directory of format 1 to the present format. It needs the lock.

The old files stay as they are, except that the private values in their policies are erased. Each is overwritten with
as many bytes, so every record keeps its place. Beginning a segment of the present format is the last step: until then
an interrupted upgrade is simply done again, and from then on the older release refuses the journal.
"""

import mmap
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from burnguard.events import PolicySet, Record
from burnguard.platforms.files import sync_folder
from burnguard.policy.stored import take_private
from burnguard.store.frames import frame, frames
from burnguard.store.home import write_atomic
from burnguard.store.index import delete_index, index_path
from burnguard.store.journal import FORMAT, Journal, Position, Row
from burnguard.store.older_release import retire_workers

_encode = msgspec.msgpack.encode
_decode = msgspec.msgpack.Decoder(Record | Row).decode
# Format 1 had one private key. It came last in each stored policy, after `advisories`.
_KEY, _ERASED_KEY = _encode("onStop"), _encode("erased")
_NO_COMMAND = _KEY + _encode(None)
_SIGNS_OF_A_POLICY = (_KEY, _encode("advisories"), _encode("rewriteUsd"))
_COPY_STEP = 1 << 20

Bytes = bytes | mmap.mmap


class _Patch(NamedTuple):
    start: int
    data: bytes


def upgrade(journal: Journal, now: int, on_progress: Callable[[], None]) -> None:
    """`on_progress` may raise, to leave the rest to another process."""
    retire_workers(journal.home)
    delete_index(index_path(journal.home))
    shutil.rmtree(journal.home / "pruning", ignore_errors=True)
    for draft in journal.folder.glob(".*.tmp"):
        draft.unlink(missing_ok=True)
    with suppress(FileNotFoundError):
        sync_folder(index_path(journal.home).parent)
    for path in sorted(journal.folder.iterdir()):
        if path.suffix in (".segment", ".checkpoint", ".damaged"):
            on_progress()
            _erase_commands(path, on_progress)
    last = max(journal.numbers(), default=0)
    journal.begin_segment(Position(last, os.path.getsize(journal.path(last)) if last else 0), now)


def upgraded_at(journal: Journal) -> int | None:
    """When the upgrade took place, for as long as the journal has a segment from before it."""
    headers = [header for number in journal.layout()[1] if (header := journal.header(number))]
    if not headers or headers[0].format == FORMAT:
        return None
    return next((header.created for header in headers if header.format == FORMAT), None)


def _erase_commands(path: Path, on_progress: Callable[[], None]) -> None:
    with _mapped(path) as data:
        patches = list(_patches(data, on_progress)) if _may_hold_a_command(data) else []
    if patches:
        write_atomic(path, _patched(path, patches))


def _may_hold_a_command(data: Bytes) -> bool:
    """Whether there are more signs of policies than there are policies that plainly have no command."""
    harmless = _count(data, _NO_COMMAND) + _count(data, _ERASED_KEY)
    return any(_count(data, sign) > harmless for sign in _SIGNS_OF_A_POLICY)


def _patches(data: Bytes, on_progress: Callable[[], None]) -> Iterator[_Patch]:
    end = 0
    for number, (start, end, payload) in enumerate(frames(data)):
        if not number % 10_000:
            on_progress()
        if payload is None:
            if _may_hold_a_command(data[start:end]):  # Nothing shows where a damaged command ends.
                yield _Patch(start, b"?" * (end - start))
        elif _KEY in payload and (command := _command_in(payload)):
            blank = "?" * len(command.encode())
            yield _Patch(start, frame(payload.replace(_KEY + _encode(command), _ERASED_KEY + _encode(blank))))
    if _may_hold_a_command(data[end:]):  # A torn last record. Zeros still read as one.
        yield _Patch(end, bytes(len(data) - end))


def _command_in(payload: bytes) -> str:
    with suppress(msgspec.DecodeError, UnicodeDecodeError):
        match _decode(payload):
            case Record(event=PolicySet(policy=policy)):
                pass
            case Row(kind="StoredPolicy", value=piece):
                policy = msgspec.msgpack.decode(piece)["policy"]
            case _:
                return ""
        return take_private(msgspec.msgpack.decode(policy)).get("onStop", "")
    return ""


def _patched(path: Path, patches: list[_Patch]) -> Iterator[bytes]:
    """The file's content with the patches applied, in parts, since a checkpoint can be very large."""
    with _mapped(path) as data:
        at = 0
        for patch in (*patches, _Patch(len(data), b"")):
            yield from (data[step : min(step + _COPY_STEP, patch.start)] for step in range(at, patch.start, _COPY_STEP))
            yield patch.data
            at = patch.start + len(patch.data)


def _count(data: Bytes, text: bytes) -> int:
    found, at = 0, -1
    while (at := data.find(text, at + 1)) >= 0:
        found += 1
    return found


@contextmanager
def _mapped(path: Path) -> Iterator[Bytes]:
    with path.open("rb") as file:
        if os.fstat(file.fileno()).st_size:
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                yield data
        else:
            yield b""
