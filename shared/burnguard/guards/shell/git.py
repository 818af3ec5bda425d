"""git: force pushes, skipped hooks and discarded work."""

import os
import re
from collections.abc import Callable

from burnguard.guards import files, project
from burnguard.guards.faults import RULE
from burnguard.guards.placeholders import UNKNOWN
from burnguard.guards.shell.options import Options, names
from burnguard.guards.shell.walker import ProgramCall, Programs
from burnguard.guards.shell.writers import apply_diff
from burnguard.guards.stakes import Files, Uncommitted
from burnguard.guards.workspace import UNKNOWN_ROOT, is_glob, read_text

_MESSAGE = "-m -F --message --file"
_VALUED = {
    "commit": f"{_MESSAGE} -C -c -t --author --date --template --fixup --squash --trailer --reuse-message --cleanup",
    "merge": f"{_MESSAGE} -s -X --strategy --strategy-option",
    "rebase": "-x -s -X --exec --onto",
    "push": "-o --push-option --repo --receive-pack",
    "checkout": "-b -B --orphan --conflict",
    "switch": "-c -C --create --force-create --orphan --conflict",
    "restore": "-s --source --conflict",
    "update-ref": "-m",
    "init": "-b --initial-branch",
    "clone": "-b --branch --depth",
    "worktree": "-b -B",
    "clean": "-e --exclude",
    "config": "-f --file --type --default",
    "stash": "-m --message",
    "grep": "-e -f -A -B -C -m",
    "log": "-S -G -n --grep --author",
}
# A shortened option stands for the first of these that starts with it.
_LONG = (
    "--force --force-with-lease --no-verify --hard --mirror --delete --dry-run --staged --worktree --discard-changes"
)
_ONLY_READS = "status diff log show blame grep ls-files rev-parse"
_RUNS_HOOKS = "commit push merge rebase pull am cherry-pick revert"
_CHANGES_FILES = "am apply checkout cherry-pick merge mv pull rebase reset restore revert rm switch"
# Variables that switch a hook manager off, and the values that do so.
_HOOK_SWITCHES = {
    "HUSKY": "0|false",
    "LEFTHOOK": "0|false",
    **dict.fromkeys(
        names("SKIP HUSKY_SKIP_HOOKS LEFTHOOK_EXCLUDE OVERCOMMIT_DISABLE SKIP_SIMPLE_GIT_HOOKS SKIP_HOOKS PREK_SKIP"),
        "(?!0$|false$).+",
    ),
}
_MAX_SUBMODULES = 200
_IDENTITY = r"(?i)(?:user|author|committer)\.(?:name|email|signingkey)\b"


def _git(call: ProgramCall) -> str:
    outer = Options(call.args, project.GIT_OPTIONS_WITH_VALUE, leading=True)
    if not outer.operands:
        return UNKNOWN
    verb, *args = outer.operands
    call.scope = call.scope.child()
    for folder in outer.values("-C"):
        call.scope.cwd = call.folder(folder)
    settings = outer.values("-c --config-env")
    for setting in settings:
        if setting.startswith(f"alias.{verb}="):
            line = setting.partition("=")[2]
            return call.shell(" ".join([line[1:] if line.startswith("!") else f"git {line}", *args]))
    options = Options(args, _VALUED.get(verb, ""), long=_LONG, attached="-S -u" if verb == "commit" else "")
    if options.has("--help -h"):
        return UNKNOWN
    if verb in names(_RUNS_HOOKS):
        with call.review.faults.contain(RULE):
            _check_hooks(call, verb, options, settings)
    if verb in names(_CHANGES_FILES):
        call.review.effect = "edit"
    if verb not in names(_ONLY_READS):
        with call.review.faults.contain(RULE):
            _check_discard(call, verb, outer, options)
    if verb in _OTHER_CHECKS:
        _OTHER_CHECKS[verb](call, options)
    if verb == "rev-parse" and options.has("--show-toplevel"):
        return project.worktree(call.scope.cwd) or UNKNOWN
    if verb == "rev-parse" and options.has("--git-dir --git-common-dir --absolute-git-dir"):
        return f"{project.worktree(call.scope.cwd) or UNKNOWN}/.git"
    if verb == "ls-files" and options.has("-o --others") and not options.operands:
        if options.has("-i --ignored") or not options.has("--exclude-standard"):  # It lists ignored files too.
            call.review.stakes.searches[call.path(f"./{UNKNOWN}")] = Files(
                path=call.review.workspace.real(call.scope.cwd)
            )
        return f"./{UNKNOWN}"
    if (verb == "diff" and options.has("--name-only")) or (verb == "ls-files" and not options.operands):
        return f"./{UNKNOWN}"
    if verb == "ls-files":
        return "".join(f"{name}\n" for name in options.operands if not os.path.isdir(call.path(name))) + UNKNOWN
    return UNKNOWN


