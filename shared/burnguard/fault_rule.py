"""The one rule for what happens to a request when a part of burn fails.

A fault never turns a refusal into a pass. Any other request goes through, and the person is told, unless
`failureMode` is `closed`.
"""

from msgspec import UNSET
from msgspec.structs import replace

from burnguard.events import Decision
from burnguard.policy import Policy


def apply(
    decision: Decision, policy: Policy, fault: str = "", *, refusable: bool = True, always_refuse: bool = False
) -> Decision:
    """Return the decision that stands. With no fault, that is the one given.

    `decision` is what the parts that still work have found. It has a fault of its own if it could not be recorded,
    and `fault` describes any other failure. What has already happened, such as a tool's result, is not `refusable`.
    `always_refuse` is for what must not go unchecked whatever the failure mode, such as a payment.
    """
    fault = decision.fault or fault
    if not fault:
        return decision
    if refusable and decision.blocked:
        # Nobody can approve a hold that was not recorded, so it is no verdict.
        only_held = all(finding.held for finding in decision.findings if finding.refuses)
        return refusal(fault) if decision.fault and only_held else decision
    if refusable and (always_refuse or policy.failure_mode == "closed"):
        return refusal(fault)
    return replace(decision, fault=fault)


def needs_state(policy: Policy) -> bool:
    """Whether to refuse what cannot be recorded. If not, an unusable BURN_HOME would lift the system's policy."""
    return policy.system is not UNSET and policy.system.written.get("failureMode") != "open"


def refusal(fault: str) -> Decision:
    """A refusal although no rule was broken."""
    return Decision("STOP", blocked=True, fault=fault)
