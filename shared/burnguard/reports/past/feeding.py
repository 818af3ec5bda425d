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
from burnguard.breaker.judge import judge, may_get_a_verdict
from burnguard.breaker.limits import LIMITS
from burnguard.breaker.limits.period_budget import folders_to_track
from burnguard.breaker.limits.schema import IN_DOLLARS, IN_TOKENS
from burnguard.breaker.pieces import Session
from burnguard.breaker.state import State
from burnguard.gateway.batch import local_starts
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
        if (part := sessions.get(event.session)) is None:
            part = sessions[event.session] = SessionStretch()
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
        self._capped_folders = folders_to_track(policy)
        self._state.keeps_spending = bool(self._capped_folders)
        self._quarter: int | None = None
        self._starts = e.NO_STARTS

    def submit(self, at: int, event: e.AnyEvent) -> e.Decision | None:
        """None if the event asks for nothing. Unlike the gateway, this keeps only what verdicts depend on."""
        state, starts, decision = self._state, self._starts_at(at), None
        event = fold.moved_to_root(state, event)
        if not fold.is_news(state, event, at):
            return None
        session = fold.advance(state, event, at)
        if session and may_get_a_verdict(event):
            decision = judge(SessionContext(state, event.session, session, self._policy, at, starts), event, once=False)
        fold.apply_to_figures(state, session, e.Record(at, event, decision, "", *starts))
        return decision

    def submit_together(self, id: str, usages: list[TimedUsage]) -> None:
        """The session's active clock still runs from each response to the next, since it cuts long gaps short."""
        session, last, last_at, tokens, nanos = self._state.edit(Session, id), None, 0, 0, 0
        for at, usage in usages:
            if last is not None and (usage.basis != last.basis or (last.basis and usage.model != last.model)):
                self.submit(last_at, _standing_for(last, tokens, nanos))
                tokens = nanos = 0
            fold.run_clock(session, at)
            last, last_at = usage, at
            tokens += usage.tokens.total
            nanos += usage.nanos or 0
        if last is not None:
            self.submit(last_at, _standing_for(last, tokens, nanos))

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
        gauges = gauges_for(self._context(at, call.session), call, near_only=True) or ()
        return [finding for gauge in gauges if (finding := gauge.finding(self._policy))]

    def _context(self, at: int, id: str) -> SessionContext:
        return SessionContext(self._state, id, self._state.edit(Session, id), self._policy, at, self._starts_at(at))

    def _starts_at(self, at: int) -> e.Starts:
        if self._capped_folders and at // e.QUARTER != self._quarter:  # A new day may have begun.
            is_first, self._quarter, self._starts = self._quarter is None, at // e.QUARTER, local_starts(at)
            if is_first:
                self.submit(at, e.Tracked(self._capped_folders))
        return self._starts


def _standing_for(last: e.Usage, tokens: int, nanos: int) -> e.Usage:
    """One event for several responses. No limit asks which kind of token was used, and no other door saw them."""
    return replace(last, tokens=e.Tokens(tokens), nanos=None if last.nanos is None else nanos, by_size=False)
