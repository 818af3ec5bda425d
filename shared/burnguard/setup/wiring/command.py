"""The commands that burn puts into hosts' settings, for the shells that each host may run them with."""

import re
from collections.abc import Collection
from shlex import quote, split

from burnguard.hook_scripts import MARK
from burnguard.setup.wiring import scripts
from burnguard.setup.wiring.contract import Scope
from burnguard.setup.wiring.launch import Launch
from burnguard.setup.wiring.shells import Shell

# A setting that takes only one command keeps the user's inside burn's, from where `uninstall` takes it back.
_WRAPPED = re.compile(re.escape(MARK) + r""" own=((?:'[^']*'|"'"|[^\s;'"])+);""")
# A project's hook as burn 0.1 wrote it, which only a POSIX shell can run.
_POSIX_ONLY = re.compile(
    re.escape(f'{MARK} export PATH="$PATH:$HOME/.local/bin"; command -v burn >/dev/null || ')
    + r"(?:exit 0|exec echo '[^'\\]*'); exec burn hook [\w ]+"
)


def hook_command(launch: Launch, scope: Scope, on_windows: Collection[Shell]) -> str:
    """For a host that has one setting for every platform. A project's must be right on all of them."""
    if scope.project:
        return command_for(launch, {"sh", *on_windows})
    return command_for(launch, on_windows if scope.windows else ["sh"])


def windows_setting(key: str, launch: Launch, scope: Scope, shells: Collection[Shell]) -> dict[str, str]:
    """For a host that has another setting for Windows. It is left out where no Windows machine will read it."""
    return {key: command_for(launch, shells)} if scope.project or scope.windows else {}


def command_for(launch: Launch, shells: Collection[Shell]) -> str:
    """One command that each of these shells can run."""
    piped = "powershell-pipe" in shells
    if not (piped or "powershell" in shells):
        return scripts.sh(launch)
    code = scripts.powershell(launch, piped=piped)
    code = scripts.with_powershell(scripts.sh(launch), code) if "sh" in shells else f"<# {MARK} #> {code}"
    command = scripts.KEEP_PAYLOAD * piped + code
    return scripts.with_cmd(launch, command) if "cmd" in shells else command


def is_burn(command: str, name: str) -> bool:
    """Whether a command runs burn, be it as `burn init` writes it or as wired by hand."""
    return MARK in command or bool(re.search(rf"burn hook {name}\b", command))


def is_posix_only(command: str) -> bool:
    return bool(_POSIX_ONLY.fullmatch(command))


def arguments_in(command: str) -> list[str]:
    """The arguments that a command gives to the hook."""
    found = re.findall(r"""(?:\.py['"]*| hook \w+)((?: \w+)*)""", command)
    return str(found[-1]).split() if found else []


def wrapping(users: str, rest: str) -> str:
    """Code for sh that holds the user's own command, which `rest` finds in `$own`."""
    return f"{MARK} own={quote(users)}; {rest}"


def users_command(setting: object) -> str:
    """The user's own command in a setting, whether or not burn's has been wrapped around it."""
    match setting:
        case {"command": str(text)} if MARK in text:
            return split(found[1])[0] if (found := _WRAPPED.match(scripts.sh_part(text))) else ""
        case {"command": str(text)}:
            return text
    return ""