def _check_hooks(call: ProgramCall, verb: str, options: Options, settings: list[str]) -> None:
    variables = call.scope.variables
    settings = settings + [value for name, value in variables.items() if name.startswith("GIT_CONFIG_")]
    skips_hooks = (
        options.has("--no-verify -n" if verb in ("commit", "am") else "--no-verify")
        or any("core.hookspath" in setting.lower() for setting in settings)
        or any(re.fullmatch(off, variables[name]) for name, off in _HOOK_SWITCHES.items() if name in variables)
    )
    if skips_hooks and not _needs_no_hooks(call, verb, options):
        call.flag("git.hook.bypass")
    if (
        options.has("--author")
        or any(re.match(_IDENTITY, setting) for setting in settings)
        or any(re.fullmatch("GIT_(AUTHOR|COMMITTER)_(NAME|EMAIL)", name) for name in variables)
    ):
        call.flag("git.identity")
    for command in options.values("-x --exec") if verb == "rebase" else ():
        call.shell(command)


def _needs_no_hooks(call: ProgramCall, verb: str, options: Options) -> bool:
    """Whether the command records nothing, or works in a throw-away repository and sends nothing from it."""
    return options.has("--dry-run --abort --quit") or (verb != "push" and _is_scratch_repository(call))


def _is_scratch_repository(call: ProgramCall) -> bool:
    folder = call.folder(".")
    is_elsewhere = "GIT_DIR" in call.scope.variables or any(arg.startswith("--git-dir") for arg in call.args)
    # If `cd` found no such folder, the command would run in the project.
    is_repository = folder in call.review.stakes.new_repositories or os.path.isdir(f"{folder}/.git")
    return is_repository and not is_elsewhere and call.review.workspace.is_scratch(call.review.workspace.real(folder))


def _push(call: ProgramCall, options: Options) -> None:
    call.review.capabilities.add("git.push")
    refspecs = options.operands[1:]
    shared = [each for each in refspecs if re.fullmatch(project.SHARED_BRANCH, each)]
    forced = options.has("-f --force --mirror") or any(each.startswith("+") for each in options.operands)
    rewrites_shared = shared and (options.has("--force-with-lease -d --delete") or shared[0].startswith(":"))
    if (forced or rewrites_shared) and not options.has("-n --dry-run"):
        call.flag("git.push.force")


def _config(call: ProgramCall, options: Options) -> None:
    operands = options.operands
    verb = operands[0] if operands[:1] in (["set"], ["unset"], ["get"], ["list"]) else ""
    key, *values = operands[bool(verb) :] or [""]
    unsets = verb == "unset" or options.has("--unset --unset-all")
    if verb in ("get", "list") or options.has("--get --get-all --get-regexp") or not (values or unsets):
        return
    installs = values and re.fullmatch(r"(?:\./)?(?:\.husky(?:/_)?|(?:[\w.-]+/)?\.?(?:git-?)?hooks)/?", values[0])
    is_local = not options.has("--global --system -f --file")
    if key.lower() == "core.hookspath" and not installs and not (is_local and _is_scratch_repository(call)):
        call.flag("git.hook.bypass")
    if re.match(_IDENTITY, key):
        call.flag("git.identity")


