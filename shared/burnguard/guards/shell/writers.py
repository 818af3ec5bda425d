"""Programs that change, move or delete files."""

import os
import re
from itertools import islice, pairwise

from burnguard.guards import files, secrets
from burnguard.guards.paths import has_drive, relative_path
from burnguard.guards.placeholders import UNKNOWN, is_known
from burnguard.guards.shell.options import Options
from burnguard.guards.shell.walker import ProgramCall, Programs
from burnguard.guards.workspace import is_glob, read_text

_RSYNC_VALUED = "-e -f --rsh --exclude --include --filter --exclude-from --include-from --files-from --link-dest"
_COPY_VALUED = {
    "rsync": _RSYNC_VALUED,
    "scp": "-i -P -o -F -J -l -c -S",
    "install": "-t -m -o -g -S --target-directory --mode --owner --group",
}
_MAX_COPIED = 50
_SQLITE_VALUED = ("-cmd", "-init", "-separator", "-newline", "-nullvalue")
_SHOWS_LOGINS = (
    r"(?i)(?:from|join|,)\W*(?:main\W+)?\w*(?:credential|account|auth|secret|access_token|share)"
    r"|\.(?:dump|backup|clone|save|recover|read)\b|vacuum\s+into"
)


def _rm(call: ProgramCall) -> str:
    options = Options(call.args, long="--recursive")
    call.remove(*options.operands, recursive=call.name not in ("rm", "unlink") or options.has("-r -R --recursive"))
    return ""


def _copy(call: ProgramCall) -> str:
    """cp, mv, ln, install, rsync and scp: sources, and then a target that may be a folder."""
    options = Options(call.args, _COPY_VALUED.get(call.name, "-t -S --target-directory --suffix"), long="--recursive")
    named = [] if call.name == "rsync" else options.values("-t --target-directory")
    operands = options.operands + ["."] * (call.name == "ln" and len(options.operands) == 1)
    if len(operands) + len(named) < 2 or (call.name == "rsync" and options.has("-n --dry-run")):
        return ""
    *sources, target = operands + named[:1]
    remote = call.name in ("scp", "rsync") and ":" in target.partition("/")[0]
    remote = remote and not (call.review.workspace.has_drives and has_drive(target))
    into = bool(named) or len(sources) > 1 or target.endswith("/") or os.path.isdir(call.path(target))
    into = into and not options.has("-T --no-target-directory" + " -n -h" * (call.name == "ln"))
    keeps = options.has("--no-clobber --ignore-existing") or (call.name in ("cp", "mv") and options.has("-n"))
    if call.name == "rsync" and not remote and any(name.startswith("--del") for name, _ in options.given):
        _rsync_delete(call, target, sources, options)
    moves = []
    for source in sources:
        whole = source.endswith("/.") or source == "." or (call.name == "rsync" and source.endswith("/"))
        for path in call.paths(source):
            name = "" if whole or not into else path.rstrip("/").rpartition("/")[2]
            destination = call.path(f"{target}/{name}" if name else target)
            if call.name != "ln":
                _check_copied_secret(call, path, "" if remote else destination)
            if not remote and not (keeps and os.path.lexists(destination)):
                _write_copy(call, path, destination, tree=call.name != "ln" and (whole or os.path.isdir(path)))
                moves.append((path, destination))
                if call.name != "ln" and not destination.startswith("/dev/"):
                    call.review.copied.add(call.review.workspace.real(path))
    if call.name in ("mv", "ln") or options.has("--remove-source-files"):
        call.review.stakes.note_moves(moves)
    if remote and options.has("--remove-source-files"):
        from burnguard.guards.shell.archives import remove_sources

        remove_sources(call, sources)
    elif call.name == "mv" or options.has("--remove-source-files"):
        call.remove(*sources, recursive=target == "/dev/null", moved=target != "/dev/null")
    return ""


def _rsync_delete(call: ProgramCall, target: str, sources: list[str], options: Options) -> None:
    excluded = [] if options.has("--delete-excluded --include") else options.values("--exclude")
    spared = tuple(name.rstrip("/") for name in excluded if "/" not in name.rstrip("/"))
    for source in sources:
        folder = target if source.endswith(("/", ".")) else f"{target}/{source.rpartition('/')[2]}"
        entry = call.review.workspace.real(call.path(folder))
        if (rule := files.delete_rule(call.review, entry, recursive=True)) and os.path.isdir(entry):
            files.flag_delete(call.review, rule, entry)
        files.note_delete(call.review, entry, recursive=True, spared=spared)


