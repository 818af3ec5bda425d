"""Authorize one intent: check that it is complete, send it down the path of every tool call, and word the answer."""

import time
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from burnguard import events as e
from burnguard.authorize.answers import Authorization, answer
from burnguard.gateway import Gateway, holds
from burnguard.guards.action import Ruling
from burnguard.guards.intents import InvalidIntent
from burnguard.tool_calls import pipeline
from burnguard.tool_calls.call import Caller, DoorOptions, ToolUse

POLL_SECONDS = 0.1
# These doors exist to hold money and mail, in every mode, so an agent must never get to approve its own hold.
OPTIONS = DoorOptions(detect_loops=False, always_protect_burn=True)


def check(
    caller: Caller,
    use: ToolUse,
    options: DoorOptions = OPTIONS,
    *,
    before: Sequence[e.AnyEvent] = (),
    after: Sequence[e.AnyEvent] = (),
    faults: Sequence[str] = (),
) -> Authorization:
    """The events `before` and `after` are recorded in the same step as the call."""
    judged = pipeline.judge(caller, use, options, faults)
    try:
        outcome = pipeline.submit(judged, [caller.joined(), *before], after)
    except InvalidIntent as error:  # No approval could be bound to its arguments.
        return refuse(judged.caller, error)
    holds.tidy(caller.gateway)
    return answer(*outcome)


def refuse(caller: Caller, error: InvalidIntent) -> Authorization:
    """Deny an intent that is incomplete or wrong. Nothing lifts this, since there is no action to approve."""
    ruling = Ruling(error.rule, "deny", "", f"{error}.", "Correct the request.")
    finding = e.Finding(error.rule, "STOP", enforced=True, digest=e.new_id(), firm=True)
    tool = e.Tool(session=caller.session, host=caller.host, rulings=(finding,))
    result = answer(caller.submit([caller.joined(), tool]), [ruling])
    return replace(result, message=f"burn refused an intent: {error}.")


def wait_for_answer(
    gateway: Gateway,
    first: Authorization,
    ask_again: Callable[[], Authorization],
    seconds: float,
    sleep: Callable[[float], bool | None] = time.sleep,
) -> Authorization:
    """Wait for a person to answer a hold, and ask again when they have. A `sleep` that returns true ends the wait."""
    deadline, result = time.monotonic() + seconds, first
    while result.hold_id and (left := deadline - time.monotonic()) > 0 and not sleep(min(left, POLL_SECONDS)):
        if not holds.time_left(gateway, result.decision):
            result = ask_again()
    return result
