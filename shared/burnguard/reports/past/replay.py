"""Where a policy would have stopped the sessions in the user's history, and what that would have prevented."""

from burnguard.breaker.limits import local_compute, plan, repeat, unattended
from burnguard.policy import Policy
from burnguard.report_base import Report
from burnguard.reports.common import whole_usd
from burnguard.reports.past.enforcing import PastSession, Prevented, Protection, ProtectionOf, enforce
from burnguard.reports.past.events import HistoryEvents
from burnguard.usage.transcripts import Progress, histories


class HistoryReplay(Report):
    session_count: int
    stopped: int  # Sessions with a STOP.
    halted: int  # Those of them in which an agent would have been halted. In the others it could go on.
    warned: int  # Sessions with a WARN and no STOP.
    unprotected: int  # Sessions that burn's hooks would not have seen.
    usd: float
    assumed_usd: float
    after_stop: Prevented
    sessions: list[PastSession]  # The stopped ones, by what that would have prevented; then the warned; then the rest.
    not_replayed: dict[str, str]  # The limits that could not be replayed, each with the reason.
    mode: str  # The policy's. The replay enforces, whatever it is.
    assumes_wiring: bool
    warnings: list[str]


def replay_history(
    history: HistoryEvents, policy: Policy, protection_of: ProtectionOf | None = None, progress: Progress | None = None
) -> HistoryReplay:
    """Without `protection_of`, every host is taken to be wired as `burn init` would wire it today."""
    sessions = enforce(history, policy, protection_of or (lambda host, folder: Protection()), progress)
    prevented = [session.after_stop for session in sessions if session.after_stop]
    return HistoryReplay(
        session_count=len(sessions),
        stopped=len(prevented),
        halted=sum(session.effect == "halted" for session in sessions),
        warned=sum(bool(session.warn and not session.stop) for session in sessions),
        unprotected=sum(bool(session.unprotected) for session in sessions),
        usd=sum(session.usd for session in sessions),
        assumed_usd=sum(session.assumed_usd for session in sessions),
        after_stop=Prevented(
            spawns=sum(each.spawns for each in prevented),
            tokens=sum(each.tokens for each in prevented),
            usd=sum(each.usd for each in prevented),
            assumed_usd=sum(each.assumed_usd for each in prevented),
        ),
        sessions=sorted(sessions, key=_importance, reverse=True),
        not_replayed=not_replayed(history),
        mode=policy.mode,
        assumes_wiring=protection_of is None,
        warnings=history.warnings,
    )


def _importance(session: PastSession) -> tuple[float, ...]:
    prevented = session.after_stop or Prevented()
    return bool(session.stop), whole_usd(prevented), prevented.tokens, bool(session.warn), whole_usd(session)


def not_replayed(history: HistoryEvents) -> dict[str, str]:
    reasons = {local_compute.CONCURRENT.threshold: "transcripts do not show calls in flight"}
    kept = histories()
    if lacking := [host for host in history.hosts if not kept[host].has_plan_windows]:
        reasons[plan.PERCENT.name] = f"no plan figures in the transcripts of {', '.join(lacking)}"
    if lacking := [host for host in history.hosts if not kept[host].has_tool_calls]:
        reasons[repeat.NAME] = f"calls are not compared for {', '.join(lacking)}"
        reasons[unattended.NAME] = f"every prompt counts as typed for {', '.join(lacking)}"
    return reasons
