"""Loops: the same call with the same result, and compactions with no person between."""

from burnguard.breaker.pieces import Compactions, Habit, Session
from burnguard.breaker.state import State
from burnguard.events import MINUTE, Call, Compaction, Event, Tool, ToolResult

LAST_CALLS = 40
REFUSALS_TO_END_TURN = 3
COMPACTION_WINDOW_MS = 30 * MINUTE
_MAX_COMPACTIONS = 1000
_ECHO_MS = 5000


def _epoch(session: Session, limit: str) -> int:
    """Changes when a person types or resets the limit. That clears every agent's record without touching it."""
    return session.floors.get(limit, 0)


def _name(event: Event) -> str:
    return f"{'requests' if isinstance(event, Call) else 'tools'} {event.agent}"


def habit(state: State, session: Session, event: Event) -> Habit:
    found, epoch = state.get(Habit, event.session, _name(event)), _epoch(session, "repeat")
    return found if found and found.epoch == epoch else Habit(epoch)


def repeats(state: State, session: Session, event: Tool | Call) -> int:
    """How many times in a row this call has given the same result since the last new edit."""
    seen = habit(state, session, event)
    results = [result for digest, result in seen.calls[len(seen.calls) - seen.unedited :] if digest == event.digest]
    if isinstance(event, Tool) and event.exact:
        results = [result for result in results if result]  # A call that has not returned proves nothing.
    return next((count for count, result in enumerate(reversed(results)) if result != results[-1]), len(results))


def note_call(state: State, session: Session, event: Tool | Call) -> None:
    if not event.digest:
        return
    seen = habit(state, session, event)
    if isinstance(event, Tool) and event.effect == "edit" and all(digest != event.digest for digest, _ in seen.calls):
        seen.unedited = seen.refusals = 0
    seen.calls.append((event.digest, ""))
    del seen.calls[: 1 - LAST_CALLS]  # The call that is judged is the fortieth.
    seen.unedited = min(seen.unedited + 1, len(seen.calls))
    state.put(seen, event.session, _name(event))


def note_refusal(state: State, session: Session, event: Event) -> None:
    seen = habit(state, session, event)
    seen.refusals += 1
    state.put(seen, event.session, _name(event))


def note_result(state: State, session: Session, event: ToolResult) -> None:
    seen = habit(state, session, event)
    for place in reversed(range(len(seen.calls))):
        if seen.calls[place] == (event.digest, ""):
            seen.calls[place] = (event.digest, event.result)
            state.put(seen, event.session, _name(event))
            return


def compactions(state: State, session: Session, event: Event) -> list[int]:
    found = state.get(Compactions, event.session, event.agent)
    if found is None or found.epoch != _epoch(session, "compaction"):
        return []
    return [clock for clock in found.clocks if clock > session.clock - COMPACTION_WINDOW_MS]


def note_compaction(state: State, session: Session, event: Compaction, now: int) -> None:
    clocks = [*compactions(state, session, event)[-_MAX_COMPACTIONS:], session.clock]
    state.put(Compactions(_epoch(session, "compaction"), clocks, event.via, now), event.session, event.agent)


def is_new_compaction(state: State, event: Compaction, now: int) -> bool:
    last = state.get(Compactions, event.session, event.agent)
    return last is None or last.last_via == event.via or abs(now - last.last_at) >= _ECHO_MS
