"""Which files a `find` expression may match. The answer errs towards too many, since it decides what is saved."""

import os
import re
from itertools import pairwise, takewhile

from burnguard.guards.placeholders import is_known
from burnguard.guards.shell.options import names
from burnguard.guards.shell.walker import ProgramCall
from burnguard.guards.stakes import Files

_NOT, _OR = ("!", "-not"), ("-o", "-or", ",")
_ACTIONS = "-delete -exec -execdir -ok -okdir -print -print0"
_AGE_OR_SIZE = r"-(?:[acm](?:time|min)|newer\w*|size)"


def note_search(
    call: ProgramCall, roots: list[str], found: list[str], globs: tuple[str, ...] | None, spared: tuple[str, ...] = ()
) -> None:
    """Say what the words in `found` stand for, so that deleting them puts the right files at stake."""
    searches = call.review.stakes.searches
    for root in roots:
        folder = call.review.workspace.real(call.path(root))
        search = Files(path="") if globs is None else Files(names=globs, spared=spared, path=folder)
        for path in (call.path(word) for word in found if word.startswith(root.rstrip("/") + "/")):
            is_new = searches.get(path, search) == search  # Two searches of one command may give the same words.
            searches[path] = search if is_new else Files(path=folder)


def names_found(expression: list[str], roots: list[str]) -> tuple[str, ...] | None:
    """Globs of which each result, or a folder above it, has one as its name.

    With none, the results may have any name. None means that only empty files and folders are found.
    """
    if any(before in _NOT and arg == "(" for before, arg in pairwise(expression)):
        return ()
    parts = _alternatives(expression)
    if not any(arg in names(_ACTIONS) for arg in takewhile(lambda arg: arg not in _OR, expression)):
        pruning = [at for at, part in enumerate(parts[:-1]) if "-prune" in part]
        parts = parts[max(pruning, default=-1) + 1 :]
    found = []
    for part in parts:
        tests = [(arg, value) for before, arg, value in _triples(["", *part, ""]) if before not in _NOT]
        if any(test == "-empty" for test, _ in tests):
            continue
        globs = [value for test, value in tests if test in ("-name", "-iname")]
        for pattern in (value for test, value in tests if test in names("-path -ipath -wholename")):
            piece = max(re.split(r"[*?/]|\[.*\]", pattern), key=len)
            if piece.strip(".") and not any(piece in root for root in roots):
                globs.append(f"*{piece}*")
        if not globs or not is_known(globs[0]) or re.search(r"\\|\[[\[^]", globs[0]):  # fnmatch reads those otherwise.
            return ()
        found.append(globs[0])
    return tuple(found) or None


def spared(call: ProgramCall, expression: list[str]) -> tuple[str, ...]:
    """The folders that `-not -path './data/*'` or `-path ./data -prune -o` leaves out."""
    match _alternatives(expression):
        case [["-name" | "-path" as test, pattern, "-prune"], _, *_] if expression[3] in _OR:
            left_out = [f"*/{pattern}" if test == "-name" else pattern]
        case [only] if "(" not in only:
            negated = [pattern for before, test, pattern in _triples(only) if before in _NOT and test == "-path"]
            left_out = [pattern.removesuffix("/*") for pattern in negated if pattern.endswith("/*")]
        case _:
            left_out = []
    anywhere = [each[2:] for each in left_out if re.fullmatch(r"\*/[\w.-]+", each)]
    return (*anywhere, *(call.folder(each) for each in left_out if re.fullmatch(r"\./[\w./-]+", each)))


def reaches_into_git(call: ProgramCall, roots: list[str], expression: list[str]) -> bool:
    """Whether files are chosen by age or size alone, from the top of a checkout: git's own, and the saves, are too."""
    tests = [arg for arg in _alternatives(expression)[0] if re.match("-[a-z]", arg)]
    by_age_or_size = [test for test in tests if re.fullmatch(_AGE_OR_SIZE, test)]
    takes_files = all(value == "f" for test, value in pairwise(expression) if test == "-type")
    if not (by_age_or_size and takes_files and set(tests) <= {*by_age_or_size, "-type", "-not", "-mindepth", "-depth"}):
        return False
    workspace = call.review.workspace
    folders = (workspace.real(call.path(root)) for root in roots)
    return any(folder in workspace.checkouts and os.path.isdir(f"{folder}/.git") for folder in folders)


def _alternatives(expression: list[str]) -> list[list[str]]:
    """The expression cut at each `-o`, with each part only up to its action."""
    parts: list[list[str]] = [[]]
    for arg in expression:
        if arg in _OR:
            parts.append([])
        else:
            parts[-1].append(arg)
    return [list(takewhile(lambda arg: arg not in names(_ACTIONS), part)) for part in parts]


def _triples(words: list[str]) -> list[tuple[str, str, str]]:
    return list(zip(words, words[1:], words[2:], strict=False))
