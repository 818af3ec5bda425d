"""Commits and stashes that nothing else reaches: find them, pack them, and put them back."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from burnguard.git import Git, GitError
from burnguard.guards.stakes import Refs, greatest
from burnguard.undo.loss import LostCommits, LostRef
from burnguard.undo.record import STASH


class Ref(NamedTuple):
    commit: str
    is_current: bool
    worktree: str  # Where it is checked out.


def refs_of(git: Git) -> dict[str, Ref]:
    """Branches, tags, remote branches and the stash. A symbolic ref keeps nothing by itself, and is left out."""
    fields = "%(refname)%00%(symref)%00%(objectname)%00%(HEAD)%00%(worktreepath)%00"
    listed = "\n".join(
        git.lines("for-each-ref", f"--format={fields}", "refs/heads", "refs/tags", "refs/remotes", STASH)
    )
    rows = (row.split("\0") for row in (listed + "\n").split("\0\n")[:-1])
    return {name: Ref(commit, mark == "*", folder) for name, target, commit, mark, folder in rows if not target}


def stashes_of(git: Git, refs: dict[str, Ref]) -> list[LostRef]:
    """The newest first."""
    lines = git.lines("log", "--walk-reflogs", "--format=%H %gs", STASH, "--") if STASH in refs else []
    return [LostRef(STASH, commit, message) for commit, _, message in (line.partition(" ") for line in lines)]


def find_lost(git: Git, stakes: Sequence[Refs]) -> LostCommits | None:
    """The stakes are taken together, since two branches that both go cannot keep each other's commits."""
    patterns = {name for stake in stakes for name in stake.names}
    refs = refs_of(git)
    going = {
        name
        for name, ref in refs.items()
        if (ref.is_current and "HEAD" in patterns) or any(fnmatchcase(name, each) for each in patterns)
    }
    dropped = [LostRef(name, refs[name].commit) for name in sorted(going) if not name.startswith("refs/remotes/")]
    if "HEAD" in patterns and not any(ref.is_current for ref in refs.values()):
        dropped += (LostRef("", commit) for commit in git.resolve("HEAD"))
    stashes = []
    if any(each.startswith("stash@") for each in patterns):
        listed = enumerate(stashes_of(git, refs))
        stashes = [ref for number, ref in listed if {f"stash@{{{number}}}", "stash@{*}"} & patterns]
    reflogs = any(stake.reflogs for stake in stakes)
    if not (dropped or stashes or reflogs):
        return None
    # A stash does not count as keeping the commit that it was made on: nobody would look for a branch there.
    kept = [ref.commit for name, ref in refs.items() if name not in going and name != STASH]
    kept += git.commits(*(revision for stake in stakes for revision in stake.kept))
    if reflogs:
        dropped += _only_in_reflogs(git, [*kept, *(ref.commit for ref in dropped + stashes)])
    count = len(unreached(git, [ref.commit for ref in dropped], kept))
    if not (count or stashes):
        return None
    return LostCommits(greatest(*(stake.risk for stake in stakes)), dropped + stashes, kept, count)


def _only_in_reflogs(git: Git, kept: list[str]) -> list[LostRef]:
    """The last commit of each line of work that only a reflog still reaches."""
    rows = [line.split() for line in git.lines("rev-list", "--reflog", "--parents", "--stdin", input=_range([], kept))]
    parents = {parent for row in rows for parent in row[1:]}
    return [LostRef("", row[0]) for row in rows if row[0] not in parents]


def unreached(git: Git, commits: list[str], kept: list[str]) -> list[str]:
    return git.lines("rev-list", "--stdin", input=_range(commits, kept)) if commits else []


def has_unpushed(git: Git) -> bool:
    """Whether a repository has commits or a stash that a new clone would lack."""
    refs = refs_of(git)
    own = [ref.commit for name, ref in refs.items() if name.startswith(("refs/heads/", STASH))]
    fetched = [ref.commit for name, ref in refs.items() if name.startswith("refs/remotes/")]
    return bool(unreached(git, own + git.resolve("HEAD"), fetched))


def pack(git: Git, lost: LostCommits) -> bytes:
    """What `git bundle` would write after its header. That command takes only refs, and a lower stash is none."""
    wanted = _range([ref.commit for ref in lost.refs], lost.kept).encode()
    return git.run("pack-objects", "--stdout", "--revs", "--quiet", "--delta-base-offset", input=wanted)


def unpack(git: Git, packed: bytes) -> None:
    git.run("index-pack", "--stdin", input=packed)


def are_whole(git: Git, commits: list[str]) -> bool:
    """Whether the repository has these commits, with all their history and files."""
    try:
        git.run("rev-list", "--objects", "--quiet", "--stdin", "--not", "--all", input=_range(commits, []).encode())
    except GitError:
        return False
    return True


def _range(commits: list[str], kept: list[str]) -> str:
    return "".join(f"{each}\n" for each in (*commits, *(f"^{commit}" for commit in dict.fromkeys(kept))))
