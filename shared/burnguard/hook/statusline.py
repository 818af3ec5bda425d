"""Gathers the status line's figures. A host asks for them after every message, so only what is new is read."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy

from msgspec import Struct

from burnguard import hosts
from burnguard.breaker import fold
from burnguard.breaker.charges import key_of
from burnguard.breaker.context import SessionContext
from burnguard.breaker.limits.plan import SAME_RESET_MS
from burnguard.breaker.pieces import Charge, PlanWindow, PlanWindows, Session
from burnguard.breaker.state import State
from burnguard.errors import BurnError
from burnguard.events import PlanUsage, new_id
from burnguard.gateway.batch import local_starts
from burnguard.guards.project import checkout
from burnguard.hook.contract import Reply, Request
from burnguard.policy import Policy
from burnguard.reports.common import add_up, has_journal
from burnguard.reports.pace import pace, readings
from burnguard.reports.statusline import Figures, Nearest, line, nearest_limit
from burnguard.store.lock import Busy
from burnguard.text import plain
from burnguard.tool_calls import payloads
from burnguard.usage.prices import price_of
from burnguard.usage.recent import RecentActivity, recent_usage
from burnguard.usage.rewrites import lost_price
from burnguard.usage.sessions import find_session
from burnguard.usage.transcripts import Transcript

PATIENCE = 0.5  # Seconds of backlog that a line waits for. The worker reads the rest afterwards.
_UNRECORDED = 8  # How many of the newest responses a hook may not have recorded yet.


class ReportedWindow(Struct, frozen=True):
    """How much of a subscription's window is used."""

    name: str
    percent: float
    resets_at: int | None  # In milliseconds.


class HostStatus(Struct, frozen=True):
    """What a host tells its status line. The function `read` in its `statusline` module makes this from the JSON."""

    session: str = ""
    transcript: str = ""
    project: str = ""
    context_tokens: int = 0
    windows: Sequence[ReportedWindow] = ()


def serve(request: Request) -> Reply:
    """A host shows nothing of a command that fails, so an error is printed as the line itself."""
    try:
        text = line(figures(request), colour=not request.env.get("NO_COLOR"))
    except (BurnError, OSError) as error:
        text = f"burn: {plain(str(error))}"
    return Reply(f"{text}\n".encode())


def figures(request: Request, name: str = "") -> Figures:
    """The figures of the session that the payload names. With no payload, `name` is looked up as `burn why` does."""
    gateway = request.gateway
    host, given = _read_input(request)
    now, deadline = gateway.clock(), time.monotonic() + PATIENCE
    if given.transcript and "\0" not in given.transcript:
        root = Transcript(host, os.path.join(request.cwd, given.transcript))
    else:
        root = Transcript(host, "") if given.session else find_session(name, request.env)
    id = given.session or root.name()
    policy = gateway.policy(checkout(given.project or request.cwd))
    recent, midnight = recent_usage(gateway.home), local_starts(now).day
    seen = recent.activity(root, now, deadline, request.later) if root.path else RecentActivity([], [], None, False)
    complete = recent.sweep_if_due(request.env, midnight, now, deadline, request.later) and not seen.more
    windows, watched, nearest = _standing(request, root.host, id, seen, policy, now)
    answered = max((response.at for response in seen.responses), default=0)
    news = [each for each in _plan_readings(host, given, now) if _is_current(each, windows.get(each.window), answered)]
    if news and gateway.try_submit(news):
        windows, watched, nearest = _standing(request, root.host, id, seen, policy, now)
    paced = pace(id, seen.responses, [*readings(windows), *seen.plans], policy, now)
    rewritten = add_up(lost_price(response, policy) for response in recent.rewrites(midnight))
    soonest = (each for each in paced.plan if each.minutes_to_limit == paced.minutes_to_limit)
    return Figures(
        session=id,
        per_minute=None if seen.more else paced.per_minute,
        context_tokens=given.context_tokens or (seen.last.context if seen.last and not seen.more else None),
        rewrites_today_usd=rewritten.usd,
        rewrites_today_assumed_usd=rewritten.assumed_usd,
        rewrites_complete=complete,
        watched=watched,
        nearest_limit=nearest,
        forecast=None if paced.minutes_to_limit is None else next(soonest, None),
    )


def _read_input(request: Request) -> tuple[str, HostStatus]:
    """The host that runs this command, and what it has sent. An argument may name the host."""
    candidates = [host for host in hosts.manifests() if host.has_status_line]
    host = next((each for each in candidates if each.name in request.args), candidates[0])
    if not request.payload.strip():
        return host.name, HostStatus()
    try:
        return host.name, hosts.load(host.name, "statusline").read(payloads.parse(request.payload))
    except (ValueError, RecursionError) as error:
        raise BurnError(f"stdin is not {host.title}'s status JSON: {error}") from None


def _standing(
    request: Request, host: str, id: str, seen: RecentActivity, policy: Policy, now: int
) -> tuple[dict[str, PlanWindow], bool, Nearest | None]:
    def ask(state: State) -> tuple[dict[str, PlanWindow], bool, Nearest | None]:
        windows = {
            name: copy(each) for name, each in (state.get(PlanWindows, "", host) or PlanWindows()).windows.items()
        }
        session = copy(state.get(Session, id) or Session())
        fold.run_clock(session, now)
        # The line is drawn before a hook has recorded the turn's last response.
        since_typed = (each for each in seen.responses[-_UNRECORDED:] if each.at >= session.attended_at)
        unrecorded = sum(
            price_of(r, policy).nanos or 0 for r in since_typed if not state.get(Charge, id, key_of("transcript", r.id))
        )
        session.nanos, session.unattended_nanos = session.nanos + unrecorded, session.unattended_nanos + unrecorded
        context = SessionContext(state, id, session, policy, now, local_starts(now))
        return windows, bool(session.hosts), nearest_limit(context) if session.hosts else None

    if not has_journal(request.gateway.home):
        return {}, False, None
    # The gateway's own state is warm, where a private copy would take longer than all the rest.
    with suppress(Busy, OSError), request.gateway.exclusive(0.02) as view:
        return ask(view.state)
    return request.gateway.read(ask)


def _plan_readings(host: str, given: HostStatus, now: int) -> Iterator[PlanUsage]:
    for window in given.windows:
        if window.resets_at is None or window.resets_at > now:
            yield PlanUsage(window.name[:100], window.percent, window.resets_at, now, host=host, id=new_id())


def _is_current(reading: PlanUsage, known: PlanWindow | None, answered: int) -> bool:
    """An idle session goes on reporting the figures of its last response, long after others have used more."""
    if known is None or answered > known.readings[-1][0]:
        return True
    later = (reading.resets_at or 0) - (known.resets_at or 0)
    return later > 0 if abs(later) > SAME_RESET_MS else reading.percent > known.readings[-1][1]
