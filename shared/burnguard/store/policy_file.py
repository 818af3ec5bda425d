"""The user's policy file."""

import os
import stat
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from burnguard.policy import Policy
from burnguard.policy.parse import MAX_BYTES, PolicyError, parse, settings
from burnguard.store.home import read_start, write_atomic
from burnguard.store.lock import locked

POLICY_FILE = "burn-policy.json"


def read_policy_bytes(path: str | Path) -> bytes | None:
    """Return None if there is no such file."""
    try:
        facts = os.stat(path)
        if not stat.S_ISREG(facts.st_mode):
            raise PolicyError(f"{path}: not a regular file")
        return read_start(path, min(facts.st_size, MAX_BYTES) + 1)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise PolicyError(f"{path}: {error.strerror}") from None


class PolicyFile:
    """Reads the file on every use, because a time stamp can miss an edit, and parses it when it has changed."""

    def __init__(self, home: Path) -> None:
        self.path = str(home / POLICY_FILE)
        self._parsed: tuple[bytes | None, Policy | str] = (None, Policy())

    def load(self) -> Policy:
        data = read_policy_bytes(self.path)
        seen, result = self._parsed
        if data != seen:
            try:
                result = Policy() if data is None else parse(data, self.path)
            except PolicyError as error:
                result = str(error)
            self._parsed = data, result
        if isinstance(result, str):
            raise PolicyError(result)
        return result

    def settings(self) -> dict[str, Any]:
        """Only the keys that the file sets."""
        data = read_policy_bytes(self.path)
        return {} if data is None else settings(data, self.path)


def edit_policy(home: Path, change: Callable[[dict[str, Any]], object]) -> None:
    """Let `change` alter the file's keys in place. An invalid file, before or after, is left as it was."""
    file = PolicyFile(home)
    with locked(home / "lock"):
        written = file.settings()
        change(written)
        data = msgspec.json.format(msgspec.json.encode(written)) + b"\n"
        parse(data, file.path)
        write_atomic(Path(file.path).resolve(), data)
