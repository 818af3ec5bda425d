"""The guards' one entry point."""

import os
from functools import partial

from msgspec.structs import replace

from burnguard.guards import files, fixed_rules, own_files, project
from burnguard.guards.action import (
    Action,
    ActionContext,
    Delete,
    Edit,
    Judgement,
    Patch,
    Read,
    RemoveWorktree,
    Shell,
    Write,
)
from burnguard.guards.faults import ACTION
from burnguard.guards.placeholders import UNKNOWN
from burnguard.guards.review import Review, contained
from burnguard.guards.settings import anything_enforced, settings_for
from burnguard.guards.stakes import Worktree
from burnguard.policy import Policy

_ORDER = ("deny", "ask", "warn")


def judge(action: Action, context: ActionContext, policy: Policy) -> Judgement:
    """Whatever fails on the way is named in the judgement's `faults`, and all other parts are still judged."""
    judgement = _judge(action, context, policy)
    if policy.system:
        judgement = fixed_rules.add(judgement, policy.guards, policy.system, partial(_judge, action, context))
    if len(judgement.rulings) < 2:
        return judgement
    worst_first = sorted(judgement.rulings, key=lambda ruling: (not ruling.enforced, _ORDER.index(ruling.answer)))
    return replace(judgement, rulings=tuple(worst_first))


def _judge(action: Action, context: ActionContext, policy: Policy) -> Judgement:
    review = Review(context, settings_for(policy.guards))
    _examine(review, action)
    for command, name, path in review.host_commands:
        _examine_host_command(review, command, name, path)
    faults = tuple(review.faults.descriptions)
    if faults:
        review.faults.log()
    rulings = []
    for ruling in review.rulings.values():
        protects_burn = ruling.rule.startswith("self.") and anything_enforced(policy)
        if policy.system and ruling.rule == "self.settings" and own_files.is_administrators(ruling.subject):
            rulings.append(fixed_rules.fixed(ruling))
        elif review.settings.is_on(ruling.rule) and (protects_burn or policy.guards.mode != "off"):
            rulings.append(replace(ruling, enforced=protects_burn or policy.guards.mode == "enforce"))
    capabilities, touched = tuple(sorted(review.capabilities)), review.stakes.touched()
    return Judgement(
        tuple(rulings), capabilities, review.effect, faults, touched, (*review.shielded,), review.generates
    )


def _examine_host_command(review: Review, command: str, name: str, path: str) -> None:
    """The host would run this command with no hook to see it, so it is judged now."""
    trial = Review(review.workspace.context, review.settings)
    _examine(trial, Shell(command))
    if trial.rulings or trial.faults.descriptions:
        review.flag("self.settings", name, path, text=command)


@contained(ACTION)
def _examine(review: Review, action: Action) -> None:
    if isinstance(action, Shell):
        from burnguard.guards.shell.command_line import examine

        examine(action, review)
        return
    review.actor = files.TOOL
    match action:
        case Read():
            for path in review.workspace.expand_glob(review.workspace.given_path(action.path)):
                files.read(review, path, recursive=True)
        case Write():
            path, text = review.workspace.given_path(action.path), action.content
            files.write(review, path, UNKNOWN if text is None else text, keeps_text=files.is_kept_in(path, text))
        case Edit():
            from burnguard.guards.edits import text_after_edit

            files.write(review, review.workspace.given_path(action.path), partial(text_after_edit, action.replacements))
        case Delete():
            path = review.workspace.given_path(action.path)
            files.remove(review, path, recursive=os.path.isdir(path))
        case RemoveWorktree():
            if top := project.worktree(review.workspace.real(review.workspace.given_path(action.path))):
                review.stakes.add(Worktree(with_branch=True, path=top, program=review.actor))
        case Patch():
            from burnguard.guards.edits import patch

            patch(review, action.text, review.workspace.cwd)
