"""Judge an intent by `guards.actions`.

In each list (the user's, the team's and the administrator's) the first rule that matches decides.
"""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

from burnguard.guards.action import ActionContext, Ruling
from burnguard.guards.conditions import Condition, conditions
from burnguard.guards.intents import Intent
from burnguard.guards.readings import Reading, readings
from burnguard.guards.workspace import Workspace
from burnguard.policy.actions import FIELDS, HOLD_MINUTES, ActionRule, each
from burnguard.policy.guards import Guards

ADMINISTRATORS = "actions.system."  # How the names of the administrator's rules begin.
_STRICTNESS = {"allow": 0, "hold": 1, "deny": 2}


class Ruled(NamedTuple):
    """An intent that a rule denies or holds."""

    intent: Intent
    ruling: Ruling
    hold_minutes: float | None  # None for a denial.

    @property
    def rank(self) -> tuple[bool, bool, bool]:
        """The lowest counts: what is enforced, then a denial before a hold, then the administrator's rule."""
        is_administrators = self.ruling.rule.startswith(ADMINISTRATORS)
        return not self.ruling.enforced, self.hold_minutes is not None, not is_administrators


class _Answer(NamedTuple):
    decision: Literal["allow", "deny", "hold"]
    rule: str = ""
    reason: str = ""
    minutes: float = HOLD_MINUTES


_Compiled = list[tuple[_Answer, list[Condition]]]
_ALLOW = _Answer("allow")
_MONEY = _Answer("hold", "actions.money", "an action that moves money needs the user's approval.")
_MAIL = _Answer("hold", "actions.mail", "an action that sends mail needs the user's approval.")
# The key has the id of the list of rules, since hashing the list would cost more than the decision.
# Each entry holds its list, so that no other list can get that id.
_compiled_rules: dict[tuple[int, str, str], tuple[object, list[_Compiled]]] = {}


def rule_on(intent: Intent, context: ActionContext, guards: Guards, tool_name: str = "") -> Ruled | None:
    """None if the intent may run. A rule that names the tool itself, such as `deploy`, applies as well."""
    kind, irreversible = intent.kind, intent.irreversible
    if not irreversible and (not guards.actions or guards.mode == "off"):
        return None
    default = _MONEY if intent.moves_money else _MAIL if irreversible else _ALLOW
    own, team, system = _rules_for(guards.actions, kind, tool_name.lower())
    if not (own or team or system or irreversible):
        return None
    answers = [] if own else [default]
    for reading in readings(intent, Workspace(context)) if own or team or system else ():
        answers += (
            *_matching_answers(own, reading, default, irreversible),
            *_matching_answers(team, reading, _ALLOW, irreversible),
            *_matching_answers(system, reading, _ALLOW, irreversible),
        )
    answer = max(answers, key=lambda answer: (_STRICTNESS[answer.decision], answer.rule.startswith(ADMINISTRATORS)))
    if answer.decision == "allow":
        return None
    held = answer.decision == "hold"
    way_forward = "" if held else "If it is really needed, ask the user."
    enforced = irreversible or guards.mode == "enforce"
    ruling = Ruling(answer.rule, "deny", kind if kind in FIELDS else "", answer.reason, way_forward, enforced)
    return Ruled(intent, ruling, answer.minutes if held else None)


def _matching_answers(rules: _Compiled, reading: Reading, default: _Answer, irreversible: bool) -> Iterator[_Answer]:
    """The answer of the first rule that matches, after those of any earlier rules that cannot be ruled out."""
    for answer, tests in rules:
        certain = True
        for field, fits in tests:
            if field in reading and reading[field] is None and answer.decision != "allow":
                certain = False
            elif reading.get(field) is None or not fits(reading[field], reading):
                break
        else:
            if certain:
                yield answer
                return
            # The rule may or may not cover this action, so it counts. A later rule may be stricter still.
            reason = "this action does not say enough for burn to tell whether the rule covers it."
            yield answer._replace(decision="hold" if irreversible else answer.decision, reason=reason)
    yield default


def _rules_for(rules: tuple[ActionRule, ...], kind: str, tool_name: str) -> list[_Compiled]:
    """The user's rules, the team's and the administrator's that are about this kind of action."""
    key = id(rules), kind, tool_name
    if (found := _compiled_rules.get(key)) is None:
        if len(_compiled_rules) > 256:
            _compiled_rules.clear()
        lists = [_compile(rules, kind, tool_name, prefix) for prefix in ("actions.", "actions.team.", ADMINISTRATORS)]
        found = _compiled_rules[key] = rules, lists
    return found[1]


def _compile(rules: tuple[ActionRule, ...], kind: str, tool_name: str, prefix: str) -> _Compiled:
    reasons = {"allow": "", "hold": "this action needs the user's approval.", "deny": "the policy denies this action."}
    return [
        (
            _Answer(
                rule.decision,
                f"{prefix}{rule.id or number}",
                reasons[rule.decision],
                rule.hold_minutes,
            ),
            list(conditions(rule, kind)),
        )
        for number, rule in enumerate((rule for rule in rules if _prefix_of(rule) == prefix), 1)
        if _is_about(rule, kind, tool_name)
    ]


def _prefix_of(rule: ActionRule) -> str:
    return ADMINISTRATORS if rule.system else "actions.team." if rule.team else "actions."


def _is_about(rule: ActionRule, kind: str, tool_name: str) -> bool:
    names = [kind]
    if kind == "web_fetch":  # A fetch is a request too, so it cannot dodge a rule on `http`.
        names.append("http")
    if tool_name and kind != "mcp":  # Rules name an MCP call by its server and its tool.
        names.append(tool_name)
    return any(
        (kind == "mcp" and pattern.startswith(("mcp.", "*"))) or any(fnmatchcase(name, pattern) for name in names)
        for pattern in map(str.lower, each(rule.action))
    )
