"""Where a policy would have stopped the sessions in the user's history, and what was spent after that."""

from burnguard.breaker.limits import local_compute, plan, repeat, unattended
from burnguard.breaker.state import State
from burnguard.policy import Policy
from burnguard.report_base import Report
from burnguard.reports.common import whole_usd
from burnguard.reports.past.events import HistoryEvents
from burnguard.reports.replay import Timeline, Trial
from burnguard.usage.transcripts import Progress, histories

_EVENTS_PER_PROGRESS_REPORT = 2000


class SpentAfterStop(Report):
    spawns: int = 0
    tokens: int = 0
    usd: float = 0
    assumed_usd: float = 0


class HistoryReplay(Report):
    session_count: int
    stopped: int
    warned: int  # Sessions with a WARN and no STOP.
    usd: float
    assumed_usd: float
    after_stop: SpentAfterStop
    sessions: list[Timeline]  # The stopped ones, by what they spent afterwards; then the warned; then the rest.
    not_replayed: dict[str, str]  # The limits that could not be replayed, each with the reason.
    warnings: list[str]


def run_history(history: HistoryEvents, policy: Policy, progress: Progress | None = None) -> Trial:
    trial, state = Trial(policy), State()
    for number, (at, event) in enumerate(history.events):
        trial.feed(state, at, (event,))
        if progress and not number % _EVENTS_PER_PROGRESS_REPORT:
            progress(number, len(history.events))
    return trial


def replay_history(history: HistoryEvents, policy: Policy, progress: Progress | None = None) -> HistoryReplay:
    timelines = sorted(run_history(history, policy, progress).timelines(), key=_importance, reverse=True)
    remainders = [spent_after_stop(timeline) for timeline in timelines if timeline.stop]
    return HistoryReplay(
        session_count=len(timelines),
        stopped=len(remainders),
        warned=sum(bool(timeline.warn and not timeline.stop) for timeline in timelines),
        usd=sum(timeline.usd for timeline in timelines),
        assumed_usd=sum(timeline.assumed_usd for timeline in timelines),
        after_stop=SpentAfterStop(
            spawns=sum(each.spawns for each in remainders),
            tokens=sum(each.tokens for each in remainders),
            usd=sum(each.usd for each in remainders),
            assumed_usd=sum(each.assumed_usd for each in remainders),
        ),
        sessions=timelines,
        not_replayed=not_replayed(history),
        warnings=history.warnings,
    )


def spent_after_stop(timeline: Timeline) -> SpentAfterStop:
    if not (stop := timeline.stop):
        return SpentAfterStop()
    dollars = timeline.usd - stop.usd, timeline.assumed_usd - stop.assumed_usd
    return SpentAfterStop(timeline.spawns - stop.spawns, timeline.tokens - stop.tokens, *dollars)


def _importance(timeline: Timeline) -> tuple[float, ...]:
    remainder = spent_after_stop(timeline)
    return bool(timeline.stop), whole_usd(remainder), remainder.tokens, bool(timeline.warn), whole_usd(timeline)


def not_replayed(history: HistoryEvents) -> dict[str, str]:
    reasons = {local_compute.CONCURRENT.threshold: "transcripts do not show calls in flight"}
    kept = histories()
    if lacking := [host for host in history.hosts if not kept[host].has_plan_windows]:
        reasons[plan.PERCENT.name] = f"no plan figures in the transcripts of {', '.join(lacking)}"
    if lacking := [host for host in history.hosts if not kept[host].has_tool_calls]:
        reasons[repeat.NAME] = f"calls are not compared for {', '.join(lacking)}"
        reasons[unattended.NAME] = f"every prompt counts as typed for {', '.join(lacking)}"
    return reasons
