"""The administrator's policy: read on every use, like the user's, and worked out again only when it has changed."""

import time
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from burnguard.breaker.limits import LIMITS, MERGE_RULES
from burnguard.errors import BurnError
from burnguard.gateway.last_policy import LastPolicy
from burnguard.gateway.private_values import PrivateValues
from burnguard.policy import Policy, System, SystemFile, location
from burnguard.policy.parse import Mistake, PolicyError, Reading
from burnguard.policy.stopgap import mended_keys
from burnguard.store import policy_file

# No machine can connect to this, so it spends its lease and stops. With no address it would be under no team's cap.
_LOST_DATABASE = "(unknown until the administrator's policy is corrected)"


class Fixed(NamedTuple):
    """One version of the file. Where it is invalid, `written` has the last valid values."""

    written: dict[str, Any]
    system: System
    warning: str

    def apply(self, policy: Policy, own_keys: Collection[str] | None) -> Policy:
        from burnguard.policy.system import apply

        return apply(policy, own_keys, self.written, self.system, MERGE_RULES)


class SystemPolicy:
    def __init__(self, home: Path, last_recorded: Callable[[], Policy]) -> None:
        self.file = policy_file.PolicyFile(location.SYSTEM_FOLDER, SystemFile)
        self._private = PrivateValues(home, self.file.path, "private-system")
        self._last = LastPolicy(home / "cache" / "last-system-policy", self.file, last_recorded)
        self._known: tuple[Reading, Fixed] | None = None
        self._noted: Fixed | None = None

    def read(self) -> Fixed | None:
        """None if there is no such file, or if it sets nothing."""
        is_unreadable = False
        try:
            reading = self._last.read_file()[1]
        except PolicyError as error:
            reading, is_unreadable = Reading({}, [Mistake(str(error), ())]), True
        if not (reading.settings or reading.mistakes):
            self._known = None
            return None
        if (known := self._known) is None or (known[0] is not reading and known[0] != reading):
            known = self._known = reading, self._work_out(reading, is_unreadable=is_unreadable)
        return known[1]

    def note_in_force(self, fixed: Fixed | None, user: Policy) -> None:
        self._last.note_in_force(user)
        if fixed and fixed is not self._noted and not fixed.warning:
            self._noted = fixed
            self._private.remember(msgspec.convert(fixed.written, Policy))

    def _work_out(self, reading: Reading, *, is_unreadable: bool) -> Fixed:
        from burnguard.policy.system import describe

        stop_keys = {
            name: [f"{limit.section}.{key}" for key in limit.keys if limit.section == "budget" or key[:4] == "stop"]
            for name, limit in LIMITS.items()
        }
        if not reading.mistakes:
            return Fixed(reading.settings, describe(reading.settings, stop_keys), "")
        last, (private, lost) = self._last_valid(), self._private.recover()
        if "team.database" in lost and not last.get("team", {}).get("database"):
            private["team.database"] = _LOST_DATABASE
        written = mended_keys(reading, last, private, is_unreadable=is_unreadable)
        # A folder that burn may not look into gives no time, and then every session counts as new.
        since = min(policy_file.changed_at(self.file.path), time.time_ns()) // 1_000_000 or 1
        warning = f"{reading.mistakes[0].text} (new sessions are refused until it is corrected)"
        return Fixed(written, describe(written, stop_keys, since), warning)

    def _last_valid(self) -> dict[str, Any]:
        if self._known:
            return self._known[1].written
        try:
            last = self._last.get().system
        except (BurnError, OSError):
            return {}
        return last.written if last else {}
