"""Run git so that it starts no program that a repository or a user has configured, and takes no lock unasked."""

import os
import subprocess
import time
from collections.abc import Mapping
from functools import cached_property, lru_cache

from burnguard.errors import BurnError
from burnguard.platforms import programs

# Any other GIT_ variable may point git at another repository or index, or change how it reads a path.
_KEPT_VARIABLES = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM")
_VARIABLES = {
    "GIT_OPTIONAL_LOCKS": "0",  # Otherwise `git status` refreshes the index.
    "GIT_ALLOW_PROTOCOL": "none",  # A partial clone would fetch what it lacks.
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "LC_ALL": "C",
    "BURN_EMPTY": "",
}
_SETTINGS = (
    "core.fsmonitor=",
    f"core.hooksPath={os.devnull}",
    "core.longpaths=true",  # On Windows, git otherwise passes over a file whose path has over 260 characters.
    "core.quotePath=true",
    "core.splitIndex=false",
    "log.showSignature=false",
    "submodule.recurse=false",
)


class GitError(BurnError):
    pass


class OutOfTime(Exception):
    pass


class Deadline:
    def __init__(self, seconds: float | None = None) -> None:
        self._at = None if seconds is None else time.monotonic() + seconds

    def left(self) -> float | None:
        """The seconds that are left. If there are none, this raises OutOfTime."""
        if self._at is None:
            return None
        if (left := self._at - time.monotonic()) <= 0:
            raise OutOfTime
        return left

    def at_least(self, seconds: float) -> "Deadline":
        return self if self._at is None or self._at > time.monotonic() + seconds else Deadline(seconds)


class Git:
    """git in one checkout. With `bare`, the folder is a git directory, which serves when the checkout is gone."""

    def __init__(self, folder: str, env: Mapping[str, str], deadline: Deadline, *, bare: bool = False) -> None:
        self.folder, self._deadline = folder, deadline
        kept = {name: value for name, value in env.items() if not name.startswith("GIT_") or name in _KEPT_VARIABLES}
        # If the checkout is broken, git must not go on to a repository above it.
        self._env = kept | _VARIABLES | {"GIT_WORK_TREE": folder, "GIT_CEILING_DIRECTORIES": os.path.dirname(folder)}
        if bare:
            self._env["GIT_DIR"] = folder

    def run(
        self, *args: str, input: bytes = b"", cwd: str = "", index: str = "", may_find_nothing: bool = False
    ) -> bytes:
        """`index` names a file to use in place of the checkout's own index."""
        return self._run([*self._switches, *args], input, cwd, index, may_find_nothing)

    def read_objects(self, *args: str) -> bytes:
        """For commands that only print stored objects or settings. They run no filter or hook to switch off."""
        return self._run(list(args))

    def lines(self, *args: str, input: str = "", cwd: str = "", end: str = "\n") -> list[str]:
        return os.fsdecode(self.run(*args, input=os.fsencode(input), cwd=cwd)).split(end)[:-1]

    def resolve(self, *revisions: str) -> list[str]:
        """The ids of those revisions that exist."""
        asked = "".join(f"{each}\n" for each in revisions if each and "\n" not in each)
        try:
            found = self.lines("cat-file", "--batch-check=%(objectname)", input=asked) if asked else []
        except GitError:  # For some that do not exist, such as a missing upstream, git gives up on them all.
            if not any("@{" in each for each in revisions):
                raise
            return [commit for each in revisions for commit in self.resolve(each)] if revisions[1:] else []
        return [line for line in found if " " not in line]

    def commits(self, *revisions: str) -> list[str]:
        return self.resolve(*(f"{each}^{{commit}}" for each in revisions))

    @property
    def filters(self) -> set[str]:
        """The names of the filters that are configured."""
        return {key[len("filter.") :].rpartition(".")[0] for key in self._config if key.startswith("filter.")}

    @property
    def recurses_into_submodules(self) -> bool:
        configured = self._config.get("submodule.recurse", [])[:-1]  # The last value is burn's own.
        return bool(configured) and configured[-1].lower() not in ("false", "no", "off", "0")

    @cached_property
    def _config(self) -> dict[str, list[str]]:
        wanted = r"^(filter\..*\.|hook\..*\.|submodule\.recurse$)"
        found: dict[str, list[str]] = {}
        listed = self._run(["config", "-z", "--get-regexp", wanted], may_find_nothing=True)
        for entry in os.fsdecode(listed).split("\0")[:-1]:
            key, _, value = entry.partition("\n")
            found.setdefault(key, []).append(value)
        return found

    @cached_property
    def _switches(self) -> list[str]:
        """Options that switch off each filter, and each hook that is set in the configuration. Empty means false."""
        keys = [f"filter.{name}.{part}" for name in self.filters for part in ("clean", "smudge", "process", "required")]
        keys += {f"{key.rpartition('.')[0]}.enabled" for key in self._config if key.startswith("hook.")}
        # `-c` takes the first equals sign for the end of the key, but older versions of git have no other way.
        pairs = (("--config-env", f"{key}=BURN_EMPTY") if "=" in key else ("-c", f"{key}=") for key in keys)
        return [word for pair in pairs for word in pair]

    def _run(
        self, args: list[str], input: bytes = b"", cwd: str = "", index: str = "", may_find_nothing: bool = False
    ) -> bytes:
        settings = (word for each in _SETTINGS for word in ("-c", each))
        try:
            done = subprocess.run(
                [_find_git(self._env.get("PATH", "")), "--no-pager", *settings, *args],
                input=input,
                cwd=cwd or self.folder,
                env=self._env | {"GIT_INDEX_FILE": index} if index else self._env,
                capture_output=True,
                timeout=self._deadline.left(),
            )
        except subprocess.TimeoutExpired:
            raise OutOfTime from None
        except ValueError:  # An argument holds a character that no program can be given.
            raise GitError("git cannot be given that argument") from None
        if done.returncode and not (may_find_nothing and done.returncode == 1):
            said = done.stderr.decode(errors="replace").splitlines()
            cause = next((line for line in said if line.startswith(("fatal:", "error:"))), "".join(said[:1]))
            raise GitError(f"git failed: {cause.removeprefix('fatal: ')[:200] or f'exit code {done.returncode}'}")
        return done.stdout


@lru_cache(maxsize=8)
def _find_git(path: str) -> str:
    usual = os.path.expandvars(r"%PROGRAMFILES%\Git\cmd") if os.name == "nt" else os.defpath
    # A relative entry would find a program in the repository.
    folders = filter(os.path.isabs, (each.strip('"') for each in f"{path}{os.pathsep}{usual}".split(os.pathsep)))
    program = programs.find("git.exe" if os.name == "nt" else "git", {"PATH": os.pathsep.join(folders)})
    if program is None:
        raise GitError("git is not installed")
    # Git for Windows puts a launcher on the path. Ending that at a deadline would leave git itself running.
    launched = os.path.join(os.path.dirname(os.path.dirname(program)), "mingw64", "bin", "git.exe")
    return launched if os.name == "nt" and os.path.isfile(launched) else program