def _check_discard(call: ProgramCall, verb: str, outer: Options, options: Options) -> None:
    """Flag a discard, and note what is at stake. The flag is withdrawn later, if that is saved or nothing is lost."""
    from burnguard.guards.shell import git_stakes

    discards = verb in _DISCARDS and _DISCARDS[verb](call, options)
    variables = call.scope.variables
    git_dir = next(iter(outer.values("--git-dir")), variables.get("GIT_DIR", ""))
    work_tree = next(iter(outer.values("--work-tree")), variables.get("GIT_WORK_TREE", ""))
    if discards and not (git_dir or work_tree) and _in_scratch_copy(call, verb, options):
        return
    if discards:
        call.flag("git.discard")
    if git_dir or work_tree:
        folder = call.folder(work_tree or ".")
        if call.folder(git_dir or ".git") != f"{folder}/.git":  # It is not the checkout that burn would look at.
            if discards:
                call.review.stakes.add(Uncommitted(path=UNKNOWN_ROOT, guarded=True))
            return
        call.scope.cwd = folder
    if any(re.fullmatch(r"(?i)submodule\.recurse(?:=true|=1)?", each) for each in outer.values("-c")):
        options.given.append(("--recurse-submodules", ""))
    git_stakes.note(call, verb, options, guarded=discards)


def _in_scratch_copy(call: ProgramCall, verb: str, options: Options) -> bool:
    """Whether the command only discards work of a checkout in a temporary folder, which could as well be deleted."""
    is_new = call.scope.cwd in call.review.stakes.new_repositories
    if not is_new and verb not in names("reset checkout switch restore clean worktree"):
        return False
    folder = call.folder(options.operands[-1] if verb == "worktree" else ".")
    # If `cd` found no such folder, the command would run in the project.
    is_checkout = f"{folder}/.git" in call.review.written or os.path.isdir(f"{folder}/.git")
    return is_checkout and call.review.workspace.is_scratch(call.review.workspace.real(folder))


def _note_new_checkout(call: ProgramCall, folders: list[str]) -> None:
    call.review.written.update((f"{call.folder(folder)}/.git", UNKNOWN) for folder in folders)


def _note_new_repository(call: ProgramCall, folders: list[str]) -> None:
    _note_new_checkout(call, folders)
    # In a linked worktree, `git init` changes nothing: the branches and stashes are still the project's.
    call.review.stakes.new_repositories.update(
        folder for folder in map(call.folder, folders) if not os.path.lexists(f"{folder}/.git")
    )


def _clone(call: ProgramCall, options: Options) -> None:
    by_address = [each.rstrip("/").rpartition("/")[2].removesuffix(".git") for each in options.operands[:1]]
    _note_new_repository(call, options.operands[1:][-1:] or by_address)


def _checkout_discards(call: ProgramCall, options: Options) -> bool:
    if options.has("-f --force --pathspec-from-file"):
        return True
    if options.has("--ours --theirs -b -B --orphan -p --patch -t --track") or not options.operands:
        return False
    if options.after_dashes or len(options.operands) > 1:
        return True
    name = options.operands[0]
    if name.startswith((".", "/", ":")) or name.endswith("/") or is_glob(name):
        return True
    looks_like_file = re.search(r"\.(?:[cm]?[jt]sx?|py|rs|go|json|ya?ml|toml|md|lock|css|html|java|rb|sh)$", name)
    looks_like_branch = re.match(r"(?:feat|feature|fix|bugfix|hotfix|chore|release|renovate|dependabot)/", name)
    is_file = (looks_like_file and not looks_like_branch) or os.path.lexists(call.path(name))
    return bool(is_file) and not _is_branch(call, name)


def _is_branch(call: ProgramCall, name: str) -> bool:
    top = project.worktree(call.scope.cwd)
    if top is None:
        return False
    common = project.git_directory(top)
    refs = [f"refs/{kind}/{name}" for kind in ("heads", "tags", "remotes/origin")]
    packed = read_text(f"{common}/packed-refs") or ""
    return any(os.path.isfile(f"{common}/{ref}") or f" {ref}\n" in packed for ref in refs)


def _show(call: ProgramCall, options: Options) -> None:
    if not options.has("--stat --name-only --name-status --quiet --numstat"):
        call.read(*(name.rpartition(":")[2] for name in options.operands if not name.startswith((":!", ":^", ":("))))


def _diff(call: ProgramCall, options: Options) -> None:
    """It shows nothing of a file in the project that git does not track, as is usual for .env."""
    workspace = call.review.workspace
    paths = {name: workspace.entry(call.path(name)) for name in options.after_dashes[:64]}
    if not options.has("--no-index") and all(map(workspace.checkout_of, paths.values())):
        for name, path in paths.items():
            if files.secret_name(call.review, path) and os.path.isfile(path) and project.is_surely_untracked(path):
                options.operands.remove(name)
    _show(call, options)