def _check_copied_secret(call: ProgramCall, source: str, destination: str) -> None:
    """Copying a secret counts as reading it, unless the copy is nearby and protected too, as .env.bak is."""
    workspace = call.review.workspace
    origin, target = workspace.entry(source), workspace.entry(destination or "/")
    near = os.path.dirname(origin) == os.path.dirname(target) or (
        workspace.checkout_of(origin) and workspace.checkout_of(target)
    )
    if not (secrets.secret(target, workspace.home) and (near or call.name == "mv")):
        files.read(call.review, source, recursive=True)


def _write_copy(call: ProgramCall, source: str, destination: str, *, tree: bool) -> None:
    if tree:
        files.write_unknown_files(call.review, destination, copied_from=source)
        if not os.path.isdir(destination):
            return
        below = (os.path.join(folder, name) for folder, _, names in islice(os.walk(source), 20) for name in names)
        for path in islice(below, _MAX_COPIED):
            call.walker.meter.count_words(1)
            if os.path.exists(overwritten := f"{destination}/{relative_path(path, source)}"):
                files.write(call.review, overwritten, UNKNOWN, keeps_text=True)
    else:
        # A copy adds no new code, so its text counts only for the config shield.
        text = call.review.written.get(source, UNKNOWN)
        is_replaced = call.name == "ln" or call.review.made_from.get(text) != destination  # If not, it is only edited.
        is_compared = text != UNKNOWN and call.name != "ln" and call.review.settings.is_compared(destination)
        files.write(call.review, destination, text if is_compared else UNKNOWN, keeps_text=is_replaced)
        if is_replaced:
            _note_replaced(call, source, destination)
        files.change_permissions(call.review, destination, disables=False)  # It may take the place of a host's folder.
        call.review.written[destination] = call.review.written.get(source, UNKNOWN)


def _note_replaced(call: ProgramCall, source: str, destination: str) -> None:
    workspace = call.review.workspace
    # cp writes through a link, and the others replace it.
    path = workspace.real(destination) if call.name in ("cp", "scp") else workspace.entry(destination)
    # A glob's matches are each judged by themselves. Here it stands for what an earlier step may have added.
    is_pattern = is_glob(source) and not os.path.lexists(source) and is_glob(destination.rpartition("/")[2])
    is_pattern = is_pattern and source not in call.review.stakes.searches
    files.note_overwrite(call.review, path, "unlikely" if is_pattern else "certain", as_given=destination)


def _tee(call: ProgramCall) -> str:
    options = Options(call.args, long="--append")
    for name in options.operands:
        call.write(name, call.stdin, append=options.has("-a --append"))
    return call.stdin


def _truncate(call: ProgramCall) -> str:
    options = Options(call.args, "-s -r -n --size --reference --iterations")
    call.edit(*options.operands)
    if call.name in ("truncate", "shred"):
        _note_overwritten(call, *options.operands)
    if call.name == "shred":
        call.remove(*options.operands)
    return ""


def _note_overwritten(call: ProgramCall, *words: str) -> None:
    for path in call.paths(*words):
        files.note_overwrite(call.review, call.review.workspace.real(path), as_given=path)


def _rename(call: ProgramCall) -> str:
    call.remove(*Options(call.args).operands[1:], moved=True)
    return ""


def _touch(call: ProgramCall) -> str:
    for path in call.paths(*Options(call.args, "-d -r -t --date --reference").operands):
        if not os.path.lexists(path):
            files.write(call.review, path, "", keeps_text=True)
    return ""


def _dd(call: ProgramCall) -> str:
    operands = {name: value for name, _, value in (arg.partition("=") for arg in call.args)}
    call.read(operands.get("if", ""))
    call.write(operands.get("of", ""))
    return UNKNOWN


def _editor(call: ProgramCall) -> str:
    operands = Options(call.args, "-c -S -u --cmd").operands
    operands = [name for name in operands if not name.startswith("+")]
    call.read(*operands)
    call.edit(*operands)
    return UNKNOWN


def _substitute(call: ProgramCall) -> str:
    options = Options(call.args, "-f -e -c" if call.name == "json" else "")
    call.edit(*(options.values("-f") * options.has("-I") if call.name == "json" else options.operands[2:]))
    return UNKNOWN


