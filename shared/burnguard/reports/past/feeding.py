"""Put a history's events to the breaker, quickly.

Nearly all events are responses and ordinary tool calls, which only add to the figures. A run of those that lasts under
a minute is a stretch. Where no verdict within a stretch matters, its responses go to the breaker as one.
"""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from burnguard import events as e
from burnguard.breaker import fold, unknown_prices
from burnguard.breaker.context import SessionContext
from burnguard.breaker.gauges import gauges_for
from burnguard.breaker.limits import LIMITS
from burnguard.breaker.limits.schema import IN_DOLLARS, IN_TOKENS
from burnguard.breaker.pieces import Session
from burnguard.breaker.state import State
from burnguard.gateway.batch import Batch
from burnguard.policy import Policy
from burnguard.reports.past.events import TimedEvent
from burnguard.usage.transcripts import Progress

_EVENTS_PER_PROGRESS_REPORT = 2000
_SHORTEST_STRETCH = 4  # Fewer events are quicker one by one.


class SessionStretch(Struct):
    """One session's part of a stretch."""

    first_at: int
    last_at: int = 0
    usages: list[e.Usage] = []
    calls: dict[str, e.Tool] = {}  # One for each agent that made any.
    call_count: int = 0
    usages_before_last_call: int = 0
    last_call_at: int = 0


class Stretch(Struct):
    events: list[TimedEvent]
    sessions: dict[str, SessionStretch]


def in_stretches(events: list[TimedEvent], policy: Policy, progress: Progress | None) -> Iterator[Stretch | TimedEvent]:
    # The active clock cuts a longer gap short. And a window of tokens needs each response at its own time.
    longest = 0 if policy.thresholds.sustained.window_active_minutes else fold.IDLE_GAP_MS
    start, end, due = 0, 0, 0
    for number, timed in enumerate(events):
        at, event = timed
        is_plain = type(event) is e.Usage or (type(event) is e.Tool and not event.digest)
        if is_plain and at < end:
            continue
        yield from _stretch(events[start:number])
        if is_plain:
            # A budget's period can begin at any quarter of an hour.
            start, end = number, min(at + longest, at - at % e.QUARTER + e.QUARTER)
        else:
            start, end = number + 1, 0
            yield timed
        if progress and number >= due:
            progress(number, len(events))
            due = number + _EVENTS_PER_PROGRESS_REPORT
    yield from _stretch(events[start:])


def _stretch(events: list[TimedEvent]) -> list[Stretch] | list[TimedEvent]:
    if len(events) < _SHORTEST_STRETCH:
        return events
    sessions: dict[str, SessionStretch] = {}
    for at, event in events:
        part = sessions.get(event.session) or sessions.setdefault(event.session, SessionStretch(at))
        part.last_at = at
        if isinstance(event, e.Usage):
            part.usages.append(event)
        elif isinstance(event, e.Tool):
            part.calls[event.agent], part.last_call_at = event, at
            part.call_count += 1
            part.usages_before_last_call = len(part.usages)
    return [Stretch(events, sessions)]


class PastBreaker:
    def __init__(self, policy: Policy) -> None:
        self._policy, self._state = policy, State()
        self._batch = Batch(self._state, policy, 0, None)

    def submit(self, at: int, event: e.AnyEvent) -> e.Decision | None:
        """None if the event asks for nothing."""
        batch = self._batch_at(at)
        batch.run((event,))
        decision = batch.records[-1].decision if batch.records else None
        batch.records.clear()
        return decision

    def begin_stretch(self, id: str, part: SessionStretch) -> None:
        fold.run_clock(self._state.edit(Session, id), part.first_at)

    def submit_together(self, at: int, usages: list[e.Usage]) -> None:
        start = 0
        for number, usage in enumerate(usages, 1):
            following = usages[number] if number < len(usages) else None
            if not following or following.basis != usage.basis or (usage.basis and following.model != usage.model):
                self.submit(at, _sum(usages[start:number]))
                start = number

    def could_reach(self, stretch: Stretch, id: str, *, warnings_too: bool) -> bool:
        """Whether one of a session's calls could get a STOP, were all of the stretch's spending to come before it."""
        usages = [usage for part in stretch.sessions.values() for usage in part.usages]
        added = {IN_DOLLARS: sum(u.nanos or 0 for u in usages), IN_TOKENS: sum(u.tokens.total for u in usages)}
        state, batch = self._state, self._batch_at(stretch.events[0][0])
        context = SessionContext(state, id, state.edit(Session, id), self._policy, batch.now, batch.starts)
        for call in stretch.sessions[id].calls.values():
            if added[IN_DOLLARS] and unknown_prices.costs_nothing(context, call):
                return True  # The limits in dollars would apply again, and they have no gauges now.
            for gauge in gauges_for(context, call) or ():
                most = gauge.value + gauge.asked + added.get(LIMITS[gauge.limit].unit, 0)
                if gauge.stop is not None and most >= gauge.stop:
                    return True
                if warnings_too and gauge.warn is not None and most + gauge.earlier >= gauge.warn:
                    return True
        return False

    def _batch_at(self, at: int) -> Batch:
        if at // e.QUARTER != self._batch.now // e.QUARTER:  # A new day may have begun.
            self._batch = Batch(self._state, self._policy, at, None)
            self._batch.run(())
            self._batch.records.clear()
        self._batch.now = at
        return self._batch


def _sum(usages: list[e.Usage]) -> e.Usage:
    """The limits do not ask which kind of token was used."""
    last, tokens = usages[-1], e.Tokens(sum(usage.tokens.total for usage in usages))
    return replace(last, tokens=tokens, nanos=None if last.nanos is None else sum(u.nanos or 0 for u in usages))
