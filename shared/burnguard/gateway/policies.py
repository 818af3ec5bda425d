"""Which policy is in force: the user's file, the last valid one if that file is broken, and a team's on top."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from burnguard.breaker.limits import MERGE_RULES
from burnguard.errors import BurnError
from burnguard.guards.project import project_root
from burnguard.policy import Policy
from burnguard.policy.parse import PolicyError
from burnguard.store.policy_file import PolicyFile
from burnguard.store.team import Team, team_policy

_MAX_WARNINGS_REMEMBERED = 1000


class Policies(NamedTuple):
    user: Policy
    project: Policy  # The user's policy, with the project's team policy applied.
    warning: str  # Why a policy file is not in force as it is written.


class PolicyCache:
    def __init__(self, home: Path, last_recorded: Callable[[], Policy]) -> None:
        """`last_recorded` reads the user's last valid policy from the journal."""
        self.file = PolicyFile(home)
        self._home, self._last_recorded = home, last_recorded
        self._fallback: tuple[str, Policy] | None = None  # The file's error, and the policy that stands in for it.
        self._warned: set[tuple[str, str]] = set()

    def user(self) -> tuple[Policy, str]:
        try:
            policy = self.file.load()
        except PolicyError as error:
            return self._last_valid(str(error)), f"{error} (the last valid policy stays in force)"
        self._fallback = None
        return policy, ""

    def team(self, root: str, user: Policy) -> Team:
        project = project_root(root) if root and os.path.isfile(f"{root}/.git") else root
        team = team_policy(self._home, root, user, MERGE_RULES, project)
        return team if team.file or project == root else team_policy(self._home, project, user, MERGE_RULES)

    def in_force(self, root: str) -> Policies:
        user, warning = self.user()
        team = self.team(root, user)
        return Policies(user, team.policy, warning or team.warning)

    def should_warn(self, session: str, warning: str) -> bool:
        """True the first time that this is asked about a session and a warning."""
        if (session, warning) in self._warned:
            return False
        if len(self._warned) > _MAX_WARNINGS_REMEMBERED:
            self._warned.clear()
        self._warned.add((session, warning))
        return True

    def _last_valid(self, error: str) -> Policy:
        fallback = self._fallback
        if fallback is None or fallback[0] != error:
            policy = Policy()
            with suppress(BurnError, OSError):
                policy = self._last_recorded()
            fallback = self._fallback = error, policy
        return fallback[1]
