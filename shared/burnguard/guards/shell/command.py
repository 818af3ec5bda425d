"""Judge a whole command line."""

import re
from functools import partial

from burnguard.guards import rulebooks
from burnguard.guards.action import Effect, Place, Ruling
from burnguard.guards.case import Case
from burnguard.guards.compiled import compiled
from burnguard.guards.shell import builtins, disks, find, git, readers, self_protection, waiting, wrappers, writers
from burnguard.guards.shell.limits import Allowance, MayStall, TooComplex
from burnguard.guards.shell.options import names
from burnguard.guards.shell.walk import Call, Walk, unknown_program
from burnguard.guards.shell.words import Scope
from burnguard.guards.unseen import DOWNLOAD
from burnguard.policy.guards import Guards
from burnguard.policy.patterns import compile_pattern


def _interpreter(call: Call) -> str:
    from burnguard.guards.shell.interpreters import run

    return run(call)


_TABLES = (builtins, wrappers, readers, writers, find, disks, git, self_protection)
_PROGRAMS = {name: each for table in _TABLES for listed, each in table.PROGRAMS.items() for name in names(listed)}
_PROGRAMS |= dict.fromkeys(names("python pypy py node nodejs deno bun tsx ts-node ruby perl php"), _interpreter)

# If these words are in what cannot be parsed, it is not waved through.
_GUARDED = """
    git rm dd mkfs shred wipefs blkdiscard curl wget burn burnguard -delete burn-policy.json
    .env .ssh .aws .burn .claude .codex .cursor .gemini .opencode .copilot .codeium .windsurf .hermes .openclaw
"""


def examine(command: str, case: Case) -> None:
    try:
        _examine(command, case, Allowance(apart=False))
    except MayStall:
        from burnguard.guards import apart

        if found := apart.run(partial(_examine_apart, command, case.site.place, case.rules.guards)):
            case.rulings, case.capabilities, case.effect = found
        else:
            _refuse_unparsed(command, case)


def _examine_apart(
    command: str, place: Place, guards: Guards
) -> tuple[dict[tuple[str, str], Ruling], set[str], Effect]:
    case = Case(place, compiled(guards))
    _examine(command, case, Allowance(apart=True))
    return case.rulings, case.capabilities, case.effect


def _examine(command: str, case: Case, allowance: Allowance) -> None:
    added = rulebooks.active(case)
    patterns = case.rules.guards.forbidden_bash_patterns

    def dispatch(call: Call) -> str:
        if patterns:
            _match_patterns(" ".join([call.name, *call.args]), case)
        rulebooks.apply(added, call.name, call.args, case)
        self_protection.check(call)
        waiting.note(call)
        if call.word.startswith(DOWNLOAD):
            case.flag("download.execute", "the shell")
        name = call.name if call.name in _PROGRAMS else re.sub(r"^(mkfs|newfs)[._].*|[\d.]+$", r"\1", call.name[:64])
        outer, case.actor = case.actor, call.name
        if "/" in call.word and call.path(call.word) in case.written and name not in _PROGRAMS:
            output = wrappers.written_program(call)
        else:
            output = _PROGRAMS.get(name, unknown_program)(call)
        case.actor = outer
        return output

    _match_patterns(command, case)
    walk = Walk(case, allowance, dispatch)
    inherited = {"TMPDIR": "/tmp", "SHELL": "/bin/sh", "IFS": " ", **case.site.place.env, "HOME": case.site.home}
    try:
        walk.text(command, Scope(case.site.cwd, inherited, allowance))
    except (TooComplex, RecursionError):
        walk.unparsed.append(command)
    if walk.unparsed:
        _refuse_unparsed(" ".join(walk.unparsed), case)
    if case.effect != "edit" and (walk.sleeps or (walk.polls and not walk.works)):
        case.effect = "wait" if walk.sleeps else "poll"


def _refuse_unparsed(text: str, case: Case) -> None:
    if any(each.answer == "deny" and case.rules.is_on(each.rule) for each in case.rulings.values()):
        return
    guarded = (*names(_GUARDED), *(name for rule in rulebooks.active(case) for name in rule.programs))
    words = set(re.findall(r"[\w.-]+", re.sub(r"""['"\\]""", "", text)))
    words |= {word.partition(".")[0] for word in words if word.startswith("mkfs.")}
    words |= {".env" for word in words if word.startswith(".env.")}
    protected = (case.rules.files.match(word) for word in words if len(words) < 20_000)
    if name := next((name for name in guarded if name in words), None) or next(filter(None, protected), None):
        case.flag("shell.unparsed", name)


def _match_patterns(text: str, case: Case) -> None:
    for index, pattern in enumerate(case.rules.guards.forbidden_bash_patterns):
        if compile_pattern(pattern).search(text):
            case.flag("shell.pattern", f"forbiddenBashPatterns[{index}]")
