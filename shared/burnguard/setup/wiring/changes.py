"""Works out and makes the changes to a host's files, and remembers enough to undo them exactly."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from difflib import unified_diff
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from burnguard.hook_scripts import MARK
from burnguard.setup.wiring import merge
from burnguard.setup.wiring.contract import Keys, OwnFile, SharedFile
from burnguard.setup.wiring.reading import BOM, errors_about, parse, read, split_bom
from burnguard.store.home import write_atomic
from burnguard.store.lock import locked
from burnguard.text import short_path


class Origin(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a file was like before burn was wired, as far as its later text cannot tell. It holds no content."""

    keys: frozenset[Keys] = frozenset()  # The keys that burn needs and that the file already had.
    existed: bool = False
    folders: int = 0  # How many folders burn made for it.
    bom: bool = False  # burn took its byte order mark off.


class Change(NamedTuple):
    path: Path
    before: str | None  # None: there is no such file.
    after: str | None
    origin: Origin | None = None  # This is remembered for `uninstall`. It is None when burn is being taken out.
    folders: int = 0  # To be removed with the file, if they are empty.
    grants: str = ""
    executable: bool = False

    def diff(self) -> Iterator[str]:
        old, new = ((text or "").splitlines() for text in (self.before, self.after))
        was, now = (short_path(self.path) if text is not None else "/dev/null" for text in (self.before, self.after))
        return unified_diff(old, new, was, now, n=2, lineterm="")


def wire(file: SharedFile | OwnFile, home: Path) -> Change | None:
    """The change that puts burn into a file, or None if the file is as it should be."""
    with errors_about(file.path):
        before = read(file.path)
        origin = Origin(existed=before is not None, folders=_missing_folders(file.path))
        if isinstance(file, OwnFile):
            if before and MARK not in before:
                raise ValueError("it is not burn's; move it away")
            after, was_wired = file.text, bool(before)
        else:
            mark, text = split_bom(before)
            have = parse(file, before)
            if text.strip():
                after = _edited(file, text, merge.to_wire(have, file.settings))
                origin = msgspec.structs.replace(origin, keys=frozenset(merge.common_keys(have, file.settings)))
            else:
                after = file.syntax.dump(file.settings).rstrip() + ("\n" if before is None else text)
            _check_pins(file, parse(file, after))
            if unknown_keys := [key for key in have if file.only_keys and key not in file.only_keys]:
                raise ValueError(f"the host ignores a file with the key {unknown_keys[0]!r}; remove that key")
            after, was_wired = mark * file.reads_bom + after, any(merge.commands(have))
            origin = msgspec.structs.replace(origin, bom=bool(mark) and not file.reads_bom)
    if was_wired:
        origin = _origins(home).get(_name(file.path), _assumed_origin(file.path))
    if isinstance(file, SharedFile):
        return Change(file.path, before, after, origin, grants=file.grants) if after != before else None
    # Git on Windows may check a committed file out with CRLF.
    if after == (before or "").replace("\r\n", "\n") and (not file.executable or os.access(file.path, os.X_OK)):
        return None
    return Change(file.path, before, after, origin, executable=file.executable)


def unwire(file: SharedFile | OwnFile, home: Path) -> Change | None:
    """The change that takes burn out of a file, or None if it is not there."""
    with errors_about(file.path):
        before, known = read(file.path), _origins(home).get(_name(file.path))
        if before is None or not (known or MARK in before):
            return None
        origin = known or _assumed_origin(file.path)
        if isinstance(file, OwnFile):
            return Change(file.path, before, None, folders=origin.folders) if MARK in before else None
        mark, text = split_bom(before)
        edits = merge.to_unwire(parse(file, before), file.settings, origin.keys)
        if edits == [merge.Edit("remove", ())]:
            if not origin.existed:
                return Change(file.path, before, None, folders=origin.folders)
            text = text[len(text.rstrip()) :]
        else:
            text = _edited(file, text, edits)
        return Change(file.path, before, (BOM if origin.bom else mark) + text) if edits else None


def apply(change: Change, home: Path, *, private: bool) -> None:
    """Write through any symlink, keeping the file's mode and owner."""
    with errors_about(change.path), locked(home / "wiring.lock"):
        target = change.path.resolve()
        if read(change.path) != change.before:
            raise ValueError("it changed in the meantime; run this again")
        old = None if change.before is None else target.stat()
        if old and not (old.st_mode & 0o222 and os.access(target, os.W_OK)):
            raise ValueError("it is read-only")
        if change.origin:
            _remember(home, change.path, change.origin)
        if change.after is None:
            target.unlink()
            with suppress(OSError):
                for folder in target.parents[: change.folders]:
                    folder.rmdir()
        else:
            if not private:
                target.parent.mkdir(parents=True, exist_ok=True)
            mode = stat.S_IMODE(old.st_mode) if old else 0o600 if private else 0o644
            if change.executable:
                mode |= (mode & 0o444) >> 2  # Whoever may read it may run it.
            write_atomic(target, change.after.encode(), mode=mode)
            if old and hasattr(os, "chown"):
                with suppress(PermissionError):
                    os.chown(target, old.st_uid, old.st_gid)
        if not change.origin:
            _remember(home, change.path, None)


def _check_pins(file: SharedFile, settings: Any) -> None:
    for keys in file.pins:
        have: Any = settings
        want: Any = file.settings
        for key in keys:
            have, want = have[key], want[key]
        if have != want:
            raise ValueError(f"it sets {'.'.join(map(str, keys))} to {str(have).lower()}; remove that line")


def _edited(file: SharedFile, text: str, edits: Iterable[merge.Edit]) -> str:
    """Make each edit in the text and in the data, and trust the text only if they agree."""
    data = file.syntax.load(text)
    for verb, keys, value in list(edits):
        holder = data
        for key in keys[:-1]:
            holder = holder[key]
        if verb == "remove":
            text = file.syntax.remove(text, keys)
            del holder[keys[-1]]
        else:
            text = (file.syntax.add if verb == "add" else file.syntax.replace)(text, keys, value)
            if verb == "add" and isinstance(holder, list):
                holder.append(None)
            holder[keys[-1]] = value
    with suppress(ValueError):
        if file.syntax.load(text) == data:
            return text
    raise ValueError("burn cannot edit its layout safely; edit it by hand")


def _assumed_origin(path: Path) -> Origin:
    """With no record, a symlink's target is taken to be the user's file, which must stay."""
    return Origin(frozenset([()] if path.is_symlink() else []))


def _missing_folders(path: Path) -> int:
    return sum(not folder.exists() for folder in path.resolve().parents)


def _name(path: Path) -> bytes:
    return os.fsencode(path.resolve())


def _origins(home: Path) -> dict[bytes, Origin]:
    try:
        return msgspec.msgpack.decode((home / "wiring").read_bytes(), type=dict[bytes, Origin])
    except (OSError, msgspec.MsgspecError):
        return {}  # With no record, `uninstall` also removes whatever burn's entries leave empty.


def _remember(home: Path, path: Path, origin: Origin | None) -> None:
    origins = {**_origins(home), _name(path): origin}
    write_atomic(home / "wiring", msgspec.msgpack.encode({name: kept for name, kept in origins.items() if kept}))
