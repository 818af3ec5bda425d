"""The policies in force in the folder where the proxy was started."""

import os

from burnguard.gateway import Gateway, Policies
from burnguard.store.policy_file import POLICY_FILE

_LOOK_AGAIN_MS = 1000


class ProjectPolicy:
    def __init__(self, gateway: Gateway, root: str) -> None:
        self._gateway, self._root, self._file = gateway, root, os.path.join(root, POLICY_FILE)
        self._had_none_at: int | None = None

    def read(self, now: int) -> Policies:
        """A project with no policy file may still have a committed one, but git is asked only once a second."""
        had_none = self._had_none_at is not None and abs(now - self._had_none_at) < _LOOK_AGAIN_MS
        if had_none and not os.access(self._file, os.F_OK):
            return self._gateway.policies("")
        policies = self._gateway.policies(self._root)
        self._had_none_at = now if policies.project is policies.user and not policies.warning else None
        return policies
