"""Take the project's own committed lines out of a result that the injection scan has flagged.

A line goes only if the call reads or searches a file, and that file has the very line in `HEAD`. All else stays, and is
scanned again: a number or a path before the line, an uncommitted change, the output of another command.
"""

import glob
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from burnguard.git import Deadline, Git, GitError, OutOfTime
from burnguard.guards.action import Read, Shell
from burnguard.guards.faults import Interruption
from burnguard.guards.paths import real_path, relative_path
from burnguard.guards.project import checkout
from burnguard.guards.shell import syntax
from burnguard.guards.shell.limits import WorkMeter
from burnguard.guards.workspace import within
from burnguard.store import hurry
from burnguard.tool_calls import payloads, shapes
from burnguard.tool_calls.call import Caller, ToolUse, WouldWait
from burnguard.undo import checkouts

_SECONDS = 1.0
_MAX_FILES = 500
_MAX_BYTES = 16 << 20  # For all files together.
_READERS = {"cat", "head", "tail", "sed", "awk", "nl", "less", "more", "bat", "tac", "type", "get-content"}
_SEARCHERS = {"grep", "egrep", "fgrep", "rg", "ag", "ack"}
_GIT_READERS = {"show", "cat-file", "grep", "blame", "diff", "log"}
_SEARCH_TOOL = re.compile(r"grep|search_?file|read_?m(?:any|ultiple)", re.IGNORECASE)
# How searches and diffs name a file in their output: at the start of a line, perhaps after a label.
_LISTED_PATH = re.compile(r"^(?:Output: |File: |--- |\+\+\+ b/|HEAD:)?([^\n:]{1,300}?)(?::| ---$|$)", re.MULTILINE)
# Where a tool's own prefix may end, as in `12<tab>`, `src/a.py:12:`, `00012| ` and the `+` of a diff.
_END_OF_PREFIX = re.compile(r"[:\t|→)]|\d-|^\s*[+\d]\d*")
_LONGEST_PREFIX = 400


def without_committed(text: str, caller: Caller, use: ToolUse) -> str:
    """If git cannot tell, the text comes back whole, and the warning stands."""
    top = checkouts.checkout_of(caller.root, checkouts.home_of(caller.env))
    if top is None:
        return text
    unwrapped = "\n".join(payloads.texts(payloads.nested(text)))  # Some hosts wrap a result in JSON.
    paths = dict.fromkeys(islice(_in_checkout(_paths_read(use, caller.cwd, unwrapped), top), _MAX_FILES))
    if not paths:
        return text
    if caller.hurried:  # git takes far longer than a decision.
        raise WouldWait
    with suppress(GitError, OutOfTime, OSError), hurry.spending():
        committed = _committed_lines(Git(top, caller.env, Deadline(min(_SECONDS, hurry.left(0.2)))), paths)
        for reading in (text, unwrapped):
            if (rest := "\n".join(_without(line, committed) for line in reading.split("\n"))) != reading:
                return rest
    return text


def _paths_read(use: ToolUse, cwd: str, output: str) -> Iterator[str]:
    actions = shapes.actions(use.name, payloads.nested(use.input))
    read = [os.path.join(cwd, action.path) for action in actions if isinstance(action, Read)]
    yield from read
    if _SEARCH_TOOL.search(use.name):
        yield from _listed(output, [cwd, *filter(os.path.isdir, read)])
    for action in actions:
        if isinstance(action, Shell):
            yield from _read_by_shell(action.command, cwd, output)


def _read_by_shell(command: str, cwd: str, output: str) -> Iterator[str]:
    """Any argument of a reader may be a file. One that is not is simply not found in `HEAD`."""
    searched: dict[str, None] = {}
    for program, *arguments in _simple_commands(command):
        program = os.path.basename(program).lower()
        if program == "cd" and arguments:
            # If there is no such folder, the host has reported the one that the command ended in.
            cwd = folder if os.path.isdir(folder := os.path.join(cwd, arguments[-1])) else cwd
        elif program == "git" and not _GIT_READERS.isdisjoint(arguments):
            here = os.path.join(cwd, arguments[1]) if arguments[0] == "-C" else cwd
            for folder in (here, checkout(here)):
                yield from (os.path.join(folder, argument.rpartition(":")[2]) for argument in arguments)
                searched[folder] = None
        elif program in _READERS or program in _SEARCHERS:
            for argument in arguments:
                yield os.path.join(cwd, argument)
                if argument.count("*") in (1, 2):  # More could walk a whole disk.
                    yield from islice(glob.iglob(os.path.join(glob.escape(cwd), argument)), _MAX_FILES)
        if not _SEARCHERS.isdisjoint([program, *arguments]):  # Also through `xargs` or `find -exec`.
            searched[cwd] = None
    yield from _listed(output, list(searched))


def _simple_commands(command: str) -> Iterator[list[str]]:
    with suppress(Interruption, ValueError):  # A command that is too complex is no plain reader.
        for pipeline in syntax.parse(command, WorkMeter(in_child_process=False))[0]:
            for each in pipeline:
                words = [*each.words, *(target for operator, target in each.redirections if operator == "<")]
                match shlex.split(" ".join(word.text for word in words)):
                    case ["bash" | "sh" | "zsh", "-c" | "-lc", script]:
                        yield from _simple_commands(script)
                    case [_, *_] as split:
                        yield split


def _listed(output: str, folders: list[str]) -> Iterator[str]:
    names = dict.fromkeys(_LISTED_PATH.findall(output)) if folders else {}
    paths = (os.path.join(folder, name) for name in islice(names, 10 * _MAX_FILES) for folder in folders)
    return filter(os.path.isfile, paths)


def _in_checkout(paths: Iterable[str], top: str) -> Iterator[str]:
    for path in paths:
        if path.isprintable() and within(real := real_path(path), top) and real != top:
            yield relative_path(real, top)


def _committed_lines(git: Git, paths: Iterable[str]) -> set[str]:
    asked = "".join(f"HEAD:{path}\n" for path in paths)
    blobs, bytes_left = [], _MAX_BYTES
    for line in git.lines("cat-file", "--batch-check=%(objecttype) %(objectname) %(objectsize)", input=asked):
        match line.split():
            case ["blob", name, size] if int(size) <= bytes_left:
                blobs.append(name)
                bytes_left -= int(size)
    content = git.run("cat-file", "--batch=", input="\n".join(blobs).encode()) if blobs else b""
    return {_bare(line) for line in content.decode(errors="replace").split("\n")} - {""}


def _bare(line: str) -> str:
    return line.removeprefix("\ufeff").strip()


def _without(line: str, committed: set[str]) -> str:
    ends = (prefix.end() for prefix in islice(_END_OF_PREFIX.finditer(line, 0, _LONGEST_PREFIX), 8))
    return next((line[:end] for end in (0, *ends) if _bare(line[end:]) in committed), line)
