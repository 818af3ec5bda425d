"""`find` and `fd`. Their results are globs, made of their roots and name patterns. No disk is searched."""

import re
from itertools import pairwise, takewhile

from burnguard.guards.placeholders import EVERYTHING_BELOW, UNKNOWN, is_known
from burnguard.guards.shell.options import Options, names
from burnguard.guards.shell.walker import ProgramCall, Programs
from burnguard.guards.shell.wrappers import run_each
from burnguard.guards.stakes import Files

_PATH_TESTS = "-path -ipath -wholename"
_NAME_TESTS = f"-name -iname {_PATH_TESTS}"
_ACTIONS = "-delete -exec -execdir -ok -okdir -print -print0"
# With only these, `find` may still list everything below its roots.
_NOT_NARROWING = "-type -maxdepth -mindepth -depth -xdev -mount -print -print0 -delete -prune -o -or -a -and ( )"
_MAX_FOUND = 24


def _find(call: ProgramCall) -> str:
    args = [arg for arg in call.args if arg not in ("-L", "-H", "-P", "-E", "-x")]
    first = next((at for at, arg in enumerate(args) if arg.startswith(("-", "(", "!"))), len(args))
    patterns: list[str] = []
    folders: list[str] = []
    previous = ""
    commands: list[list[str]] = []
    narrowed = negated = deletes = False
    rest = iter(args[first:])
    for arg in rest:
        if arg in names("-exec -execdir -ok -okdir"):
            commands.append(list(takewhile(lambda word: word not in (";", "+"), rest)))
        elif arg in names(_NAME_TESTS):
            pattern = next(rest, "")
            if not negated:
                (patterns if arg.endswith("name") else folders).append(re.sub(r"^\*+/|^\./", "", pattern))
        elif arg in ("-o", "-or") and previous == "-prune":
            patterns, folders = [], []
        elif arg in ("-fprint", "-fprintf", "-fls"):
            call.write(next(rest, ""))
        elif previous == "-type":
            narrowed |= arg not in ("f", "d")
        elif arg.startswith("-") and not negated and arg not in ("-not", *names(_NOT_NARROWING)):
            narrowed = True
        deletes |= arg == "-delete"
        negated, previous = arg in ("!", "-not"), arg
    if folders:
        patterns = [f"{folders[0].strip('*/')}/{name}" for name in patterns] or folders
    found = _possible_results(call, args[:first], patterns, narrowed=narrowed)
    _note_search(call, args[:first], found, _names_found(args[first:], args[:first]), _spared(call, args[first:]))
    if deletes:
        call.remove(*found)
    stakes_before = len(call.review.stakes)
    output = "".join(run_each(call, words, "{}", found) for words in commands)
    if len(call.review.stakes) > stakes_before and _runs_elsewhere(args, commands):
        call.review.stakes.add_everything(call.name, "possible", deletes=True)
    return output or "\n".join([*found, ""])


def _runs_elsewhere(args: list[str], commands: list[list[str]]) -> bool:
    """Whether a command acts on the folder of each result, and not on the result itself."""
    return not {"-execdir", "-okdir"}.isdisjoint(args) and any("{}" not in words for words in commands)


def _alternatives(expression: list[str]) -> list[list[str]]:
    """The expression cut at each `-o`, with each part only up to its action."""
    parts: list[list[str]] = [[]]
    for arg in expression:
        parts += [[]] if arg in ("-o", "-or", ",") else []
        parts[-1] += [] if arg in ("-o", "-or", ",") else [arg]
    return [list(takewhile(lambda arg: arg not in names(_ACTIONS), part)) for part in parts]