def _chmod(call: ProgramCall) -> str:
    mode = next((arg for arg in call.args if not re.fullmatch(r"-[Rfv]+|--.*", arg)), "")
    disables = call.name == "chmod" and re.search(r"-[rw]*x|=[rw]*$|^0?[0246][0-7]{2}$", mode) is not None
    is_recursive = Options(call.args, long="--recursive").has("-R --recursive")
    # A search is narrower than -R, so it counts only if it starts in the home folder itself or at the system's top.
    roots = (call.review.workspace.home, "", "/etc", "/usr", "/var")
    found = {path for path in map(call.path, call.walker.found_paths) if path.rpartition("/")[0] in roots}
    for path in call.paths(*(arg for arg in call.args if arg is not mode and not arg.startswith("-"))):
        files.change_permissions(call.review, path, disables=disables)
        if is_recursive or path in found:
            files.apply_rulebooks(call.review, call.review.workspace.real(path), "permissions")
    return ""


def apply_diff(call: ProgramCall, patch_files: list[str], *, reverse: bool) -> None:
    for name in patch_files or ["-"]:
        text = call.content(name)
        text = text if text != UNKNOWN or name == "-" else read_text(call.path(name)) or ""
        changed = re.findall(r"(?m)^--- (?:[ab]/)?([^\t\r\n]+).*\n\+\+\+ (?:[ab]/)?([^\t\r\n]+)", text)
        call.walker.meter.count_words(len(changed))
        for old, new in changed:
            for path in call.paths(old if new == "/dev/null" else new):
                files.write(call.review, path, UNKNOWN, keeps_text=not reverse and new != "/dev/null")
        if reverse and not changed and call.name == "patch":
            call.review.stakes.add_everything(call.name, "possible")
    call.review.effect = "edit"


def _patch(call: ProgramCall) -> str:
    options = Options(call.args, "-p -i -d -o --input --strip --directory")
    if not options.has("--dry-run"):
        call.edit(*options.operands[:1])
        apply_diff(call, options.values("-i --input") or options.operands[1:], reverse=options.has("-R --reverse"))
    return UNKNOWN


def _apply_patch(call: ProgramCall) -> str:
    from burnguard.guards.edits import patch

    patch(call.review, call.args[0] if call.args else call.stdin, call.scope.cwd)
    return UNKNOWN


def _sqlite(call: ProgramCall) -> str:
    operands = [arg for before, arg in pairwise(["", *call.args]) if arg[:1] != "-" and before not in _SQLITE_VALUED]
    asked = " ".join(operands[1:]) or call.stdin
    if not is_known(asked) or re.search(_SHOWS_LOGINS, asked):  # A host's database holds its history too.
        call.read(*(name.removeprefix("file:").partition("?")[0] for name in operands[:1]))
    if "-readonly" not in call.args:
        for path in call.paths(*operands[:1]):
            files.change_permissions(call.review, path, disables=False)
    return UNKNOWN


def _ssh_keygen(call: ProgramCall) -> str:
    """It overwrites a key only if its question is answered."""
    options = Options(call.args, "-f -t -b -C -N -P -m -a -E")
    if call.is_told_yes and not options.has("-l -y -F -R -p -e -i -c"):
        call.write("".join(options.values("-f")[:1]))
    return UNKNOWN


def _vercel(call: ProgramCall) -> str:
    words = Options(call.args, "--environment --git-branch --token --scope").operands
    if words[:2] == ["env", "pull"]:
        call.write(next(iter(words[2:]), ".env.local"))
    return UNKNOWN


PROGRAMS: Programs = {
    "vercel": _vercel,
    "ssh-keygen": _ssh_keygen,
    "rm unlink rimraf del-cli trash trash-put": _rm,
    "cp mv ln install rsync scp": _copy,
    "tee sponge": _tee,
    "truncate shred dos2unix unix2dos": _truncate,
    "rename": _rename,
    "touch": _touch,
    "dd dcfldd": _dd,
    "vi vim nvim ex ed nano emacs": _editor,
    "sd json": _substitute,
    "chmod chown chgrp chattr chflags setfacl": _chmod,
    "patch": _patch,
    "apply_patch applypatch": _apply_patch,
    "sqlite3": _sqlite,
}
