"""Which policy is in force: the user's file, the last valid values where it is invalid, and a team's on top."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import astuple, replace

from burnguard.breaker.limits import MERGE_RULES
from burnguard.errors import BurnError
from burnguard.gateway.private_values import PrivateValues
from burnguard.guards.project import project_folder, project_root
from burnguard.policy import Caps, Policy
from burnguard.policy.merging import LOWER_WINS
from burnguard.policy.parse import Mistake, PolicyError, Reading
from burnguard.policy.stopgap import Stopgap, mended
from burnguard.store import caches
from burnguard.store.policy_file import PolicyFile
from burnguard.store.team import Team, team_policy


class Policies(NamedTuple):
    user: Policy
    project: Policy  # The user's policy, with the project's team policy applied.
    warning: str  # Why a policy file is not in force as it is written.


class PolicyCache:
    def __init__(self, home: Path, last_recorded: Callable[[], Policy]) -> None:
        """`last_recorded` reads the user's last valid policy from the journal."""
        self.file = PolicyFile(home)
        self._private = PrivateValues(home, self.file.path)
        self._home, self._last_recorded = home, last_recorded
        self._mended: tuple[object, Policy, str] | None = None  # For one version of an invalid file.
        self._resolved: tuple[Policy, Policy] | None = None  # As it is written, and with its projects' real folders.

    def user(self) -> tuple[Policy, str]:
        policy, warning = self._as_written()
        if not policy.budget.projects:
            return policy, warning
        if (resolved := self._resolved) is None or resolved[0] is not policy:
            resolved = self._resolved = policy, _with_real_folders(policy)
        return resolved[1], warning

    def _as_written(self) -> tuple[Policy, str]:
        try:
            policy, reading = self.file.read()
        except PolicyError as error:
            return self._with_last_valid(Reading({}, [Mistake(str(error), ())]), is_unreadable=True)
        if reading.mistakes:
            return self._with_last_valid(reading, is_unreadable=False)
        self._mended = None
        return policy, ""

    def team(self, root: str, user: Policy) -> Team:
        project = project_root(root) if root and os.path.isfile(f"{root}/.git") else root
        team = team_policy(self._home, root, user, MERGE_RULES, project)
        return team if team.file or project == root else team_policy(self._home, project, user, MERGE_RULES)

    def in_force(self, root: str) -> Policies:
        user, warning = self.user()
        team = self.team(root, user)
        return Policies(user, team.policy, warning or team.warning)

    def note_in_force(self, user: Policy) -> None:
        """Call this once a policy has been recorded."""
        if not isinstance(user, Stopgap):
            self._private.remember(user)

    def is_first_warning(self, session: str, warning: str) -> bool:
        """True the first time that any process asks this about a session and a warning."""
        return caches.mark(self._home / "cache" / "warned", f"{session} {warning}") is not False

    def _with_last_valid(self, reading: Reading, *, is_unreadable: bool) -> tuple[Policy, str]:
        version = reading, _changed_at(self.file.path)  # In between, another process may have seen a valid file.
        if (known := self._mended) and known[0] == version:
            return known[1:]
        try:
            last, is_certain = self._last_recorded(), True
        except (BurnError, OSError):
            last, is_certain = Policy(), False
        private, lost = self._private.recover()
        policy = mended(reading, last, private, is_unreadable=is_unreadable)
        warning = _warning(reading.mistakes, is_unreadable, lost if is_unreadable else [])
        self._mended = (version, policy, warning) if is_certain else None
        return policy, warning


def budgeted_folder(path: str) -> str:
    """The project that a path in the policy stands for. The path may start with a tilde, or name any worktree."""
    return project_folder(os.path.expanduser(path))


def _with_real_folders(policy: Policy) -> Policy:
    """Where two paths stand for one project, the lower of each cap applies."""
    projects: dict[str, Caps] = {}
    for path, caps in policy.budget.projects.items():
        folder = budgeted_folder(path)
        projects[folder] = Caps(*map(LOWER_WINS.tighter, astuple(projects.get(folder, caps)), astuple(caps)))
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


def _changed_at(path: str) -> int:
    try:
        return os.stat(path).st_ctime_ns
    except OSError:
        return 0
