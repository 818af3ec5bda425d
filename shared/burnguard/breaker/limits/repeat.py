"""A loop: one agent makes the same call and gets the same result, with no change in between."""

from collections.abc import Iterable

from burnguard import events as e
from burnguard.breaker.context import Attempt, SessionContext
from burnguard.breaker.limits import shared
from burnguard.breaker.limits.schema import (
    IN_NUMBER,
    CalibrationRule,
    Gauge,
    Limit,
)
from burnguard.breaker.pieces import (
    Agent,
    RecentCalls,
    Session,
)
from burnguard.breaker.state import State

NAME = "repeat"
LAST_CALLS = 40
REFUSALS_TO_END_TURN = 3
PAUSE_MS = 2 * e.MINUTE
_MAX_ANCESTORS = 8
_DENIED = "denied"  # In place of the digest of a result.


def note_pause(state: State, session: Session, event: e.Prompt | e.SessionStart, now: int) -> None:
    """A check that runs on a schedule is a poll, not a loop. Call this before the session's clock moves."""
    if now - (session.clock_at or now) >= PAUSE_MS:
        _note_outside_change(state, event.session, event.agent)


def _gauges(context: SessionContext, attempt: Attempt) -> Iterable[Gauge]:
    event = attempt.event
    if not isinstance(event, (e.Tool, e.Call)) or not event.digest:
        return ()
    tool = event if isinstance(event, e.Tool) else None
    if tool and tool.effect in ("wait", "poll"):
        return ()
    levels, count = context.policy.thresholds.repeat, _repeats(context.state, context.session, event)
    gauge = Gauge(NAME, count, levels.warn, levels.stop, 1, subject=tool.name if tool else "model request")
    return (gauge if tool and tool.exact else gauge.warning_only(),)


def _repeats(state: State, session: Session, event: e.Tool | e.Call) -> int:
    """How many times in a row this call has given the same result since the last change."""
    recent = _recent_calls(state, session, event)
    calls = recent.calls[len(recent.calls) - recent.since_change :]
    results = [result for digest, result in calls if digest == event.digest]
    if isinstance(event, e.Tool) and event.exact:
        results = [result for result in results if result]  # A call that has not returned proves nothing.
    return next((count for count, result in enumerate(reversed(results)) if result != results[-1]), len(results))


def _key(event: e.Event) -> str:
    return f"requests {event.agent}" if isinstance(event, e.Call) else _tools_key(event.agent)


def _tools_key(agent: str) -> str:
    return f"tools {agent}"


def _recent_calls(state: State, session: Session, event: e.Event) -> RecentCalls:
    found, epoch = state.get(RecentCalls, event.session, _key(event)), session.floors.get(NAME, 0)
    return found if found and found.epoch == epoch else RecentCalls(epoch)


def _note_call(state: State, session: Session, event: e.Tool | e.Call, now: int) -> None:
    effect = "other"
    if isinstance(event, e.Tool):
        effect = event.effect
        session.can_confirm_loops |= event.exact
    if not event.digest:
        return
    recent = _recent_calls(state, session, event)
    if effect in ("edit", "act") and all(digest != event.digest for digest, _ in recent.calls):
        _start_over(recent)
        _note_change_for_ancestors(state, event)
    elif effect == "wait":  # Whatever is asked again after a wait is being polled.
        _start_over(recent)
    recent.has_acted |= effect == "act"
    recent.since_refusal += 1
    if recent.since_refusal >= LAST_CALLS:
        recent.refusals = 0
    recent.calls.append((event.digest, ""))
    del recent.calls[: 1 - LAST_CALLS]  # This leaves room for the call that is being judged.
    recent.since_change = min(recent.since_change + 1, len(recent.calls))
    state.put(recent, event.session, _key(event))


def _note_result(state: State, session: Session, event: e.ToolResult, now: int) -> None:
    recent = _recent_calls(state, session, event)
    for place in reversed(range(len(recent.calls))):
        if recent.calls[place] == (event.digest, ""):
            earlier = {result for digest, result in recent.calls if digest == event.digest and result}
            # Clicking Next on page after page is not a loop, because each page differs.
            if recent.has_acted and earlier and event.result not in earlier:
                _start_over(recent)
            recent.calls[place] = (event.digest, event.result)
            state.put(recent, event.session, _key(event))
            return


def _note_change_for_ancestors(state: State, event: e.Event) -> None:
    """An agent that has its sub-agents make the edits may rightly run the same tests after each one."""
    agent = event.agent
    for _ in range(_MAX_ANCESTORS):
        if agent:
            agent = (state.get(Agent, event.session, agent) or Agent()).parent
            _note_outside_change(state, event.session, agent)


def _note_outside_change(state: State, session: str, agent: str) -> None:
    if (recent := state.get(RecentCalls, session, _tools_key(agent))) and recent.since_change:
        _start_over(state.edit(RecentCalls, session, _tools_key(agent)))


def _start_over(recent: RecentCalls) -> None:
    recent.since_change, recent.refusals, recent.has_acted = 0, 0, False


def _note_refusal(state: State, session: Session, record: e.Record, finding: e.Finding | None) -> None:
    if finding and finding.refuses:
        recent = _recent_calls(state, session, record.event)
        recent.refusals, recent.since_refusal = recent.refusals + 1, 0
        state.put(recent, record.event.session, _key(record.event))
    elif isinstance(call := record.event, e.Tool) and call.denied and record.decision and record.decision.blocked:
        _note_call(state, session, call, record.at)
        denial = e.ToolResult(call.digest, _DENIED, session=call.session, agent=call.agent)
        _note_result(state, session, denial, record.at)


def _is_news(context: SessionContext, event: e.Event, finding: e.Finding) -> bool:
    """Each loop is announced, not only a session's first."""
    if finding.refuses:
        return not _recent_calls(context.state, context.session, event).refusals
    levels = context.policy.thresholds.repeat
    return finding.value in (levels.warn, levels.stop)


def _ends_turn(context: SessionContext, event: e.Event) -> bool:
    return _recent_calls(context.state, context.session, event).refusals + 1 >= REFUSALS_TO_END_TURN


def _standing(context: SessionContext, last: e.Finding | None) -> Iterable[Gauge]:
    return shared.as_last_stopped(last, context.policy.thresholds.repeat.stop)


def _blind_spot(context: SessionContext, coverage: e.Coverage) -> str:
    return "" if context.session.can_confirm_loops else "loops only warn until a host reports each agent's tool results"


LIMIT = Limit(
    name=NAME,
    title="repeated call",
    unit=IN_NUMBER,
    after_figure="identical calls",
    gauges=_gauges,
    stops="request",
    blind_spot=_blind_spot,
    standing=_standing,
    reset=shared.start_new_epoch(NAME),
    reset_by_prompt=True,
    resume_option="--reset",
    section="thresholds.repeat",
    keys=shared.WARN_AND_STOP,
    calibration=CalibrationRule(lowest_stop=10, highest_stop=LAST_CALLS, smallest_figure=2),
    is_news=_is_news,
    ends_turn=_ends_turn,
    observers={e.Tool: _note_call, e.Call: _note_call, e.ToolResult: _note_result},
    after_decision=_note_refusal,
    forgettable=(RecentCalls,),
)
