"""The shell commands that burn puts into hosts' settings. Each means the same in sh, bash, zsh and fish.

Some hosts ask the user to trust a hook again when its command changes, so change their text only for good reason.
"""

import re
from shlex import join, quote, split

from burnguard import hook_scripts
from burnguard.hook.contract import TIMEOUT as TIMEOUT
from burnguard.hook.contract import Answer, load_host
from burnguard.hook_scripts import IN_PROJECT, IN_SYSTEM, MARK
from burnguard.setup.wiring.contract import Scope

# A setting that takes only one command keeps the user's inside burn's, from where `uninstall` takes it back.
_WRAPPED = re.compile(re.escape(MARK) + r""" own=((?:'[^']*'|"'"|[^\s;'"])+);""")


def hook_command(name: str, event: str, scope: Scope, *args: str) -> str:
    """The command checks first that burn is there: on a missing script Python exits 2, which is a denial."""
    host = load_host(name)
    gate = event in host.GATES
    if scope.project:  # A teammate who has no burn is told at the start, and never blocked.
        notice = "This project uses burn, which is not installed. Its README says how to install it."
        missing = _show_notice(name, event, notice if event == host.EVENTS[0] else "")
        find = 'export PATH="$PATH:$HOME/.local/bin"; command -v burn >/dev/null'
        return f"{MARK} {find} || {missing}; exec {join(['burn', 'hook', name, *args])}"
    argv = hook_scripts.argv(name)
    fix = f"To repair it: {scope.init_line(name)}"
    if scope.system:  # By this argument, burn can tell this hook from a user's that delivers the same event.
        args = (*(args or (event,)), IN_SYSTEM)
    if gate and scope.closed:
        gone = "exec sh -c " + quote(f'echo "burn has moved, and failureMode is closed. {fix}" >&2; exit 2')
    else:
        gone = _show_notice(name, event, f"burn has moved, so nothing is checked. {fix}" if gate else "")
    return f"{MARK} {still_installed(argv)} || {gone}; exec {join([*argv, *args])}"


def command_with_arguments(name: str, event: str, scope: Scope, *more: str) -> str:
    """For a host with no call ids or no fail-closed switch. The arguments name the event and say how it is wired."""
    closed = scope.closed and event in load_host(name).GATES
    return hook_command(name, event, scope, event, *more, *[IN_PROJECT] * scope.project, *["closed"] * closed)


def is_burn(command: str, name: str) -> bool:
    """Whether a command runs burn, be it as `burn init` writes it or as wired by hand."""
    return MARK in command or bool(re.search(rf"burn hook {name}\b", command))


def wrapping(users: str, rest: str) -> str:
    """A command of burn's that holds the user's own, which `rest` finds in `$own`."""
    return f"{MARK} own={quote(users)}; {rest}"


def users_command(setting: object) -> str:
    """The user's own command in a setting, whether or not burn's has been wrapped around it."""
    match setting:
        case {"command": str(text)} if MARK in text:
            return split(found[1])[0] if (found := _WRAPPED.match(text)) else ""
        case {"command": str(text)}:
            return text
    return ""


def still_installed(argv: list[str]) -> str:
    """A shell test for whether the Python and the entry script in `argv` are still there."""
    return f"[ -x {quote(argv[0])} -a -f {quote(argv[-1])} ]"


def _show_notice(name: str, event: str, notice: str) -> str:
    reply = load_host(name).reply(event, Answer(person=notice))
    return f"exec echo {quote(reply.stdout.decode())}" if reply.stdout else "exit 0"
