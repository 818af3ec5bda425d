"""tmux and screen, which run a command in another terminal or type it there."""

from itertools import groupby

from burnguard.guards.placeholders import UNKNOWN
from burnguard.guards.shell.options import Options, names
from burnguard.guards.shell.walker import ProgramCall

# The commands of tmux that start a program, and their options that take a value.
_STARTING = {
    "new-session new": "-c -e -F -f -n -s -t -x -y",
    "new-window neww": "-c -e -F -n -t",
    "split-window splitw": "-c -e -F -l -p -t",
    "respawn-pane respawnp respawn-window respawnw": "-c -e -t",
    "run-shell run pipe-pane pipep": "-c -d -t",
    "display-popup popup": "-b -c -d -e -h -S -s -T -t -w -x -y",
}
_KEYS = {"Space": " ", "Tab": " "} | dict.fromkeys(names("Enter ENTER enter C-m C-j KPEnter C-c C-d C-u Escape"), "\n")


def run(call: ProgramCall) -> str:
    if call.name == "screen":
        _screen(call)
        return UNKNOWN
    words = Options(call.args, "-L -S -f -T -c", leading=True).operands
    for is_separator, command in groupby(words, key=";".__eq__):
        if not is_separator:
            _tmux(call, *command)
    return UNKNOWN


def _tmux(call: ProgramCall, verb: str, *args: str) -> None:
    if verb in ("send-keys", "send"):
        _type(call, "".join(_KEYS.get(key, key) for key in Options(args, "-t -N -c", leading=True).operands))
    for verbs, valued in _STARTING.items():
        if verb in names(verbs):
            options, scope = Options(args, valued, leading=True), call.scope.child()
            scope.cwd = call.folder(next(iter(options.values("-c")), "."))
            if len(options.operands) == 1:
                call.shell(options.operands[0], scope)
            else:
                call.run(options.operands, scope)


def _screen(call: ProgramCall) -> None:
    options = Options(call.args, "-S -p -c -t -T -h", leading=True)
    if options.operands[:1] == ["stuff"]:
        _type(call, "".join(options.operands[1:]).replace("\\n", "\n").replace("^M", "\n"))
    elif not options.has("-X -r -x -R"):
        call.run(options.operands, call.scope.child())


def _type(call: ProgramCall, text: str) -> None:
    """The terminal may hold any program, so text that is no shell command is not refused."""
    call.walker.run_leniently(text, call.scope.child(), UNKNOWN)
