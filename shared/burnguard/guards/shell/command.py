"""Judge a whole command line."""

import re
from contextlib import suppress
from functools import partial

from burnguard.guards import own_files, rulebooks
from burnguard.guards.action import ActionContext, Effect, Ruling
from burnguard.guards.compiled import compiled
from burnguard.guards.faults import ACTION, RULE, Faults
from burnguard.guards.review import Review
from burnguard.guards.shell import builtins, disks, find, git, readers, self_protection, waiting, wrappers, writers
from burnguard.guards.shell.limits import Allowance, MayStall, TooComplex
from burnguard.guards.shell.options import names
from burnguard.guards.shell.walk import Call, Programs, Walk, unknown_program
from burnguard.guards.shell.words import Scope
from burnguard.guards.unseen import DOWNLOAD
from burnguard.policy.guards import Guards
from burnguard.policy.patterns import compile_pattern


def _interpreter(call: Call) -> str:
    from burnguard.guards.shell.interpreters import run

    return run(call)


_TABLES = (builtins, wrappers, readers, writers, find, disks, git, self_protection)
_PROGRAMS: Programs = {
    name: each for table in _TABLES for listed, each in table.PROGRAMS.items() for name in names(listed)
}
_PROGRAMS |= dict.fromkeys(names("python pypy py node nodejs deno bun tsx ts-node ruby perl php"), _interpreter)

_DEFAULT_VARIABLES = {"TMPDIR": "/tmp", "SHELL": "/bin/sh", "IFS": " "}
# If these words are in what cannot be parsed, it is not waved through.
_GUARDED = (
    *"git rm dd mkfs shred wipefs blkdiscard curl wget burn burnguard -delete burn-policy.json".split(),
    *".env .ssh .aws .burn".split(),
    *(folder for folder in own_files.FOLDERS if "/" not in folder),
)


def examine(command: str, review: Review) -> None:
    try:
        _examine(command, review, Allowance(apart=False))
    except MayStall:
        from burnguard.guards import apart

        check = partial(_examine_apart, command, review.workspace.context, review.rules.guards)
        if found := apart.run(check, review.faults, ACTION):
            review.rulings, review.capabilities, review.effect = found
        else:
            _refuse_unparsed(command, review)


def _examine_apart(
    command: str, context: ActionContext, guards: Guards, faults: Faults
) -> tuple[dict[tuple[str, str], Ruling], set[str], Effect]:
    review = Review(context, compiled(guards))
    review.faults = faults
    _examine(command, review, Allowance(apart=True))
    return review.rulings, review.capabilities, review.effect


def _examine(command: str, review: Review, allowance: Allowance) -> None:
    _match_patterns(command, review)
    walk = Walk(review, allowance, partial(_judge_call, rulebooks.active(review)))
    finished = False
    with suppress(TooComplex), review.faults.contain(ACTION):
        workspace = review.workspace
        inherited = {**_DEFAULT_VARIABLES, **workspace.context.env, "HOME": workspace.home}
        walk.text(command, Scope(workspace.cwd, inherited, allowance))
        finished = True
    if not finished:
        walk.unparsed.append(command)
    if walk.unparsed:
        _refuse_unparsed(" ".join(walk.unparsed), review)
    if review.effect != "edit" and (walk.sleeps or (walk.polls and not walk.works)):
        review.effect = "wait" if walk.sleeps else "poll"


def _judge_call(added_rules: list[rulebooks.CommandRule], call: Call) -> str:
    """Apply every rule to one program and its arguments. Return what it is known to print."""
    review = call.review
    if review.rules.guards.forbidden_bash_patterns:
        _match_patterns(" ".join([call.name, *call.args]), review)
    rulebooks.apply(added_rules, call.name, call.args, review)
    for check in (self_protection.check, waiting.note):
        with review.faults.contain(RULE):
            check(call)
    if call.word.startswith(DOWNLOAD):
        review.flag("download.execute", "the shell")
    if call.name not in _PROGRAMS:  # mkfs.ext4 is judged as mkfs, and python3.12 as python.
        call.program = re.sub(r"^(mkfs|newfs)[._].*|[\d.]+$", r"\1", call.name[:64])
    outer, review.actor = review.actor, call.name
    try:
        if "/" in call.word and call.path(call.word) in review.written and call.program not in _PROGRAMS:
            return wrappers.written_program(call)
        return _PROGRAMS.get(call.program, unknown_program)(call)
    finally:
        review.actor = outer


def _refuse_unparsed(text: str, review: Review) -> None:
    if any(each.answer == "deny" and review.rules.is_on(each.rule) for each in review.rulings.values()):
        return
    guarded = (*_GUARDED, *(name for rule in rulebooks.active(review) for name in rule.programs))
    words = set(re.findall(r"[\w.-]+", re.sub(r"""['"\\]""", "", text)))
    words |= {word.partition(".")[0] for word in words if word.startswith("mkfs.")}
    words |= {".env" for word in words if word.startswith(".env.")}
    protected = (review.rules.files.match(word) for word in words if len(words) < 20_000)
    if name := next((name for name in guarded if name in words), None) or next(filter(None, protected), None):
        review.flag("shell.unparsed", name)


def _match_patterns(text: str, review: Review) -> None:
    for index, pattern in enumerate(review.rules.guards.forbidden_bash_patterns):
        with review.faults.contain(RULE):
            if compile_pattern(pattern).search(text):
                review.flag("shell.pattern", f"forbiddenBashPatterns[{index}]")
