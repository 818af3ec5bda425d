"""A session's course under a policy that is being tried: its spending over time, and its first WARN and STOP."""

from msgspec import Struct

from burnguard import cards
from burnguard import events as e
from burnguard.breaker.limits import LIMITS
from burnguard.gateway.status import timestamp
from burnguard.report_base import Report

SLOTS = 24  # The parts into which a session's timeline is divided.


class FirstVerdict(Report):
    """The first time that a session reached a verdict, and its figures then."""

    at: str
    decision: int  # Which of the session's decisions it was, from 1.
    limit: str
    message: str
    spawns: int
    tokens: int
    usd: float
    assumed_usd: float


class Timeline(Report):
    id: str
    project: str = ""
    hosts: list[str] = []
    decisions: int = 0
    spawns: int = 0
    tokens: int = 0
    usd: float = 0
    assumed_usd: float = 0
    warn: FirstVerdict | None = None
    stop: FirstVerdict | None = None
    activity: list[int] = []  # Tokens in equal slots of its active time, or spawns if it has no tokens.
    stop_slot: int | None = None


class Figures(Struct):
    spawns: int = 0
    tokens: int = 0
    nanos: int = 0
    assumed: int = 0  # A part of those.

    def add(self, usage: e.Usage) -> None:
        self.tokens += usage.tokens.total
        self.nanos += usage.nanos or 0
        if usage.basis == "assumed":
            self.assumed += usage.nanos or 0

    def as_shown(self) -> tuple[int, int, float, float]:
        return self.spawns, self.tokens, (self.nanos - self.assumed) / e.NANOS_PER_USD, self.assumed / e.NANOS_PER_USD


class TimelineMaker:
    def __init__(self, timeline: Timeline) -> None:
        self.timeline, self._figures = timeline, Figures()
        self._points: dict[int, tuple[int, int]] = {}  # Tokens and spawns so far, by active time.
        self._clock = self._stopped_at = 0

    def note_figures(self, clock: int, figures: Figures) -> None:
        self._clock, self._figures = clock, figures
        self._points[clock] = figures.tokens, figures.spawns

    def note_decision(self, at: int, decision: e.Decision) -> None:
        """Call this before noting the figures with what the request added."""
        line = self.timeline
        line.decisions += 1
        for finding in decision.findings:
            if finding.limit in LIMITS and not (line.stop or (finding.verdict == "WARN" and line.warn)):
                words = cards.describe(finding)
                first = FirstVerdict(timestamp(at), line.decisions, finding.limit, words, *self._figures.as_shown())
                if finding.verdict == "STOP":
                    line.stop, self._stopped_at = first, self._clock
                else:
                    line.warn = first

    def finish(self) -> Timeline:
        line, points = self.timeline, self._points or {0: (0, 0)}
        line.spawns, line.tokens, line.usd, line.assumed_usd = self._figures.as_shown()
        first, span = min(points), max(points) - min(points) + 1
        line.activity, before = [0] * SLOTS, 0
        for clock, (tokens, spawns) in points.items():
            total = tokens if line.tokens else spawns
            line.activity[(clock - first) * SLOTS // span] += total - before
            before = total
        if line.stop:
            line.stop_slot = max(0, self._stopped_at - first) * SLOTS // span
        return line
