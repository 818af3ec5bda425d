"""The last valid policy that came from a file.

Many editors save by removing the file and writing a new one. No file means the defaults, so whoever read in between
would run without the caps, and would take the defaults for the last valid policy if the new file has a mistake.
"""

import os
import time
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from burnguard.policy import Policy
from burnguard.policy.parse import Reading
from burnguard.policy.stored import pack, unpack
from burnguard.store import caches
from burnguard.store.policy_file import PolicyFile

_BACK_WITHIN_SECONDS = 0.2  # The first to miss the file waits this long for it.
_SAME_SAVE_SECONDS = 60  # A file that has been gone for longer was removed on purpose.


class _Noted(Struct):
    policy: bytes
    missed_at: float = 0


class LastPolicy:
    def __init__(self, cache: Path, file: PolicyFile, last_recorded: Callable[[], Policy]) -> None:
        self._cache, self._file, self._last_recorded = cache, file, last_recorded
        self._was_missing = False
        self._noted: Policy | None = None

    def read_file(self) -> tuple[Policy, Reading]:
        """As `PolicyFile.read`, but a file that has only just gone gets a moment to come back."""
        result = self._file.read()
        if self._file.is_missing and not self._was_missing:
            self._noted = None
            if (noted := caches.load(self._cache, _Noted)) and not noted.missed_at:
                if self._comes_back():
                    return self._file.read()
                caches.save(self._cache, _Noted(noted.policy, time.time()))
        self._was_missing = self._file.is_missing
        return result

    def note_in_force(self, policy: Policy) -> None:
        if policy is not self._noted and not self._file.is_missing:
            self._noted, noted = policy, _Noted(pack(policy)[1])
            if caches.load(self._cache, _Noted) != noted:
                caches.save(self._cache, noted)

    def get(self) -> Policy:
        """Raises BurnError or OSError if the journal cannot be read."""
        noted = caches.load(self._cache, _Noted)
        if noted and time.time() - noted.missed_at < _SAME_SAVE_SECONDS:
            return unpack(noted.policy)
        return self._last_recorded()

    def _comes_back(self) -> bool:
        deadline = time.monotonic() + _BACK_WITHIN_SECONDS
        while not (found := os.path.lexists(self._file.path)) and time.monotonic() < deadline:
            time.sleep(0.005)
        return found
