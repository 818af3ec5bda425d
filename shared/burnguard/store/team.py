"""A project's team policy: its `burn-policy.json`, the committed version of it, and whether the user trusts it.

While the file differs from the committed one, both apply and neither can loosen, so that editing or deleting the
file takes no rule away. The file applies alone only if the user trusts that exact content.
"""

import os
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from burnguard.committed import Committed, committed, files_that_name_head, state_of_head
from burnguard.digests import blake2b
from burnguard.errors import BurnError
from burnguard.platforms.files import has_entry
from burnguard.policy import Policy
from burnguard.policy.merging import MergeRule
from burnguard.policy.parse import PolicyError, read, settings
from burnguard.store import caches, keys
from burnguard.store.home import write_atomic
from burnguard.store.policy_file import POLICY_FILE, read_policy_bytes

if TYPE_CHECKING:
    from burnguard.policy.team import Ignored

Drift = Literal["modified", "deleted", "uncommitted"]
_DRIFTS = {
    "modified": "differs from the committed version",
    "deleted": "is missing, but its committed version still applies",
    "uncommitted": "is not committed",
}
_INVALID = f"what is invalid in the project's {POLICY_FILE} is ignored; `burn policy` says why"
_TRUST = "trusted"
_MAX_PROJECTS = 64


class Team(NamedTuple):
    policy: Policy  # The one in force in the project.
    file: str | None = None  # None if the project has no team policy.
    trusted: bool = False
    drift: Drift | None = None
    ignored: tuple["Ignored", ...] = ()
    errors: tuple[str, ...] = ()

    @property
    def warning(self) -> str:
        """For hooks. It quotes nothing from the repository, since it may reach the model."""
        return _INVALID if self.errors else ""

    @property
    def problems(self) -> list[str]:
        """What `burn status` shows, and `burn doctor` fails on."""
        drift = [f"team policy drift: {self.file} {_DRIFTS[self.drift]}"] if self.drift else []
        return [*drift, *(f"team policy ignored: {error}" for error in self.errors)]


_cache: dict[tuple[Path, str], tuple[object, Team]] = {}


def team_policy(home: Path, root: str, user: Policy, limit_rules: Mapping[str, MergeRule], project: str = "") -> Team:
    """`root` is the top of a checkout. Trust belongs to its `project`, which differs only for a linked worktree.

    It never raises. The file is read on every call, and parsed and merged when anything has changed.
    """
    if not root:
        return Team(user)
    path = f"{root}{os.sep}{POLICY_FILE}"
    current, head = _content_or_error(path), _in_head(home, root, state_of_head(root))
    if current is None and not head.content:
        return Team(user)
    trusted = isinstance(current, bytes) and _is_trusted(home, project or root, current)
    inputs = (user, current, head, trusted)
    seen = _cache.get((home, root))
    if seen is None or seen[0] != inputs:
        if len(_cache) >= _MAX_PROJECTS:
            _cache.clear()
        is_users_own = os.path.realpath(path) == os.path.realpath(home / POLICY_FILE)
        team = Team(user) if is_users_own else _combine(user, limit_rules, path, current, head, trusted)
        seen = _cache[home, root] = inputs, team
    return seen[1]


@lru_cache(maxsize=_MAX_PROJECTS)
def _in_head(home: Path, root: str, head: object) -> Committed:
    """Most repositories have no policy. That is kept on the disk, since starting git is a tenth of `burn status`."""
    if head is None:
        return Committed(False)
    absent, inputs = Committed(True), (head, caches.stamps(files_that_name_head(root)))
    note = home / "cache" / "no-team-policy" / blake2b(os.fsencode(root), digest_size=8).hexdigest()

    def ask_git() -> bool:
        caches.forget_old(note.parent)
        return committed(root, POLICY_FILE) == absent

    lacks_one = caches.remembered(note, inputs, bool, ask_git, still_holds=bool)
    return absent if lacks_one else committed(root, POLICY_FILE)


def trust(home: Path, project: str, path: str) -> None:
    """Sign the policy file as it is now, for this project alone."""
    data = _read(path)
    if data is None:
        raise BurnError(f"{path} does not exist, so there is no team policy to trust")
    settings(data, path)
    write_atomic(_signature(home, project, data), b"")


def distrust(home: Path, project: str) -> bool:
    """Withdraw the trust in every version of the project's policy. Return whether there was any."""
    signatures = list((home / _TRUST).glob(f"{_project_key(project)}-*"))
    for signature in signatures:
        signature.unlink(missing_ok=True)
    return bool(signatures)


def _combine(
    user: Policy,
    limit_rules: Mapping[str, MergeRule],
    path: str,
    current: bytes | str | None,
    head: Committed,
    trusted: bool,
) -> Team:
    from burnguard.policy.team import Ignored, merge

    drift: Drift | None = None
    if head.known and current != head.content:
        drift = "uncommitted" if head.content is None else "deleted" if current is None else "modified"
    versions = {path: current} if trusted or not drift else {f"{path} as committed": head.content, path: current}
    policy, ignored, errors = user, list[Ignored](), list[str]()
    for name, data in versions.items():
        if isinstance(data, str):
            errors.append(data)
        elif data is not None:
            try:
                valid, mistakes = read(data, name)
                policy, not_in_force = merge(policy, valid, limit_rules, trusted=trusted)
                errors += (mistake.text for mistake in mistakes)
                ignored += [each for each in not_in_force if each not in ignored]
            except PolicyError as error:
                errors.append(str(error))
    return Team(policy, path, trusted, drift, tuple(ignored), tuple(errors))


def _read(path: str) -> bytes | None:
    # A link in a cloned repository could point at any file of the user's.
    if os.path.islink(path):
        raise PolicyError(f"{path}: not a regular file")
    data = read_policy_bytes(path)
    return data and data.replace(b"\r\n", b"\n")  # git may convert line ends on checkout.


def _content_or_error(path: str) -> bytes | str | None:
    try:
        return _read(path) if has_entry(path) else None
    except PolicyError as error:
        return str(error)


def _is_trusted(home: Path, project: str, data: bytes) -> bool:
    with suppress(BurnError, OSError):
        return os.path.isdir(os.path.join(home, _TRUST)) and _signature(home, project, data).exists()
    return False


def _signature(home: Path, project: str, data: bytes) -> Path:
    """The signature is the name of an empty file. Nobody can work it out without the key."""
    name = _project_key(project)
    signed = blake2b(name.encode() + data, key=keys.secret(home), digest_size=32, person=b"burn trust")
    return home / _TRUST / f"{name}-{signed.hexdigest()}"


def _project_key(project: str) -> str:
    return blake2b(os.fsencode(os.path.realpath(project)), digest_size=8).hexdigest()
