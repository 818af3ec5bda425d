"""Whether a `burn run` job goes on once its dollars or tokens are spent, and so when `burn run` is to end it.

A job that is refused, reports and tidies up is left to finish. These functions run in the fold.
"""

from typing import Literal

from burnguard import events as e
from burnguard.breaker import totals
from burnguard.breaker.context import running_job
from burnguard.breaker.pieces import Job, Overrun, Session
from burnguard.breaker.state import State

AT_ONCE_MS = 1000  # What happens within this time was already under way, as parallel calls are.
WIND_UP_MS = 5000  # The time that a job gets after several refusals at once.
_SEVERAL = 3  # Two responses are enough for a report.
_SPENDING = (totals.JOB_NANOS, totals.JOB_TOKENS)  # The names of these totals are those of their limits.


def note_decision(state: State, session: Session, record: e.Record, finding: e.Finding | None) -> None:
    if not session.job:
        return
    event, decision, now = record.event, record.decision, record.at
    if not (decision and isinstance(event, (*e.REQUESTS, e.PausePoint)) and (job := _job(state, session, now))):
        return
    if not any(each.refuses and each.limit in _SPENDING for each in decision.findings):
        job.overrun = None  # There is room for this request, or a person has made room.
        return
    overrun = job.overrun = job.overrun or Overrun(now)
    if decision.paused:
        _end_at(overrun, now, "paused")
    elif isinstance(event, e.REQUESTS):
        overrun.refusals += 1
        overrun.refused_at = overrun.refused_at or now
        if now - overrun.refused_at >= AT_ONCE_MS:
            _end_at(overrun, now, "asking")
        elif overrun.refusals >= _SEVERAL:
            _end_at(overrun, overrun.refused_at + WIND_UP_MS, "asking")


def note_usage(state: State, session: Session, usage: e.Usage, now: int) -> None:
    if not (session.job and (job := _job(state, session, now)) and is_spent(job)):
        return
    if job.overrun is None:
        job.overrun = Overrun(now)
    elif usage.source != "proxy" and not session.calls_in_flight:  # A call that burn admitted may finish.
        job.overrun.responses += 1
        if job.overrun.responses >= _SEVERAL:
            _end_at(job.overrun, job.overrun.since + AT_ONCE_MS, "spending")


def note_override(state: State, session: Session, override: e.Override, now: int) -> None:
    if set(override.limits).intersection(_SPENDING) and (job := _job(state, session, now)):
        job.overrun = None


def note_prompt(state: State, session: Session, prompt: e.Prompt, now: int) -> None:
    if prompt.person and prompt.project and not prompt.headless and (job := _job(state, session, now)):
        job.attended = True


def is_spent(job: Job) -> bool:
    caps = {totals.JOB_NANOS: job.allowance.nanos, totals.JOB_TOKENS: job.allowance.tokens}
    return any(cap is not None and job.spent.get(k, 0) - job.floors.get(k, 0) >= cap for k, cap in caps.items())


def why_to_end(job: Job, now: int) -> str:
    """What the job has done past its allowance, if it is to be ended now."""
    overrun, until = job.overrun, job.allowance.until
    is_due = overrun and overrun.cause and now >= overrun.ends_at and (until is None or now < until)
    return overrun.cause if overrun and is_due else ""


def _job(state: State, session: Session, now: int) -> Job | None:
    return state.edit(Job, "", session.job) if running_job(state, session, now) else None


def _end_at(overrun: Overrun, at: int, cause: Literal["asking", "spending", "paused"]) -> None:
    if not overrun.cause or at < overrun.ends_at:
        overrun.ends_at, overrun.cause = at, cause
