"""The shell command that a host runs. It reads the same to sh, bash, zsh and fish."""

from shlex import join, quote
from typing import Any

from burnguard import hook_scripts
from burnguard.hook.contract import Answer, load_host
from burnguard.hosts._shared.double_wiring import IN_PROJECT
from burnguard.setup.wiring.contract import Scope, Settings

# By this, burn knows its own entries, wherever it was installed when it wrote them. `:` does nothing.
MARK = ": burnguard;"
TIMEOUT = 30  # Seconds.


def hook_command(name: str, event: str, scope: Scope, *args: str) -> str:
    """Run the hook if it is still there. Python exits 2 on a missing script, which hosts read as a denial."""
    host = load_host(name)
    gate = event in host.GATES
    if scope.project:  # A teammate who has no burn is told at the start, and never blocked.
        notice = "This project uses burn, which is not installed. Its README says how to install it."
        missing = _say(name, event, notice if event == host.EVENTS[0] else "")
        find = 'export PATH="$PATH:$HOME/.local/bin"; command -v burn >/dev/null'
        return f"{MARK} {find} || {missing}; exec {join(['burn', 'hook', name, *args])}"
    python, *_, script = argv = hook_scripts.argv(name)
    fix = f"To repair it: burn init {name} --write"
    if gate and scope.closed:
        gone = "exec sh -c " + quote(f'echo "burn has moved, and failureMode is closed. {fix}" >&2; exit 2')
    else:
        gone = _say(name, event, f"burn has moved, so nothing is checked. {fix}" if gate else "")
    return f"{MARK} [ -x {quote(python)} -a -f {quote(script)} ] || {gone}; exec {join([*argv, *args])}"


def told_command(name: str, event: str, scope: Scope) -> str:
    """For a host with no call ids and no fail-closed switch, whose hook must be told how it is wired."""
    closed = scope.closed and event in load_host(name).GATES
    return hook_command(name, event, scope, event, *[IN_PROJECT] * scope.project, *["closed"] * closed)


def is_burn(command: str, name: str) -> bool:
    """Whether a command runs burn, be it as `burn init` writes it or as wired by hand."""
    return MARK in command or f"burn hook {name}" in command


def grouped_hooks(name: str, scope: Scope) -> Settings:
    """Claude Code's shape, which Codex shares. A group with no matcher is for every tool."""
    host = load_host(name)

    def handler(event: str) -> dict[str, Any]:
        switch = {"onFailure": "block"} if scope.closed and event in host.GATES else {}
        # The host waits this long before it exits, and Codex warns of more than 3 s.
        timeout = 3 if event == "SessionEnd" else TIMEOUT
        return {"type": "command", "command": hook_command(name, event, scope), "timeout": timeout, **switch}

    return {"hooks": {event: [{"hooks": [handler(event)]}] for event in host.EVENTS}}


def _say(name: str, event: str, notice: str) -> str:
    reply = load_host(name).reply(event, Answer(person=notice))
    return f"exec echo {quote(reply.stdout.decode())}" if reply.stdout else "exit 0"
