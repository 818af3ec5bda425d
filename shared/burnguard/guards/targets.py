"""Find the part of an action that breaks a rule, so that a person's approval covers that part and no more."""

import re
from collections.abc import Sequence
from typing import Protocol

from burnguard.guards import project
from burnguard.guards.action import Target
from burnguard.guards.paths import real_path
from burnguard.guards.placeholders import DOWNLOAD, EVERYTHING_BELOW, is_known
from burnguard.guards.workspace import Workspace

# The subcommands that the journal may name. It never gets a word that is not in this table.
_SUBCOMMANDS = {
    "git": """
        am, apply, blame, branch, cat-file, checkout, checkout-index, cherry-pick, clean, commit, config, credential,
        diff, grep, log, merge, mv, pull, push, read-tree, rebase, reflog expire, reflog delete, reset, restore, revert,
        rm, show, stash drop, stash clear, submodule deinit, submodule update, switch, tag, update-ref, worktree remove
    """,
    **dict.fromkeys(("npm", "pnpm", "yarn"), "install, i, add, update, ci, pkg set, pkg delete"),
    **dict.fromkeys(("pre-commit", "prek", "lefthook", "husky", "pip", "pip3", "pipx"), "uninstall"),
}
_GIT_VALUED = project.GIT_OPTIONS_WITH_VALUE.split()
# For these rules the subcommand is all that matters, and not the message of a commit.
_BY_SUBCOMMAND = ("git.hook.bypass", "git.identity")
_MAY_REACH_SHARED = rf"--mirror|--all|\+?{project.SHARED_BRANCH}"


class Call(Protocol):
    """One program that a shell runs."""

    word: str
    name: str
    args: list[str]
    stdin: str

    def folder(self, word: str) -> str: ...


def command_of(call: Call, subject: str) -> str:
    """Such as "git stash drop". A subject that starts with the program and goes on is from a table already."""
    if subject.startswith(f"{call.name} "):
        return subject
    before = ["", *call.args]
    words = [arg for at, arg in enumerate(call.args[:64]) if arg[:1] != "-" and before[at] not in _GIT_VALUED]
    listed = (each.split() for each in _SUBCOMMANDS.get(call.name, "").split(","))
    found = next((each for each in listed if each and words[: len(each)] == each), None)
    return " ".join([call.name, *found]) if found else ""


def of_file(workspace: Workspace, path: str, doing: str) -> Target:
    """`doing` tells one change of the file from another. Within a project, the scope is the same in each worktree."""
    entry = workspace.entry(path)
    top = workspace.checkout_of(entry)
    place = f"{project.project_root(top)}\0{entry[len(top) :]}" if top else entry
    is_certain = is_known(entry.removesuffix(EVERYTHING_BELOW))
    return Target(doing and f"{entry}\0{doing}", f"file {place}" if is_certain else "", entry)


def of_call(rule: str, call: Call, command: str, pipeline: Sequence[Call], earlier: Sequence[Call]) -> Target:
    """`pipeline` has the calls that may have given this one its input, and `earlier` all that came before it."""
    folder = call.folder(".")
    if rule == "download.execute" or DOWNLOAD in call.stdin:
        addresses = " ".join(sorted({arg for each in earlier for arg in each.args if re.search(r"\w\.\w+/|://", arg)}))
        if addresses and is_known(addresses):
            return Target(f"{call.name} {addresses}", f"address {addresses}")
    retry = command if command and rule in _BY_SUBCOMMAND else spelling(call, pipeline)
    if rule == "download.execute" or not is_known(folder):
        return Target(f"{folder}\0{retry}")
    # To approve force pushes to a branch of one's own is not to approve them on main.
    shared = [arg for arg in call.args if rule == "git.push.force" and re.fullmatch(_MAY_REACH_SHARED, arg)]
    place = project.project_root(folder)
    return Target(f"{real_path(folder)}\0{retry}", f"command {place}\0{command or call.name} {shared}")


def spelling(call: Call, pipeline: Sequence[Call]) -> str:
    """A call's words and input. What burn cannot know of them is told by the calls that they come from."""
    calls = [call] if is_known("".join(call.args)) and len(pipeline) < 2 else [*pipeline, call]
    return repr([(each.name, *_sorted_words(each), each.stdin.split()) for each in calls])


def _sorted_words(call: Call) -> list[str]:
    """The options in one order and one spelling, and then the other words."""
    args = call.args[2:] if call.name == "git" and call.args[:1] == ["-C"] else call.args
    options = sorted("--force" if arg == "-f" else arg for arg in args if arg.startswith("-"))
    return [*options, *(" ".join(arg.split()) for arg in args if not arg.startswith("-"))]
