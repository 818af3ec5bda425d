"""The time for which one conversation has kept a local model busy since a person last wrote in it.

A local model has no price, so this is what ends a runaway there that does not repeat itself.
"""

from collections.abc import Iterable

from burnguard import events as e
from burnguard.breaker import conversations
from burnguard.breaker.context import Attempt, SessionContext
from burnguard.breaker.limits import shared
from burnguard.breaker.limits.schema import IN_MILLISECONDS, Gauge, Limit
from burnguard.breaker.pieces import Session
from burnguard.breaker.state import State
from burnguard.policy.merging import LOWER_WINS

NAME = "unattendedTime"


def _gauges(context: SessionContext, attempt: Attempt) -> Iterable[Gauge]:
    call = attempt.event
    if not (isinstance(call, e.Call) and call.turn and call.upstream):
        return ()
    return _gauge(context, conversations.of_call(context.state, call).busy_ms, call.turn.conversation)


def _standing(context: SessionContext, last: e.Finding | None) -> Iterable[Gauge]:
    stop = conversations.latest_stop(context.state, context.id, context.session, NAME, context.now)
    return _gauge(context, stop.value) if stop else ()


def _gauge(context: SessionContext, busy_ms: int, conversation: str = "") -> Iterable[Gauge]:
    if context.allowance.until is not None:  # With `burn run --for`, the user has said how long the job may take.
        return ()
    levels = context.policy.thresholds.unattended
    warn, stop = (
        minutes and max(1, round(minutes * e.MINUTE)) for minutes in (levels.warn_minutes, levels.stop_minutes)
    )
    return (Gauge(NAME, busy_ms, warn or None, stop or None, conversation=conversation),)


def _note_turn(state: State, session: Session, call: e.Call, turn: e.Turn, now: int) -> None:
    conversation = conversations.of_call(state, call)
    if conversation.busy_ms and (turn.attended or conversations.was_reset(conversation, session, NAME)):
        state.edit(conversations.Conversation, call.session, turn.conversation).busy_ms = 0


LIMIT = Limit(
    name=NAME,
    title="unattended time",
    unit=IN_MILLISECONDS,
    after_figure="of a local model's time since a person typed",
    gauges=_gauges,
    stops="request",
    may_fire=shared.local_server,
    judges=(e.Call,),
    standing=_standing,
    reset=shared.start_new_epoch(NAME),
    reset_by_prompt=True,
    resume_option="--reset",
    section="thresholds.unattended",
    keys={"warnMinutes": LOWER_WINS, "stopMinutes": LOWER_WINS},
    is_news=lambda context, call, finding: (
        isinstance(call, e.Call) and conversations.is_news(context.state, call, finding)
    ),
    before_turn=_note_turn,
    observers={e.Call: conversations.note_admitted, e.Usage: conversations.note_end, e.CallEnd: conversations.note_end},
)
