"""The rules of `guards.actions`. A rule that could never fire is an error, not a silent gap."""

from decimal import Decimal
from typing import Annotated, Literal

from msgspec import Meta

from burnguard.policy.section import Section

MAX_RULES = 500
HOLD_MINUTES = 60
_MONEY = ("recipient", "chain", "asset", "min_amount", "max_amount")
# The actions that burn knows, and what a rule can ask of each. Any other name is some host's own tool.
FIELDS: dict[str, tuple[str, ...]] = {
    "bash": (),
    "file_read": ("path",),
    "file_write": ("path",),
    "web_fetch": ("host", "path", "method"),
    "http": ("host", "path", "method"),
    "email.send": ("recipient",),
    "wallet_sign": _MONEY,
    "wallet.transfer": _MONEY,
    "contract.call": _MONEY,
    "model.inference": (),
    "mcp": ("server", "tool"),
}
CONDITIONS = ("host", "path", "method", "server", "tool", *_MONEY)

Word = Annotated[str, Meta(min_length=1, max_length=1024)]
Words = Word | Annotated[tuple[Word, ...], Meta(min_length=1)]


class ActionRule(Section, frozen=True, omit_defaults=True):
    """Every condition that is set must hold. A list means any of its entries."""

    action: Words
    decision: Literal["allow", "deny", "hold"]
    id: Annotated[str, Meta(pattern=r"^[\w.-]{1,64}\Z")] | None = None
    host: Words | None = None
    path: Words | None = None
    method: Words | None = None
    recipient: Words | None = None
    chain: Word | int | Annotated[tuple[Word | int, ...], Meta(min_length=1)] | None = None
    asset: Words | None = None
    min_amount: Decimal | None = None
    max_amount: Decimal | None = None
    server: Words | None = None
    tool: Words | None = None
    hold_minutes: Annotated[float, Meta(gt=0, le=7 * 24 * 60)] = HOLD_MINUTES
    team: bool = False  # Set by the merge: a team's rules are matched separately, and the stricter answer wins.
    system: bool = False  # The same for the administrator's rules.


def each(value: str | int | tuple[str | int, ...] | None) -> tuple[str, ...]:
    return () if value is None else tuple(map(str, value)) if isinstance(value, tuple) else (str(value),)


def rule_problem(rule: ActionRule) -> str:
    from difflib import get_close_matches

    actions = [action.lower() for action in each(rule.action)]
    for action in actions:
        if action not in FIELDS and "*" not in action and (close := get_close_matches(action, FIELDS, 1, 0.87)):
            return f"{action!r} is not an action; did you mean {close[0]!r}?"
    for name in CONDITIONS:
        if getattr(rule, name) is not None and not any(name in FIELDS.get(a, CONDITIONS) for a in actions):
            return f"{actions[0]} has no {name.rpartition('_')[2]}, so this rule could never match"
    if rule.method and actions == ["web_fetch"] and rule.decision != "allow":
        return "a web_fetch has no method, so this rule could never match; use the action 'http'"
    if any("/" in host for host in each(rule.host)):
        return "host is a name such as api.example.com or *.example.com, with no scheme or path"
    if set(actions) <= {"http", "web_fetch"} and not all(path.startswith(("/", "*")) for path in each(rule.path)):
        return "the path of a URL begins with /"
    amounts = [amount for amount in (rule.min_amount, rule.max_amount) if amount is not None]
    if not all(amount.is_finite() and amount >= 0 for amount in amounts):
        return 'an amount is a decimal of 0 or more, such as "0.25"'
    if amounts != sorted(amounts):
        return "minAmount is above maxAmount, so this rule could never match"
    if rule.team or rule.system:
        return f"{'team' if rule.team else 'system'} is set by burn, not in a file"
    return ""
