"""Windows' own programs, whichever shell starts them."""

import re
from collections.abc import Callable
from functools import partial
from itertools import pairwise

from burnguard.guards.placeholders import DOWNLOAD, UNKNOWN
from burnguard.guards.shell import scripts
from burnguard.guards.shell.options import Options, names
from burnguard.guards.shell.walker import ProgramCall, positional_variables
from burnguard.guards.shell.words import Scope
from burnguard.guards.windows import cmd, cmdlets, members, powershell
from burnguard.guards.windows.session import Session, as_text

# In the order in which PowerShell tries them on a shortened name.
_POWERSHELL_OPTIONS = (
    "command file encodedcommand ec executionpolicy ep windowstyle workingdirectory wd inputformat outputformat "
    "configurationname settingsfile version commandwithargs cwa"
)


def run(call: ProgramCall) -> str:
    return _PROGRAMS[call.program](Session(call.walker, call.scope), call)


def _powershell(session: Session, call: ProgramCall) -> str:
    scope, args = call.scope.child(), call.args
    scope.variables.pop("BASH_SOURCE", None)
    kind = ""
    while args and not kind and (option := re.fullmatch(r"(?:--?|/)(\w+)", args[0])):
        name = next((each for each in names(_POWERSHELL_OPTIONS) if each.startswith(option[1].lower())), "")
        if name in names("command file encodedcommand ec commandwithargs cwa"):
            kind = name
        elif name in ("workingdirectory", "wd") and args[1:]:
            scope.cwd = call.folder(session.path(args[1]))
        args = args[2 if name and not kind and option[1].lower() != "i" else 1 :]
    if args in ([], ["-"]):
        if call.stdin == UNKNOWN and call.walker.input_files:
            return _run_file(session, call, [call.walker.input_files.pop()], scope, powershell.run)
        return powershell.run(call.walker, call.stdin, scope, UNKNOWN)
    if kind == "file" or (not kind and args[0].lower().endswith(".ps1")):
        return _run_file(session, call, args, scope, partial(powershell.run, args=args[1:]))
    text = members.decoded(args[0]) if kind in ("encodedcommand", "ec") else " ".join(args)
    return powershell.run(call.walker, text, scope, call.stdin)


def _run_file(session: Session, call: ProgramCall, words: list[str], scope: Scope, read: Callable[..., str]) -> str:
    """Run what this command line has written to the file, or else what it holds now."""
    path = session.path(words[0])
    scope.variables.update(positional_variables(words), BASH_SOURCE=path)
    text = call.content(path)
    if text == UNKNOWN and not call.review.runs_in:
        return scripts.run(call, path, scope, by_shell=True, read=partial(read, call.walker))
    return read(call.walker, text, scope, call.stdin)


def _cmd(session: Session, call: ProgramCall) -> str:
    for place, arg in enumerate(call.args):
        if switch := re.match(r"(?i)(?:/[a-z](?::\w+)?)*?//?[ckr](?![a-z]*/)", arg):
            words = [*filter(None, [arg[switch.end() :]]), *call.args[place + 1 :]]
            quoted = (f'"{word}"' if not word or (" " in word and '"' not in word) else word for word in words)
            line = words[0] if len(words) == 1 else " ".join(quoted)
            is_wrapped = line.startswith('""') or (line.startswith('"') and line.count('"') == 2 and line[-1] == '"')
            return cmd.run(
                call.walker, line[1:].removesuffix('"') if is_wrapped else line, call.scope.child(), call.stdin
            )
    return cmd.run(call.walker, call.stdin, call.scope.child(), UNKNOWN)


def _batch_file(session: Session, call: ProgramCall) -> str:
    return _run_file(session, call, call.args, call.scope.child(), cmd.run) if call.args else UNKNOWN


def _wsl(session: Session, call: ProgramCall) -> str:
    options = Options(call.args, "-d -u --distribution --user --cd --shell-type", leading=True)
    if options.has("--unregister"):  # It deletes the distribution's whole disk.
        call.flag("disk.wipe")
    if options.has("-e --exec") or any(" " in word for word in options.operands[1:]):
        return call.run(options.operands, call.scope.child())
    return call.shell(" ".join(options.operands))


def _copy_tree(session: Session, call: ProgramCall) -> str:
    switches, _ = cmd.switches_and_paths(session, call.args)
    paths = [session.path(arg) for arg in call.args if not re.fullmatch(r"//?[\w-]+(?::\S*)?", arg)]
    if len(paths) < 2 or "l" in switches:
        return UNKNOWN
    source, target = paths[:2]
    if call.name == "xcopy":
        return call.run(["cp", "-r", "--", source + "/." * session.is_folder(source), target])
    options = ["--delete"] * bool(switches & {"mir", "purge"})
    if "--delete" in options and not session.exists(target):  # Under WSL, the folder may not be there to be seen.
        call.remove(*[target] * (session.exists(target + "/..") is False), recursive=True)
    options += ["--remove-source-files"] * bool(switches & {"mov", "move"})
    return call.run(["rsync", "-r", *options, "--", session.absolute(source) + "/", session.absolute(target)])


