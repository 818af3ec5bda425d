"""Reading a host's settings files, as people save them."""

import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from burnguard.errors import BurnError
from burnguard.setup.wiring.contract import SharedFile, Syntax
from burnguard.text import short_path

MAX_BYTES = 2 << 20
BOM = "\ufeff"


def read(path: Path) -> str | None:
    try:
        found = path.stat()
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(found.st_mode):
        raise ValueError("it is not a regular file")
    if found.st_size > MAX_BYTES:
        raise ValueError(f"it has more than {MAX_BYTES:,} bytes")
    try:
        text = path.read_bytes().decode()
    except UnicodeDecodeError as error:
        raise ValueError(f"byte {error.start} is not UTF-8; save the file as UTF-8") from None
    if "\0" in text:
        raise ValueError("it holds zero bytes, as UTF-16 does; save the file as UTF-8")
    return text


def text_or_empty(path: Path) -> str:
    """As much of the text as can be read, with no error. This is for looking for a word in it."""
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(MAX_BYTES).replace(b"\0", b"").decode(errors="replace")
    return ""


def parse(file: SharedFile, text: str | None) -> Any:
    _, text = split_bom(text)
    return file.syntax.load(text) if text.strip() else {}


def settings_of(file: SharedFile) -> Any:
    with errors_about(file.path):
        return parse(file, read(file.path))


def settings_if_valid(path: Path, syntax: Syntax) -> dict[str, Any]:
    """A file that cannot be read counts as empty, as it does for a host. Wiring burn into it reports the cause."""
    with suppress(BurnError):
        if isinstance(settings := settings_of(SharedFile(path, {}, syntax)), dict):
            return settings
    return {}


def split_bom(text: str | None) -> tuple[str, str]:
    return (BOM, text[1:]) if text and text.startswith(BOM) else ("", text or "")


@contextmanager
def errors_about(path: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, RuntimeError) as error:  # A RuntimeError is a symlink loop, or nesting with no end.
        raise BurnError(f"{short_path(path)}: {getattr(error, 'strerror', None) or error}") from None
