"""Commands that would loosen burn: its own, and those that uninstall it or start a host without it."""

import re
from functools import partial

from burnguard import hosts
from burnguard.guards import own_files
from burnguard.guards.placeholders import UNKNOWN, is_known
from burnguard.guards.shell.options import Options, names
from burnguard.guards.shell.walker import ProgramCall, Programs
from burnguard.guards.stakes import Restore
from burnguard.hosts.schema import Manifest

# burn's commands that loosen it, each with the options that make it do so. With none listed, it always does.
_LOOSENING = {
    "resume": "",
    "shadow": "",
    "run": "",
    "uninstall": "",
    "hook": "",  # It could report a prompt that nobody typed.
    "init": "--write --preset",
    "budget": "--day --week --month --session --day-tokens --week-tokens --month-tokens --session-tokens",
    "holds approve": "",
    "journal prune": "",
    "policy trust": "",
    "policy calibrate": "--write",
    "policy rulebook add": "",
    "serve": "--print-key",
    "team budget": "--day --month --release",
    "team setup": "",
    "undo": "--forget",
}
# Each command that starts a host, and the hosts that it may be: two major versions can share a name.
_HOSTS = {
    command: [host for host in hosts.manifests() if command in host.commands]
    for each in hosts.manifests()
    for command in each.commands
}
# Hosts spell these alike: the subcommands that take a plugin or a hook out, and those that edit such settings.
_REMOVING_HOOKS = (
    r"^ (?:plugins?|extensions?|hooks) (?:marketplace )?(?:disable\S*|uninstall|remove|rm|revoke) (?:.*burn|-|$)",
    r"^ hooks (?:disable|revoke|remove)",
    r"^ config (?:set|unset|remove|rm) (?:-\S+ )*(?:hooks|plugins|disableAllHooks)",
)
_INSTALLERS = "pip pip3 pipx uv conda micromamba brew"


def _burn(call: ProgramCall) -> str:
    options = Options(call.args, "-o --output")
    words = options.operands
    if call.args[-1:] in (["-h"], ["--help"]) and call.args[:-1] == words and not (words[1:] and words[0] == "run"):
        return UNKNOWN
    for name, loosening in _LOOSENING.items():
        named = words[: len(names(name))] == name.split() and not (name == "init" and options.has("--dry-run"))
        if named and (not loosening or options.has(loosening)):
            call.review.flag("self.command", f"burn {name}")
    if words and not is_known(words[0]):
        call.flag("self.command")
    for name in options.values("-o --output"):
        call.write(name)
    if words[:1] == ["undo"] and not options.has("--list --diff --forget"):
        if not is_known(call.scope.cwd + "".join(words)):  # Nobody can tell which files it would write.
            call.review.flag("self.command", "burn undo")
        call.review.stakes.restores.append(Restore(call.scope.cwd, tuple(words[1:])))
    if words[:1] == ["mcp"]:
        call.run(options.after_dashes)
    return UNKNOWN


def _host(candidates: list[Manifest], call: ProgramCall) -> str:
    # A prompt is one argument with blanks in it, and says nothing about hooks.
    args = [arg for arg in call.args if " " not in arg or arg.startswith(("{", "--settings="))]
    variables = call.scope.variables
    patterns = (*_REMOVING_HOOKS, *(pattern for host in candidates for pattern in host.off_arguments))
    if (
        not own_files.VARIABLES.isdisjoint(variables)
        or any(host.switched_off_by(variables) for host in candidates)
        or re.search("|".join(patterns), f" {' '.join(args)[:4000]} ", re.IGNORECASE)
    ):
        call.flag("self.command")
    return UNKNOWN


def check(call: ProgramCall) -> None:
    """Flag an installer that removes burn. Installers are in another table, so this is called for every program."""
    removes = call.name in names(_INSTALLERS) and not {"uninstall", "remove", "uninstall-all"}.isdisjoint(call.args)
    if removes and any(re.match(r"(?i)burnguard\b|uninstall-all", arg) for arg in call.args):
        call.flag("self.command")


PROGRAMS: Programs = {"burn burnguard": _burn, **{name: partial(_host, each) for name, each in _HOSTS.items()}}
