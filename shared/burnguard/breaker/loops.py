"""Loops: the same call with the same result, and compactions with no person between."""

from burnguard.breaker.pieces import Agent, Compactions, RecentCalls, Session
from burnguard.breaker.state import State
from burnguard.events import MINUTE, Call, Compaction, Event, Tool, ToolResult

LAST_CALLS = 40
REFUSALS_TO_END_TURN = 3
COMPACTION_WINDOW_MS = 30 * MINUTE
PAUSE_MS = 2 * MINUTE
_MAX_COMPACTIONS = 1000
_MAX_ANCESTORS = 8
_ECHO_MS = 5000


def _epoch(session: Session, limit: str) -> int:
    """Changes when a person types or resets the limit. That clears every agent's record without touching it."""
    return session.floors.get(limit, 0)


def _name(event: Event) -> str:
    return f"{'requests' if isinstance(event, Call) else 'tools'} {event.agent}"


def habit(state: State, session: Session, event: Event) -> RecentCalls:
    found, epoch = state.get(RecentCalls, event.session, _name(event)), _epoch(session, "repeat")
    return found if found and found.epoch == epoch else RecentCalls(epoch)


def repeats(state: State, session: Session, event: Tool | Call) -> int:
    """How many times in a row this call has given the same result since the last new edit."""
    seen = habit(state, session, event)
    results = [result for digest, result in seen.calls[len(seen.calls) - seen.since_change :] if digest == event.digest]
    if isinstance(event, Tool) and event.exact:
        results = [result for result in results if result]  # A call that has not returned proves nothing.
    return next((count for count, result in enumerate(reversed(results)) if result != results[-1]), len(results))


def note_call(state: State, session: Session, event: Tool | Call) -> None:
    if not event.digest:
        return
    seen = habit(state, session, event)
    effect = event.effect if isinstance(event, Tool) else "other"
    if effect in ("edit", "act") and all(digest != event.digest for digest, _ in seen.calls):
        _start_over(seen)
        _tell_ancestors(state, event)
    elif effect == "wait":  # Whatever is asked again after a wait is being polled.
        _start_over(seen)
    seen.has_acted |= effect == "act"
    seen.since_refusal += 1
    if seen.since_refusal >= LAST_CALLS:
        seen.refusals = 0
    seen.calls.append((event.digest, ""))
    del seen.calls[: 1 - LAST_CALLS]  # The call that is judged is the fortieth.
    seen.since_change = min(seen.since_change + 1, len(seen.calls))
    state.put(seen, event.session, _name(event))


def note_pause(state: State, session: str, agent: str) -> None:
    """Things may have changed for an agent that did nothing itself."""
    if (seen := state.get(RecentCalls, session, f"tools {agent}")) and seen.since_change:
        _start_over(state.edit(RecentCalls, session, f"tools {agent}"))


def _tell_ancestors(state: State, event: Event) -> None:
    """An agent that hands out the edits still runs the same tests after each."""
    agent = event.agent
    for _ in range(_MAX_ANCESTORS):
        if agent:
            agent = (state.get(Agent, event.session, agent) or Agent()).parent
            note_pause(state, event.session, agent)


def _start_over(seen: RecentCalls) -> None:
    seen.since_change, seen.refusals, seen.has_acted = 0, 0, False


def note_refusal(state: State, session: Session, event: Event) -> None:
    seen = habit(state, session, event)
    seen.refusals, seen.since_refusal = seen.refusals + 1, 0
    state.put(seen, event.session, _name(event))


def note_result(state: State, session: Session, event: ToolResult) -> None:
    seen = habit(state, session, event)
    for place in reversed(range(len(seen.calls))):
        if seen.calls[place] == (event.digest, ""):
            before = {result for digest, result in seen.calls if digest == event.digest and result}
            if seen.has_acted and before and event.result not in before:  # The same click, and then another page.
                _start_over(seen)
            seen.calls[place] = (event.digest, event.result)
            state.put(seen, event.session, _name(event))
            return


def compactions(state: State, session: Session, event: Event, now: int) -> list[int]:
    """By wall time: on the active clock, the hours of a job that mostly sleeps would pass for minutes."""
    found = state.get(Compactions, event.session, event.agent)
    if found is None or found.epoch != _epoch(session, "compaction"):
        return []
    return [at for at in found.times if abs(now - at) < COMPACTION_WINDOW_MS]


def note_compaction(state: State, session: Session, event: Compaction, now: int) -> None:
    times = [*compactions(state, session, event, now)[-_MAX_COMPACTIONS:], now]
    state.put(Compactions(_epoch(session, "compaction"), times, event.via, now), event.session, event.agent)


def is_new_compaction(state: State, event: Compaction, now: int) -> bool:
    last = state.get(Compactions, event.session, event.agent)
    return last is None or last.last_via == event.via or abs(now - last.last_at) >= _ECHO_MS
