"""What an intent gets back: a status, a stable code, and words for the agent."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from burnguard import cards
from burnguard.breaker.limits import LIMITS, repeat
from burnguard.breaker.limits.schema import IN_DOLLARS, IN_TOKENS
from burnguard.events import Decision
from burnguard.guards.action import Ruling

_CODES = {
    "intent.invalid": "INVALID_INTENT",
    "intent.method": "METHOD_REQUIRED",
    "hold.rejected": "HOLD_REJECTED",
    "hold.full": "TOO_MANY_HOLDS",
    repeat.NAME: "LOOP_LIMIT_EXCEEDED",
}
_CODES_BY_UNIT = {IN_TOKENS: "MODEL_TOKEN_LIMIT_EXCEEDED", IN_DOLLARS: "MODEL_SPEND_LIMIT_EXCEEDED"}
_UNREACHABLE = (
    "burn was unreachable, so this action was not checked and did not run. No rule was broken. "
    "Retry in a moment, and tell the user if it happens again."
)


class Authorization(Struct, frozen=True):
    """The answer to an intent. It is true only when the status is ALLOWED."""

    status: Literal["ALLOWED", "DENIED", "PENDING"]
    code: str = "OK"
    rejection: str = ""  # Safe to hand to the agent.
    rule: str = ""  # The rule or limit that refused.
    hold_id: str | None = None
    fail_open: bool = False  # It is allowed only because burn failed.
    message: str = ""  # For the person: a refusal with its way out, a warning, a fault or a save.
    decision: Decision = Decision()

    @property
    def allowed(self) -> bool:
        return self.status == "ALLOWED"

    def __bool__(self) -> bool:
        return self.allowed


def answer(decision: Decision, rulings: Sequence[Ruling], notice: str = "") -> Authorization:
    refusals = [finding for finding in decision.findings if finding.refuses]
    if decision.blocked and not refusals:  # Only a fault refuses without a finding.
        return Authorization("DENIED", "UNREACHABLE", _UNREACHABLE, message=cards.card(decision), decision=decision)
    message = "\n".join(filter(None, (cards.card(decision, rulings) if decision.speak else "", notice)))
    if not decision.blocked:
        code = "FAIL_OPEN" if decision.fault else "OK"
        return Authorization("ALLOWED", code, fail_open=bool(decision.fault), message=message, decision=decision)
    rejection = cards.for_model(decision, rulings)
    cause = next((finding for finding in refusals if not finding.held), None)
    if cause is None:
        return Authorization("PENDING", "HELD", rejection, refusals[0].limit, decision.id, False, message, decision)
    return Authorization("DENIED", _code(cause.limit), rejection, cause.limit, message=message, decision=decision)


def _code(rule: str) -> str:
    if rule in _CODES:
        return _CODES[rule]
    if limit := LIMITS.get(rule):
        return _CODES_BY_UNIT.get(limit.unit, "LIMIT_EXCEEDED")
    return "ACTION_DENIED" if rule.startswith("actions.") else "GUARD_DENIED"
