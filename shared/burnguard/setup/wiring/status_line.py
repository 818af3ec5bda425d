"""The shell command for Claude Code's status line. A host has only one, so it also runs the user's own."""

import re
from shlex import join, quote, split

from burnguard import hook_scripts
from burnguard.setup.wiring.command import MARK

# The user's command is kept nowhere but here, from where `uninstall` takes it back.
_OWN = re.compile(re.escape(MARK) + r""" own=((?:'[^']*'|"'"|[^\s;'"])+);""")


def command(own: str = "") -> str:
    """The user's line comes first, in the host's own shell, and goes on working if burn is removed."""
    python, *_, script = argv = hook_scripts.argv("statusline")
    there = f"[ -x {quote(python)} -a -f {quote(script)} ] || exit 0"
    if not own:
        return f"{MARK} {there}; exec {join(argv)}"
    feed = "printf '%s\\n' \"$given\" |"
    theirs = f'line=$({feed} eval "$own"); [ -z "$line" ] || printf \'%s\\n\' "$line"'
    return f"{MARK} own={quote(own)}; given=$(cat); {theirs}; {there}; {feed} {join(argv)}"


def own_command(setting: object) -> str:
    """The user's own command in a `statusLine`, whether or not burn has been put beside it."""
    match setting:
        case {"command": str(text)} if MARK in text:
            return split(found[1])[0] if (found := _OWN.match(text)) else ""
        case {"command": str(text)}:
            return text
    return ""
