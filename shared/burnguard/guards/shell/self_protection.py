"""Commands that would loosen burn: its own, and those that uninstall it or start a host without it."""

import re

from burnguard.guards import own_files
from burnguard.guards.shell.options import Options, names
from burnguard.guards.shell.walk import Call, Programs
from burnguard.guards.unseen import UNKNOWN, seen

# A command, and the options that make it loosen burn. Without any, it always does. All others are reports.
_LOOSENING = {
    "resume": "",
    "shadow": "",
    "run": "",
    "uninstall": "",
    "hook": "",  # It could report a prompt that nobody typed.
    "init": "--write --preset",
    "budget": "--day --session --day-tokens --session-tokens",
    "holds approve": "",
    "journal prune": "",
    "policy trust": "",
    "policy calibrate": "--write",
    "policy rulebook add": "",
    "serve": "--print-key",
}
_HOSTS = "claude claude-code codex cursor-agent gemini gemini-cli opencode copilot hermes openclaw"
_WITHOUT_HOOKS = (
    r"(?i) --(?:bare|safe-mode|pure|setting-sources|ignore-user-config)[ =]|disableAllHooks\W+true"
    r"| --disable[ =]\w*hooks |[ =]features\.\w*hooks=false | features disable \w*hooks "
    r"|^ (?:plugins?|extensions?|hooks) (?:marketplace )?(?:disable\S*|uninstall|remove|rm|revoke) (?:.*burn|-|$)"
    r"|^ hooks (?:disable|revoke|remove)|^ config (?:set|unset|remove|rm) (?:-\S+ )*(?:hooks|plugins|disableAllHooks)"
)
_INSTALLERS = "pip pip3 pipx uv conda micromamba brew"


def _burn(call: Call) -> str:
    options = Options(call.args, "-o --output")
    words = options.operands
    if call.args[-1:] in (["-h"], ["--help"]) and call.args[:-1] == words and not (words[1:] and words[0] == "run"):
        return UNKNOWN
    for name, loosening in _LOOSENING.items():
        named = words[: len(names(name))] == name.split() and not (name == "init" and options.has("--dry-run"))
        if named and (not loosening or options.has(loosening)):
            call.review.flag("self.command", f"burn {name}")
    if words and not seen(words[0]):
        call.flag("self.command")
    for name in options.values("-o --output"):
        call.write(name)
    if words[:1] == ["mcp"]:
        call.run(options.after_dashes)
    return UNKNOWN


def _host(call: Call) -> str:
    # A prompt is one argument with blanks in it, and says nothing about hooks.
    args = [arg for arg in call.args if " " not in arg or arg.startswith(("{", "--settings="))]
    moved = own_files.VARIABLES & call.scope.variables.keys()
    if moved or re.search(_WITHOUT_HOOKS, f" {' '.join(args)[:4000]} "):
        call.flag("self.command")
    return UNKNOWN


def check(call: Call) -> None:
    """For programs that another table has too."""
    removes = call.name in names(_INSTALLERS) and not {"uninstall", "remove", "uninstall-all"}.isdisjoint(call.args)
    if removes and any(re.match(r"(?i)burnguard\b|uninstall-all", arg) for arg in call.args):
        call.flag("self.command")


PROGRAMS: Programs = {"burn burnguard": _burn, _HOSTS: _host}
