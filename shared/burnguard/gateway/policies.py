"""Which policy is in force: the user's file, a team's on top, and both within the administrator's.

Where a file is invalid, its last valid values stay in force.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from burnguard.breaker.limits import MERGE_RULES
from burnguard.errors import BurnError
from burnguard.gateway.last_policy import LastPolicy
from burnguard.gateway.private_values import PrivateValues
from burnguard.gateway.system_policy import Fixed, SystemPolicy
from burnguard.guards.project import project_folder, project_root
from burnguard.policy import Caps, Policy
from burnguard.policy.merging import flatten, lower_caps
from burnguard.policy.parse import Mistake, PolicyError, Reading
from burnguard.policy.stopgap import Stopgap, mended, without_system
from burnguard.store import caches
from burnguard.store.policy_file import PolicyFile, changed_at
from burnguard.store.team import Team, team_policy


class Policies(NamedTuple):
    user: Policy  # Within the administrator's policy, if there is one.
    project: Policy  # The user's policy, with the project's team policy applied.
    warning: str  # Why a policy file is not in force as it is written.


class _Resolved(NamedTuple):
    """What has been worked out from one version of the user's file and the administrator's."""

    own: Policy
    fixed: "Fixed | None"
    policy: Policy
    teams: dict[str, tuple[Team, Team]]  # For each trusted file: its policy, and that within the administrator's.


class PolicyCache:
    def __init__(self, home: Path, last_recorded: Callable[[], Policy]) -> None:
        """`last_recorded` reads the user's last valid policy from the journal."""
        self.file = PolicyFile(home)
        self.system = SystemPolicy(home, last_recorded)
        self._private = PrivateValues(home, self.file.path)
        self._home, self._last = home, LastPolicy(home / "cache" / "last-policy", self.file, last_recorded)
        self._mended: tuple[object, Policy, Reading, str] | None = None  # For one version of an invalid file.
        self._resolved: _Resolved | None = None

    def user(self) -> tuple[Policy, str]:
        own, reading, warning = self._as_written()
        fixed = self.system.read()
        if (resolved := self._resolved) is None or resolved.own is not own or resolved.fixed is not fixed:
            policy = fixed.apply(own, dict(flatten(reading.settings))) if fixed else own
            resolved = self._resolved = _Resolved(own, fixed, _with_real_folders(policy), {})
        return resolved.policy, (fixed and fixed.warning) or warning

    def _as_written(self) -> tuple[Policy, Reading, str]:
        try:
            policy, reading = self._last.read_file()
        except PolicyError as error:
            return self._with_last_valid(Reading({}, [Mistake(str(error), ())]), is_unreadable=True)
        if reading.mistakes:
            return self._with_last_valid(reading, is_unreadable=False)
        self._mended = None
        return policy, reading, ""

    def team(self, root: str, user: Policy) -> Team:
        project = project_root(root) if root and os.path.isfile(f"{root}/.git") else root
        team = team_policy(self._home, root, user, MERGE_RULES, project)
        if not team.file and project != root:
            team = team_policy(self._home, project, user, MERGE_RULES)
        return self._within_system(team) if team.trusted and user.system else team

    def _within_system(self, team: Team) -> Team:
        """A trusted team can loosen the user's policy, but not the administrator's."""
        if not ((resolved := self._resolved) and resolved.fixed and team.file):
            return team
        if (known := resolved.teams.get(team.file)) is None or known[0] is not team:
            policy = _with_real_folders(resolved.fixed.apply(team.policy, None))
            known = resolved.teams[team.file] = team, team._replace(policy=policy)
        return known[1]

    def in_force(self, root: str) -> Policies:
        user, warning = self.user()
        team = self.team(root, user)
        return Policies(user, team.policy, warning or team.warning)

    def note_in_force(self, user: Policy) -> None:
        """Call this once a policy has been recorded."""
        if (resolved := self._resolved) and resolved.policy is user:
            self._last.note_in_force(user)
            if not (isinstance(user, Stopgap) or self.file.is_missing):
                self._private.remember(resolved.own)
            self.system.note_in_force(resolved.fixed, user)

    def is_first_warning(self, session: str, warning: str) -> bool:
        """True the first time that any process asks this about a session and a warning."""
        return caches.mark(self._home / "cache" / "warned", f"{session} {warning}") is not False

    def _with_last_valid(self, reading: Reading, *, is_unreadable: bool) -> tuple[Policy, Reading, str]:
        version = reading, changed_at(self.file.path)  # In between, another process may have seen a valid file.
        if (known := self._mended) and known[0] == version:
            return known[1:]
        try:
            last, is_certain = without_system(self._last.get()), True
        except (BurnError, OSError):
            last, is_certain = Policy(), False
        private, lost = self._private.recover()
        policy = mended(reading, last, private, is_unreadable=is_unreadable)
        warning = _warning(reading.mistakes, is_unreadable, lost if is_unreadable else [])
        self._mended = (version, policy, reading, warning) if is_certain else None
        return policy, reading, warning


def budgeted_folder(path: str) -> str:
    """The project that a path in the policy stands for. The path may start with a tilde, or name any worktree."""
    return project_folder(os.path.expanduser(path))


def _with_real_folders(policy: Policy) -> Policy:
    """Where two paths stand for one project, the lower of each cap applies."""
    if not policy.budget.projects:
        return policy
    projects: dict[str, Caps] = {}
    for path, caps in policy.budget.projects.items():
        folder = budgeted_folder(path)
        projects[folder] = lower_caps(projects.get(folder, caps), caps)
    if policy.system:
        policy = replace(policy, system=replace(policy.system, alone=_with_real_folders(policy.system.alone)))
    return replace(policy, budget=replace(policy.budget, projects=projects))


def _warning(mistakes: list[Mistake], is_unreadable: bool, lost: list[str]) -> str:
    first = next((mistake for mistake in mistakes if mistake.is_in_budget), mistakes[0])
    if is_unreadable:
        outcome = "the last valid policy stays in force" + (f", without {' and '.join(lost)}" if lost else "")
    elif len(mistakes) == 1:
        outcome = "that key keeps its last valid value" if first.keys else "that key is ignored"
    else:
        outcome = f"{len(mistakes)} invalid keys keep their last valid values; `burn policy validate` lists them"
    return f"{first.text} ({outcome})"