def _log(call: ProgramCall, options: Options) -> None:
    if options.has("-p --patch"):
        _show(call, options)


def _grep(call: ProgramCall, options: Options) -> None:
    if not options.has("-l -L -c -q --count --files-with-matches"):
        call.read(*(name for name in options.operands[not options.has("-e -f") :] if not name.startswith(":")))


def _rm(call: ProgramCall, options: Options) -> None:
    if not options.has("--cached -n --dry-run"):
        call.remove(*options.operands, moved=True)


def _apply(call: ProgramCall, options: Options) -> None:
    if not options.has("--check --stat --numstat --cached"):
        apply_diff(call, options.operands, reverse=options.has("-R --reverse"))


def _run_nested(call: ProgramCall, options: Options) -> None:
    for verb in ("foreach", "run"):
        if verb in call.args:
            command = " ".join(Options(call.args[call.args.index(verb) + 1 :], leading=True).operands)
            folders = project.submodules(call.scope.cwd) if verb == "foreach" else []
            for folder in folders if options.has("--recursive") else ():
                folders += project.submodules(folder) if len(folders) < _MAX_SUBMODULES else []
            for folder in folders[:_MAX_SUBMODULES] or [call.scope.cwd]:
                scope = call.scope.child()
                scope.cwd = folder
                call.shell(command, scope)


# For each subcommand, whether these options make it discard work.
_DISCARDS: dict[str, Callable[[ProgramCall, Options], bool]] = {
    "reset": lambda _, o: o.has("--hard --merge"),
    "checkout": _checkout_discards,
    "switch": lambda _, o: o.has("-f --force --discard-changes"),
    "restore": lambda _, o: not o.has("--ours --theirs -p") and (o.has("-W --worktree") or not o.has("-S --staged")),
    "clean": lambda _, o: not o.has("-n --dry-run -i --interactive"),
    "stash": lambda _, o: o.operands[:1] in (["drop"], ["clear"]),
    "branch": lambda _, o: not o.has("-r") and (o.has("-D") or (o.has("-d --delete") and o.has("-f --force"))),
    "worktree": lambda _, o: o.operands[:1] == ["remove"] and o.has("-f --force"),
    "submodule": lambda _, o: o.operands[:1] in (["deinit"], ["update"]) and o.has("-f --force"),
    "rm": lambda _, o: o.has("-f --force") and not o.has("--cached -n --dry-run") and bool({".", "*"} & {*o.operands}),
    "checkout-index": lambda _, o: o.has("-f --force") and not o.has("--prefix"),
    "update-ref": lambda _, o: o.has("-d") and any(re.match("HEAD|refs/(heads|stash)", ref) for ref in o.operands),
    "read-tree": lambda _, o: o.has("--reset") and o.has("-u"),
    "reflog": lambda _, o: o.operands[:1] == ["expire"] and bool({"now", "all"} & {value for _, value in o.given}),
}
_OTHER_CHECKS: dict[str, Callable[[ProgramCall, Options], object]] = {
    "push": _push,
    "config": _config,
    "init": lambda call, options: _note_new_repository(call, options.operands[-1:] or ["."]),
    "clone": _clone,
    "worktree": lambda call, options: _note_new_checkout(
        call, options.operands[1:2] * (options.operands[:1] == ["add"])
    ),
    **dict.fromkeys(("show", "blame", "cat-file"), _show),
    "diff": _diff,
    "log": _log,
    "grep": _grep,
    "rm": _rm,
    "mv": lambda call, options: call.run(["mv", "--", *options.operands]),
    "apply": _apply,
    "submodule": _run_nested,
    "bisect": _run_nested,
}


def _hook_manager(call: ProgramCall) -> str:
    if "uninstall" in call.args[:1] or (call.name == "overcommit" and "--uninstall" in call.args):
        call.flag("git.hook.bypass")
    return UNKNOWN


PROGRAMS: Programs = {"git hub": _git, "pre-commit prek lefthook husky overcommit": _hook_manager}
