"""The guards' one entry point."""

import os
from functools import partial

from msgspec.structs import replace

from burnguard.guards import files
from burnguard.guards.action import Action, Delete, Edit, Judgement, Patch, Place, Read, Shell, Write
from burnguard.guards.case import Case
from burnguard.guards.compiled import anything_enforced, compiled
from burnguard.guards.unseen import UNKNOWN
from burnguard.policy import Policy

_ORDER = ("deny", "ask", "warn")


def judge(action: Action, place: Place, policy: Policy) -> Judgement:
    case = Case(place, compiled(policy.guards))
    _examine(action, case)
    rulings = []
    for ruling in case.rulings.values():
        protects_burn = ruling.rule.startswith("self.") and anything_enforced(policy)
        if case.rules.is_on(ruling.rule) and (protects_burn or policy.guards.mode != "off"):
            rulings.append(replace(ruling, enforced=protects_burn or policy.guards.mode == "enforce"))
    rulings.sort(key=lambda ruling: (not ruling.enforced, _ORDER.index(ruling.answer)))
    return Judgement(tuple(rulings), tuple(sorted(case.capabilities)), case.effect)


def _examine(action: Action, case: Case) -> None:
    if isinstance(action, Shell):
        from burnguard.guards.shell.command import examine

        examine(action.command, case)
        return
    case.actor = "this tool"
    match action:
        case Read():
            for path in case.site.matches(case.site.named(action.path)):
                files.read(case, path, recursive=True)
        case Write():
            files.write(case, case.site.named(action.path), UNKNOWN if action.content is None else action.content)
        case Edit():
            from burnguard.guards.edits import replaced

            files.write(case, case.site.named(action.path), partial(replaced, action.replacements))
        case Delete():
            path = case.site.named(action.path)
            files.remove(case, path, recursive=os.path.isdir(path))
        case Patch():
            from burnguard.guards.edits import patch

            patch(case, action.text, case.site.cwd)
