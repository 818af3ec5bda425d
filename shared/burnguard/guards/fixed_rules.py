"""The guards' rules that the administrator has set. A user can neither make an exception to them nor lift them."""

from collections.abc import Callable

from msgspec.structs import replace

from burnguard.guards.action import Judgement, Ruling
from burnguard.guards.rules import is_disabled
from burnguard.policy import Policy, System
from burnguard.policy.guards import AstRules, Guards

# These ask about the user's own unsaved work, or forbid nothing.
_ALWAYS_THE_USERS = ("git.discard", "undo.unsaved", "rulebook.unreadable")
_NO_SOURCE_RULES = AstRules()


def add(judgement: Judgement, guards: Guards, system: System, judge: Callable[[Policy], Judgement]) -> Judgement:
    """Judge the action again by the administrator's policy alone, if that can add anything."""
    if not (system.fixed_guards and (judgement.rulings or _has_exceptions(guards))):
        return judgement
    theirs = judge(system.alone)
    rulings = [ruling for ruling in theirs.rulings if ruling.rule not in _ALWAYS_THE_USERS]
    if rulings and system.fixed_guards == "written":
        own = system.alone.guards
        built_in = Guards(unprotect=own.unprotect, disabled_rules=own.disabled_rules, override=own.override)
        by_default = judge(Policy(guards=built_in)).rulings
        rulings = [ruling for ruling in rulings if ruling not in by_default]
    if not rulings:
        return judgement
    merged = {(ruling.rule, ruling.subject): ruling for ruling in judgement.rulings}
    for ruling in rulings:
        if ruling.answer != "warn" and not may_be_lifted(ruling.rule, system):
            merged[ruling.rule, ruling.subject] = fixed(ruling)
        else:
            merged.setdefault((ruling.rule, ruling.subject), ruling)
    shielded = (*dict.fromkeys(judgement.shielded + theirs.shielded),)
    return replace(judgement, rulings=tuple(merged.values()), shielded=shielded)


def fixed(ruling: Ruling) -> Ruling:
    """It is never asked about, since a yes would lift it."""
    return replace(ruling, answer="deny", enforced=True, fixed=True)


def may_be_lifted(rule: str, system: System) -> bool:
    allowed = system.administrator.may_lift
    return allowed if isinstance(allowed, bool) else "guards" in allowed or is_disabled(rule, allowed)


def _has_exceptions(guards: Guards) -> bool:
    switches_off = guards.override or guards.lock_manifests is False or guards.ast_rules != _NO_SOURCE_RULES
    return bool(switches_off or guards.unprotect or guards.disabled_rules)
