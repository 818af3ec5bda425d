"""Thresholds that leave room for the user's ordinary sessions, and for no more than that."""

import math
from collections import defaultdict
from typing import Any, NamedTuple

import msgspec

from burnguard import cards
from burnguard.events import DAY, NANOS_PER_USD
from burnguard.policy import Policy, Thresholds
from burnguard.reports.history import Data, local_time
from burnguard.reports.past.events import HistoryEvents
from burnguard.reports.past.replay import not_replayed, run
from burnguard.usage.scan import Progress

ENOUGH = 5  # Sessions that show a figure. With fewer, its levels stay.
OUTLIER = 3  # Times the figure that nine sessions in ten stay within.
HEADROOM = 1.5


class _Rule(NamedTuple):
    warn: str
    stop: str
    lowest: float  # However quiet the past was, a STOP below this would catch ordinary work.
    least: int = 1  # The smallest figure that counts as showing it.
    highest: float = math.inf


_RULES = {
    "spawnRate": _Rule("warn", "stop", 10),
    "fanout": _Rule("warn", "stop", 20),
    "depth": _Rule("warn", "stop", 3),
    "sustained": _Rule("warnTokens", "stopTokens", 500_000_000),
    "unattended": _Rule("warnUsd", "stopUsd", 15),
    "repeat": _Rule("warn", "stop", 10, least=2, highest=40),
    "compaction": _Rule("warn", "stop", 5),
    "sessions": _Rule("warn", "stop", 20),
}


class Levels(Data):
    warn: float | None
    stop: float | None


class Stopped(Data):
    session: str
    project: str
    began: str
    peak: float


class Proposal(Data):
    limit: str
    sessions: int  # That show this figure.
    ordinary: float | None  # The highest that is no outlier. None with too few sessions.
    now: Levels
    proposed: Levels
    stopped_now: int
    would_stop: list[Stopped]  # The highest first.


class Calibration(Data):
    session_count: int
    proposals: list[Proposal]
    thresholds: dict[str, dict[str, float | None]]  # The keys that would change, as the policy spells them.
    not_replayed: dict[str, str]
    warnings: list[str]
    written: bool = False


def calibrate(history: HistoryEvents, policy: Policy, progress: Progress | None = None) -> Calibration:
    levels = msgspec.to_builtins(policy.thresholds)
    trial = run(history, _measuring(levels), progress)
    projects = {line.id: line.project for line in trial.timelines()}
    began = {event.session: at for at, event in reversed(history.events)}
    report = Calibration(len(projects), [], {}, not_replayed(history), history.warnings)
    for limit, rule in _RULES.items():
        peaks = {id: cards.figure(limit, n) for id, n in trial.peaks.get(limit, {}).items()}
        samples: dict[object, float] = defaultdict(float)
        for id, peak in peaks.items():  # One storm is many sessions, which would make it look ordinary.
            key = began[id] // DAY if limit == "sessions" else id
            samples[key] = max(samples[key], peak)
        ordinary, now = _ordinary(sorted(samples.values())), Levels(levels[limit][rule.warn], levels[limit][rule.stop])
        new = now if ordinary is None or now.stop is None else _propose(limit, ordinary, now)
        stopped = [
            Stopped(id, projects[id], local_time(began[id]), peak)
            for id, peak in sorted(peaks.items(), key=lambda each: -each[1])
            if new.stop and peak >= new.stop
        ]
        stopped_now = sum(peak >= now.stop for peak in peaks.values()) if now.stop else 0
        report.proposals.append(Proposal(limit, len(peaks), ordinary, now, new, stopped_now, stopped))
        if new != now:
            report.thresholds[limit] = {rule.warn: new.warn, rule.stop: new.stop}
    return report


def _measuring(levels: dict[str, Any]) -> Policy:
    """It warns of every figure, so that the trial notes each one's peak."""
    lowest = {limit: 1 / NANOS_PER_USD if limit == "unattended" else rule.least for limit, rule in _RULES.items()}
    probes = {limit: levels[limit] | {rule.warn: lowest[limit], rule.stop: None} for limit, rule in _RULES.items()}
    return Policy(thresholds=msgspec.convert(probes, Thresholds))


def _ordinary(peaks: list[float]) -> float | None:
    if len(peaks) < ENOUGH:
        return None
    usual = peaks[len(peaks) * 9 // 10 - 1]
    return max(peak for peak in peaks if peak <= usual * OUTLIER)


def _propose(limit: str, ordinary: float, now: Levels) -> Levels:
    rule = _RULES[limit]
    stop = min(max(rule.lowest, _above(ordinary if limit == "depth" else ordinary * HEADROOM)), rule.highest)
    warn = min(max(_above(ordinary), int(stop // 2)), stop - 1)
    return Levels(now.warn and warn, stop)


def _above(figure: float) -> int:
    """The next whole number with two significant digits."""
    step: int = 10 ** max(0, len(str(int(figure))) - 2)
    return (int(figure) // step + 1) * step
