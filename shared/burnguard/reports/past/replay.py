"""Where a policy would have stopped the sessions in the user's history, and what was spent after that."""

from burnguard import hosts
from burnguard.breaker.limits import local_compute, plan, repeat, unattended
from burnguard.breaker.state import State
from burnguard.policy import Policy
from burnguard.report_base import Report
from burnguard.reports.past.events import HistoryEvents
from burnguard.reports.replay import Timeline, Trial
from burnguard.usage.transcripts import Progress

_REPORT_EVERY = 2000


class SpentAfterStop(Report):
    spawns: int = 0
    tokens: int = 0
    usd: float = 0


class HistoryReplay(Report):
    session_count: int
    stopped: int
    warned: int  # And not stopped.
    usd: float
    after_stop: SpentAfterStop
    sessions: list[Timeline]  # Those with a STOP, the costliest remainder first; then the warned; then the rest.
    not_replayed: dict[str, str]  # Limits, and why.
    warnings: list[str]


def run_history(history: HistoryEvents, policy: Policy, progress: Progress | None = None) -> Trial:
    trial, state = Trial(policy), State()
    for number, (at, event) in enumerate(history.events):
        trial.feed(state, at, (event,))
        if progress and not number % _REPORT_EVERY:
            progress(number, len(history.events))
    return trial


def replay_history(history: HistoryEvents, policy: Policy, progress: Progress | None = None) -> HistoryReplay:
    timelines = run_history(history, policy, progress).timelines()
    timelines.sort(
        key=lambda t: (bool(t.stop), spent_after_stop(t).usd, spent_after_stop(t).tokens, bool(t.warn), t.usd),
        reverse=True,
    )
    remainders = [spent_after_stop(timeline) for timeline in timelines if timeline.stop]
    total = SpentAfterStop(
        sum(r.spawns for r in remainders), sum(r.tokens for r in remainders), sum(r.usd for r in remainders)
    )
    warned = sum(bool(timeline.warn and not timeline.stop) for timeline in timelines)
    spent = sum(timeline.usd for timeline in timelines)
    return HistoryReplay(
        len(timelines), len(remainders), warned, spent, total, timelines, not_replayed(history), history.warnings
    )


def spent_after_stop(timeline: Timeline) -> SpentAfterStop:
    stop = timeline.stop
    return (
        SpentAfterStop(timeline.spawns - stop.spawns, timeline.tokens - stop.tokens, timeline.usd - stop.usd)
        if stop
        else SpentAfterStop()
    )


def not_replayed(history: HistoryEvents) -> dict[str, str]:
    reasons = {local_compute.CONCURRENT.threshold: "transcripts do not show calls in flight"}
    kept = {host.name: host.history for host in hosts.manifests() if host.history}
    if lacking := [host for host in history.hosts if not kept[host].has_plan_windows]:
        reasons[plan.PERCENT.name] = f"no plan figures in the transcripts of {', '.join(lacking)}"
    if lacking := [host for host in history.hosts if not kept[host].has_tool_calls]:
        reasons[repeat.NAME] = f"calls are not compared for {', '.join(lacking)}"
        reasons[unattended.NAME] = f"every prompt counts as typed for {', '.join(lacking)}"
    return reasons
