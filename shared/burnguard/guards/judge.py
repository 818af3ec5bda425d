"""The guards' one entry point."""

import os
from functools import partial

from msgspec.structs import replace

from burnguard.guards import files
from burnguard.guards.action import Action, ActionContext, Delete, Edit, Judgement, Patch, Read, Shell, Write
from burnguard.guards.compiled import anything_enforced, compiled
from burnguard.guards.faults import ACTION
from burnguard.guards.review import Review, contained
from burnguard.guards.unseen import UNKNOWN
from burnguard.policy import Policy

_ORDER = ("deny", "ask", "warn")


def judge(action: Action, context: ActionContext, policy: Policy) -> Judgement:
    """Whatever fails on the way is named in the judgement's `faults`, and all other parts are still judged."""
    review = Review(context, compiled(policy.guards))
    _examine(review, action)
    review.faults.log()
    rulings = []
    for ruling in review.rulings.values():
        protects_burn = ruling.rule.startswith("self.") and anything_enforced(policy)
        if review.rules.is_on(ruling.rule) and (protects_burn or policy.guards.mode != "off"):
            rulings.append(replace(ruling, enforced=protects_burn or policy.guards.mode == "enforce"))
    rulings.sort(key=lambda ruling: (not ruling.enforced, _ORDER.index(ruling.answer)))
    faults = tuple(review.faults.descriptions)
    return Judgement(tuple(rulings), tuple(sorted(review.capabilities)), review.effect, faults)


@contained(ACTION)
def _examine(review: Review, action: Action) -> None:
    if isinstance(action, Shell):
        from burnguard.guards.shell.command import examine

        examine(action.command, review)
        return
    review.actor = "this tool"
    match action:
        case Read():
            for path in review.workspace.matches(review.workspace.named(action.path)):
                files.read(review, path, recursive=True)
        case Write():
            files.write(
                review, review.workspace.named(action.path), UNKNOWN if action.content is None else action.content
            )
        case Edit():
            from burnguard.guards.edits import replaced

            files.write(review, review.workspace.named(action.path), partial(replaced, action.replacements))
        case Delete():
            path = review.workspace.named(action.path)
            files.remove(review, path, recursive=os.path.isdir(path))
        case Patch():
            from burnguard.guards.edits import patch

            patch(review, action.text, review.workspace.cwd)