def _findstr(session: Session, call: ProgramCall) -> str:
    patterns = [arg[3:] for arg in call.args if arg.lower().startswith("/c:")]
    words = [arg for arg in call.args if not re.match(r"(?i)//?[a-z](?::|$|/)", arg)]
    if not patterns and words:
        patterns, words = words[0].split(), words[1:]
    switches = cmd.switches_and_paths(session, call.args)[0]
    options = [option for switch, option in (("v", "-v"), ("m", "-l"), ("s", "-r")) if switch in switches]
    return call.run(["grep", *options, *(w for each in patterns for w in ("-e", each)), *map(session.path, words)])


def _disk_tool(session: Session, call: ProgramCall) -> str:
    if call.name == "format":
        wipes = any(re.fullmatch(r"[A-Za-z]:\\?", arg) for arg in call.args)
    else:
        script = as_text(session.content(call.args[-1])) if call.args else call.stdin
        wipes = re.search(r"(?im)^\W*(?:clean|format|delete (?:partition|volume|disk))\b", script) is not None
    if wipes:
        call.flag("disk.wipe")
    return UNKNOWN


def _permissions(session: Session, call: ProgramCall) -> str:
    switches, paths = cmd.switches_and_paths(session, call.args)
    changes = call.name == "takeown" or re.search(
        r"(?i) //?(?:grant|deny|reset|remove|setowner|inherit)", " ".join(call.args)
    )
    if changes and paths:
        call.run(["chown", *["-R"] * bool(switches & {"t", "r"}), "owner", session.absolute(paths[0])])
    return UNKNOWN


def _wmic(session: Session, call: ProgramCall) -> str:
    query, ends = re.subn(r"(?i) (?:delete|call terminate)$", "", " ".join(call.args))
    if ends and (name := cmdlets.process_name(query)):
        call.run(["taskkill", name])
    return UNKNOWN


def _reg(session: Session, call: ProgramCall) -> str:
    """The registry holds the variables that every program starts with."""
    verb, key, *rest = *call.args, "", ""
    if verb.lower() == "query" and session.path(key).lower().endswith("/environment"):
        return call.run(["printenv", *rest[1:2] * (rest[0].lower() == "/v")])
    return UNKNOWN


def _forfiles(session: Session, call: ProgramCall) -> str:
    given = {option.lower().lstrip("/-"): value for option, value in pairwise([*call.args, ""])}
    pattern = given.get("m", "*").replace("*.*", "*")
    pattern = UNKNOWN if pattern == "*" and "d" in given else pattern
    for path in session.search(session.path(given.get("p", ".")), [pattern], recursive="s" in given):
        call.walker.meter.count_work(len(path) * given.get("c", "").count("@"))
        line = f'"{path}"'.join(re.split(r"(?i)@(?:path|file|relpath)", given.get("c", "")))
        cmd.run(call.walker, line, call.scope.child(), UNKNOWN)
    return UNKNOWN


def _certutil(session: Session, call: ProgramCall) -> str:
    operands = [arg for arg in call.args if not re.fullmatch(r"[-/]\w+", arg)]
    if "urlcache" in " ".join(call.args).lower() and operands[1:]:
        call.write(session.path(operands[1]), DOWNLOAD)
    elif operands and any(arg[1:].lower().startswith("encode") for arg in call.args):
        call.read(session.path(operands[0]))
    return UNKNOWN


def _sdelete(session: Session, call: ProgramCall) -> str:
    options = Options([re.sub(r"^/(?=\w$)", "-", arg) for arg in call.args], "-p")
    if not options.has("-c -z"):  # Those only wipe free space.
        session.remove(call, [*map(session.path, options.operands)], recursive=options.has("-s"))
    return UNKNOWN


def _script_host(session: Session, call: ProgramCall) -> str:
    """These run a script straight from its address."""
    if any(re.match(r"(?i)(?:[-/]i:)?https?://", arg) for arg in call.args):
        call.flag("download.execute")
    return UNKNOWN


def _bitsadmin(session: Session, call: ProgramCall) -> str:
    for address, path in pairwise(call.args):
        if re.match(r"(?i)https?://", address):
            call.write(session.path(path), DOWNLOAD)
    return UNKNOWN


_PROGRAMS: dict[str, Callable[[Session, ProgramCall], str]] = {
    **dict.fromkeys(("powershell", "pwsh"), _powershell),
    **dict.fromkeys(("robocopy", "xcopy"), _copy_tree),
    **dict.fromkeys(("format", "diskpart"), _disk_tool),
    **dict.fromkeys(("icacls", "takeown"), _permissions),
    **dict.fromkeys(("mshta", "regsvr32"), _script_host),
    "sdelete": _sdelete,
    "bitsadmin": _bitsadmin,
    "cmd": _cmd,
    "call": _batch_file,
    "wsl": _wsl,
    "reg": _reg,
    "forfiles": _forfiles,
    "wmic": _wmic,
    "findstr": _findstr,
    "certutil": _certutil,
}
