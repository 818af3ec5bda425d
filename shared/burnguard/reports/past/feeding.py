"""Put a history's events to the breaker, quickly.

Nearly all events are responses and ordinary tool calls, which only add to the figures. A run of those within one
quarter of an hour is a stretch. Where no verdict within a stretch matters, its responses go to the breaker as one.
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

TimedUsage = tuple[int, e.Usage]
_EVENTS_PER_PROGRESS_REPORT = 2000
_SHORTEST_STRETCH = 4  # Fewer events are quicker one by one.


class SessionStretch(Struct):
    """One session's part of a stretch."""

    usages: list[TimedUsage] = []
    calls: dict[str, e.Tool] = {}  # One for each agent that made any.
    call_count: int = 0
    usages_before_last_call: int = 0
    last_call_at: int = 0


class Stretch(Struct):
    events: list[TimedEvent]
    sessions: dict[str, SessionStretch]
    tokens: int
    nanos: int


def in_stretches(events: list[TimedEvent], policy: Policy, progress: Progress | None) -> Iterator[Stretch | TimedEvent]:
    # A window of tokens needs each response at its own time.
    may_join = not policy.thresholds.sustained.window_active_minutes
    start, end, due = 0, 0, 0
    for number, timed in enumerate(events):
        at, event = timed
        is_plain = may_join and (type(event) is e.Usage or (type(event) is e.Tool and not event.digest))
        if is_plain and at < end:
            continue
        if start < number:
            yield from _stretch(events[start:number])
        if is_plain:
            # A budget's period can begin at any quarter of an hour.
            start, end = number, at - at % e.QUARTER + e.QUARTER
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
    tokens = nanos = 0
    for at, event in events:
        part = sessions.get(event.session) or sessions.setdefault(event.session, SessionStretch())
        if type(event) is e.Usage:
            part.usages.append((at, event))
            tokens += event.tokens.total
            nanos += event.nanos or 0
        elif type(event) is e.Tool:
            part.calls[event.agent], part.last_call_at = event, at
            part.call_count += 1
            part.usages_before_last_call = len(part.usages)
    return [Stretch(events, sessions, tokens, nanos)]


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

    def submit_together(self, id: str, usages: list[TimedUsage]) -> None:
        """The session's active clock still runs from each response to the next, since it cuts long gaps short."""
        session, run = self._state.edit(Session, id), list[e.Usage]()
        for number, (at, usage) in enumerate(usages, 1):
            fold.run_clock(session, at)
            run.append(usage)
            following = usages[number][1] if number < len(usages) else None
            if not following or following.basis != usage.basis or (usage.basis and following.model != usage.model):
                self.submit(at, _sum(run))
                run.clear()

    def could_reach(self, stretch: Stretch, id: str, *, warnings_too: bool) -> bool:
        """Whether one of a session's calls could get a STOP, were all of the stretch's spending to come before it."""
        added = {IN_DOLLARS: stretch.nanos, IN_TOKENS: stretch.tokens}
        context = self._context(stretch.events[0][0], id)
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

    def findings(self, at: int, call: e.Tool) -> list[e.Finding]:
        """What an ordinary call would be told. It is not recorded."""
        gauges = gauges_for(self._context(at, call.session), call) or ()
        return [finding for gauge in gauges if (finding := gauge.finding(self._policy))]

    def _context(self, at: int, id: str) -> SessionContext:
        starts = self._batch_at(at).starts
        return SessionContext(self._state, id, self._state.edit(Session, id), self._policy, at, starts)

    def _batch_at(self, at: int) -> Batch:
        if at // e.QUARTER != self._batch.now // e.QUARTER:  # A new day may have begun.
            self._batch = Batch(self._state, self._policy, at, None)
            self._batch.run(())
            self._batch.records.clear()
        self._batch.now = at
        return self._batch


def _sum(usages: list[e.Usage]) -> e.Usage:
    """The limits do not ask which kind of token was used, and there is no other record of these calls to pair with."""
    last, tokens, nanos = usages[-1], 0, 0
    for usage in usages:
        tokens += usage.tokens.total
        nanos += usage.nanos or 0
    return replace(last, tokens=e.Tokens(tokens), nanos=None if last.nanos is None else nanos, by_size=False)
