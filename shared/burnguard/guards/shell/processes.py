"""Programs that find, end or schedule other programs. Each is put into the form that the rulebooks know."""

import re

from burnguard.guards.placeholders import UNKNOWN, is_known
from burnguard.guards.shell.options import Options
from burnguard.guards.shell.rule_matching import apply_rulebooks
from burnguard.guards.shell.walker import ProgramCall, Programs

# The parts of a pattern that do not make it choose fewer programs: `^/usr/bin/node.*` stands for `node`.
_NOT_NARROWING = r"^[\^(]*(?:\.\*)?(?:(?:/usr|/usr/local|/opt/homebrew)?/?bin/)?|(?:\\?\.exe|\.\*|[*$) ])+$|\\b"


def search(call: ProgramCall, patterns: list[str]) -> str:
    """`ps aux | grep node` is judged as `pgrep node`. Return the marks for the output, if any."""
    earlier = [each.name for each in call.review.calls[-3:-1]]
    if earlier[-1:] != ["ps"] and not (earlier == ["ps", "grep"] and "-v" in call.review.calls[-2].args):
        return ""
    return apply_rulebooks(call, "pgrep", _names_in(patterns))


def _names_in(args: list[str]) -> list[str]:
    alternatives = (each for arg in args[:64] for each in re.split(r"\\?\|", arg[:200]) if not re.search(r" .*\(", arg))
    return [re.sub(_NOT_NARROWING, "", re.sub(r"\[(\w)\]", r"\1", each)) or "." for each in alternatives if each]


def _by_pattern(call: ProgramCall) -> str:
    names = _names_in([re.sub(r"(?i)^imagename eq ", "", arg) for arg in call.args])  # A filter of taskkill's.
    return (apply_rulebooks(call, call.name, names) if names != call.args else "") or UNKNOWN


def _crontab(call: ProgramCall) -> str:
    """A table that is not made from the present one replaces all of its jobs, as `crontab -r` would."""
    options = Options(call.args, "-u")
    if not options.has("-l -e -r -n -T") and is_known(call.content(next(iter(options.operands), "-"))):
        apply_rulebooks(call, "crontab", ["-r"])
    return UNKNOWN


PROGRAMS: Programs = {
    "pkill pgrep killall taskkill": _by_pattern,
    "crontab": _crontab,
    "at batch": lambda call: call.run(["sh"]),
}
