"""Commands that would loosen burn: its own, and those that uninstall it or start a host without it."""

import re

from burnguard.guards import own_files
from burnguard.guards.shell.options import Options, names
from burnguard.guards.shell.walk import Call, Programs
from burnguard.guards.unseen import UNKNOWN, seen

# `hook` could report a prompt that nobody typed, and `serve` hands out its key.
LOOSENING = frozenset("resume shadow run uninstall hook serve".split())
# Reports, unless they are given more than one of these subcommands.
READ_ONLY_WITH = {
    "holds": "list reject",
    "journal": "dump verify",
    "receipts": "export verify key",
    "policy": "show validate rules rulebook calibrate",
}
OPEN = frozenset(
    "doctor demo proxy mcp status why usage pace rewrites blocks audit replay pricing enforce check hosts conformance "
    "statusline".split()
)

_HOSTS = "claude claude-code codex cursor-agent gemini gemini-cli opencode copilot hermes openclaw"
_WITHOUT_HOOKS = (
    r"(?i) --(?:bare|safe-mode|pure|setting-sources|ignore-user-config)[ =]|disableAllHooks\W+true"
    r"| --disable[ =]\w*hooks |[ =]features\.\w*hooks=false | features disable \w*hooks "
    r"|^ (?:plugins?|extensions?|hooks) (?:marketplace )?(?:disable\S*|uninstall|remove|rm|revoke) (?:.*burn|-|$)"
    r"|^ hooks (?:disable|revoke|remove)|^ config (?:set|unset|remove|rm) (?:-\S+ )*(?:hooks|plugins|disableAllHooks)"
)
_INSTALLERS = "pip pip3 pipx uv conda micromamba brew"


def loosens(args: list[str]) -> str | None:
    """The name of the burn command, if these arguments make it one that loosens burn."""
    options = Options(args)
    own = args[: args.index("--")] if "--" in args[1:] else args
    if not options.operands or (own[-1] in ("-h", "--help") and len(own) <= 3 and not own[-2].startswith("-")):
        return None
    name, *words = options.operands
    if not seen(name):
        return "burn"
    if name == "init":
        loose = options.has("--write --preset --enforce --yes -y") and not options.has("--dry-run")
    elif name == "budget":
        loose = bool(words) or any(flag != "--json" for flag, _ in options.given)
    elif name in READ_ONLY_WITH:
        loose = bool(words) and words[0] not in names(READ_ONLY_WITH[name])
        loose |= words[:1] == ["rulebook"] and words[1:2] not in ([], ["list"])
        loose |= options.has("--write --apply --yes -y --prune")
    else:
        loose = name in LOOSENING
    return f"burn {name}" if loose else None


def _burn(call: Call) -> str:
    if name := loosens(call.args):
        call.case.flag("self.command", name)
    if call.args[:1] == ["mcp"]:
        call.run(Options(call.args).after_dashes)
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