def _names_found(expression: list[str], roots: list[str]) -> tuple[str, ...] | None:
    """Globs of which each result, or a folder above it, has one as its name. None if only empty files are found."""
    if any(before in ("!", "-not") and arg == "(" for before, arg in pairwise(expression)):
        return ()
    parts = _alternatives(expression)
    last_pruned = max((at for at, part in enumerate(parts[:-1]) if "-prune" in part), default=-1)
    acts_early = any(arg in names(_ACTIONS) for arg in takewhile(lambda arg: arg not in ("-o", "-or"), expression))
    found = []
    for part in parts[0 if acts_early else last_pruned + 1 :]:
        tests = [
            (arg, value)
            for before, arg, value in zip(["", *part], part, [*part[1:], ""], strict=False)
            if before not in ("!", "-not")
        ]
        if any(arg == "-empty" for arg, _ in tests):
            continue
        named = [value for arg, value in tests if arg in ("-name", "-iname")]
        pieces = [max(re.split(r"[*?/]|\[.*\]", value), key=len) for arg, value in tests if arg in names(_PATH_TESTS)]
        named += [f"*{piece}*" for piece in pieces if piece.strip(".") and not any(piece in root for root in roots)]
        if not named or not is_known(named[0]) or "\\" in named[0] or "[[" in named[0] or "[^" in named[0]:
            return ()
        found.append(named[0])
    return tuple(found) or None


def _spared(call: ProgramCall, expression: list[str]) -> tuple[str, ...]:
    """The folders that `-not -path 'data/*'` or `-path data -prune -o` leaves out."""
    first, *others = _alternatives(expression)
    if others and first[2:] == ["-prune"] and first[0] in ("-name", "-path") and expression[3] in ("-o", "-or"):
        left_out = [f"*/{first[1]}" if first[0] == "-name" else first[1]]
    else:
        negated = zip(first, first[1:], first[2:], strict=False) if not others and "(" not in first else ()
        left_out = [
            path[:-2] for no, test, path in negated if no in ("!", "-not") and test == "-path" and path.endswith("/*")
        ]
    anywhere = [each[2:] for each in left_out if re.fullmatch(r"\*/[\w.-]+", each)]
    return (*anywhere, *(call.folder(each) for each in left_out if re.fullmatch(r"\./[\w./-]+", each)))


def _note_search(
    call: ProgramCall, roots: list[str], found: list[str], globs: tuple[str, ...] | None, spared: tuple[str, ...] = ()
) -> None:
    """Say what the results really stand for, so that deleting them puts the right files at stake."""
    searches = call.review.stakes.searches
    for root in roots or ["."]:
        folder = "" if globs is None else call.review.workspace.real(call.path(root))
        for word in found:
            if word.startswith(root.rstrip("/") + "/"):
                search = Files(names=globs or (), spared=spared, path=folder)
                # Two searches of one command may give the same words.
                searches[call.path(word)] = (
                    search
                    if searches.get(call.path(word), search) == search
                    else Files(path=call.review.workspace.real(call.path(root)))
                )


def _fd(call: ProgramCall) -> str:
    cut = next((at for at, arg in enumerate(call.args) if arg in names("-x -X --exec --exec-batch")), len(call.args))
    options = Options(call.args[:cut], "-e -t -d -E --extension --type --max-depth --exclude")
    pattern, *roots = options.operands or ["."]
    pattern = pattern.strip("^$").replace("\\", "")
    found = _possible_results(
        call, roots, [pattern] * (pattern not in ("", ".")), narrowed=options.has("-e --extension")
    )
    endings = tuple(f"*.{each}" for each in options.values("-e --extension"))
    is_plain = re.fullmatch(r"[\w-]+", pattern) and not options.has("-p --full-path")
    _note_search(call, roots, found, endings or ((f"*{pattern}*",) if is_plain else ()))
    words = call.args[cut + 1 :]
    return run_each(call, words + ["{}"] * ("{}" not in words), "{}", found) if words else "\n".join([*found, ""])


def _possible_results(call: ProgramCall, roots: list[str], patterns: list[str], *, narrowed: bool) -> list[str]:
    below = [pattern for pattern in patterns[:_MAX_FOUND] if pattern != "*"]
    below = below or [UNKNOWN if narrowed else EVERYTHING_BELOW]
    found = [f"{root.rstrip('/')}/{name}" for root in roots[:_MAX_FOUND] or ["."] for name in below]
    call.walker.found_paths.update(found)
    return found


PROGRAMS: Programs = {"find gfind": _find, "fd fdfind": _fd}
