"""The status line. The worker serves it after every message, so it reads only what is new."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from typing import Annotated, Any

from msgspec import Meta, Struct, convert

from burnguard import cards
from burnguard.breaker import fold, plans, standing
from burnguard.breaker.charges import key_of
from burnguard.breaker.gauges import Panel
from burnguard.breaker.pieces import Charge, PlanWindow, PlanWindows, Session
from burnguard.breaker.state import State
from burnguard.errors import BurnError
from burnguard.events import MINUTE, PlanUsage, Verdict, new_id
from burnguard.gateway.batch import local_midnight
from burnguard.guards.project import checkout
from burnguard.hook.contract import Reply, Request
from burnguard.limits import LIMITS
from burnguard.policy import Policy
from burnguard.reports.history import Data, has_journal, money, usd
from burnguard.reports.pace import Forecast, Rate, pace, readings
from burnguard.store.lock import Busy
from burnguard.text import count, duration, plain
from burnguard.tool_calls import payloads
from burnguard.usage.prices import price_of
from burnguard.usage.recent import SWEEP_MS, RecentActivity, recent_usage
from burnguard.usage.records import Count
from burnguard.usage.rewrites import write_price
from burnguard.usage.sessions import SessionLocation, find_session
from burnguard.usage.transcripts import reader

PATIENCE = 0.5  # Seconds of backlog that a line waits for. The worker reads the rest afterwards.
_UNRECORDED = 8
_SPANS = {"five_hour": "5h", "seven_day": "7d"}
_COLOURS = {"WARN": "\x1b[33m", "STOP": "\x1b[1;31m"}
_sweeping: dict[object, Iterator[None]] = {}


class Nearest(Data):
    limit: str
    value: float
    stop: float | None
    verdict: Verdict
    blocked: bool


class Figures(Data):
    session: str
    per_minute: Rate | None  # None while a long transcript is still being read.
    context_tokens: int | None
    rewrites_today_usd: float | None  # Of every session.
    rewrites_complete: bool
    watched: bool  # A hook or the proxy sees this session.
    nearest_limit: Nearest | None
    forecast: Forecast | None


class _Window(Struct):
    used_percentage: Annotated[float, Meta(ge=0, le=10_000)]
    resets_at: Annotated[float, Meta(ge=0, le=10**11)] | None = None


class _Sent(Struct):
    input_tokens: Count = 0
    cache_creation_input_tokens: Count = 0
    cache_read_input_tokens: Count = 0


class _Context(Struct):
    current_usage: _Sent | None = None


class _Workspace(Struct):
    project_dir: str | None = None


class _Payload(Struct):
    session_id: str | None = None
    transcript_path: str | None = None
    workspace: _Workspace | None = None
    context_window: _Context | None = None
    rate_limits: dict[str, Any] | None = None


def serve(request: Request) -> Reply:
    """A host shows nothing of a command that fails, so an error is the line."""
    try:
        text = line(figures(request), colour=not request.env.get("NO_COLOR"))
    except (BurnError, OSError) as error:
        text = f"burn: {plain(str(error))}"
    return Reply(f"{text}\n".encode())


def figures(request: Request, name: str = "") -> Figures:
    """Of the session that the payload names, or else of the one that `find_session` does."""
    gateway, given = request.gateway, _parsed(request.payload)
    now, deadline = gateway.clock(), time.monotonic() + PATIENCE
    if given.transcript_path and "\0" not in given.transcript_path:
        location = SessionLocation("claude", os.path.join(request.cwd, given.transcript_path))
    else:
        location = SessionLocation("claude", "") if given.session_id else find_session(name, request.env)
    id = given.session_id or reader(location.host).name(location.root)
    policy = gateway.policy(checkout((given.workspace and given.workspace.project_dir) or request.cwd))
    seen = _activity(request, location, now, deadline) if location.root else RecentActivity([], [], None, False)
    complete = _sweep(request, now, deadline) and not seen.more
    windows, watched, nearest = _standing(request, location.host, id, seen, policy, now)
    answered = max((response.at for response in seen.responses), default=0)
    news = [each for each in _reported(given, now) if _is_current(each, windows.get(each.window), answered)]
    if news and gateway.try_submit(news):
        windows, watched, nearest = _standing(request, location.host, id, seen, policy, now)
    paced = pace(id, seen.responses, [*readings(windows), *seen.plans], policy, now)
    sent = given.context_window and given.context_window.current_usage
    context = sent and sent.input_tokens + sent.cache_creation_input_tokens + sent.cache_read_input_tokens
    rewritten = recent_usage(gateway.home).rewrites(local_midnight(now))
    return Figures(
        session=id,
        per_minute=None if seen.more else paced.per_minute,
        context_tokens=context or (seen.last.context if seen.last and not seen.more else None),
        rewrites_today_usd=usd(write_price(response, policy) for response in rewritten),
        rewrites_complete=complete,
        watched=watched,
        nearest_limit=nearest,
        forecast=next((each for each in paced.plan if each.minutes_to_limit == paced.minutes_to_limit), None)
        if paced.minutes_to_limit is not None
        else None,
    )


def line(found: Figures, *, colour: bool) -> str:
    rewrites = money(found.rewrites_today_usd) + "+" * (not found.rewrites_complete)
    parts = [
        f"burn {count(found.per_minute.tokens)}/min" if found.per_minute else "burn reading…",
        found.context_tokens and f"ctx {count(found.context_tokens)}",
        f"rewrites {rewrites}",
        _limit(found.nearest_limit, colour) if found.nearest_limit else not found.watched and "no hooks seen",
    ]
    if forecast := found.forecast:
        left = f" in {duration(max(1, round(forecast.minutes_to_limit or 0)) * MINUTE)}" * (forecast.percent < 100)
        parts.append(f"{_SPANS.get(forecast.window) or plain(forecast.window)} full{left}")
    return " · ".join(part for part in parts if isinstance(part, str))


def _limit(near: Nearest, colour: bool) -> str:
    shown = (cards.show_figure(near.limit, n).removesuffix(".00") for n in (near.value, near.stop) if n is not None)
    text = f"{near.limit} {'/'.join(shown)}"
    if near.verdict == "OK":
        return text
    text = f"{near.verdict}{' (not refused)' * (near.verdict == 'STOP' and not near.blocked)} {text}"
    return f"{_COLOURS[near.verdict]}{text}\x1b[0m" if colour else text


def _parsed(payload: bytes) -> _Payload:
    try:
        return convert(payloads.parse(payload), _Payload) if payload.strip() else _Payload()
    except (ValueError, RecursionError) as error:
        raise BurnError(f"stdin is not Claude Code's status JSON: {error}") from None


def _activity(request: Request, location: SessionLocation, now: int, deadline: float) -> RecentActivity:
    follower, later = recent_usage(request.gateway.home), request.later

    def rest() -> Iterator[None]:
        while follower.activity(location, now).more:
            yield

    while (seen := follower.activity(location, now)).more:
        if later and time.monotonic() > deadline:
            later(f"statusline {location.root}", rest(), 0)
            break
    return seen


def _sweep(request: Request, now: int, deadline: float) -> bool:
    """Keep the other sessions' rewrites up to date, and return whether today's have all been read once."""
    follower, midnight = recent_usage(request.gateway.home), local_midnight(now)
    known, later = follower.swept_at() >= midnight, request.later
    if abs(now - follower.swept_at()) < SWEEP_MS or follower in _sweeping:
        return known

    def steps() -> Iterator[None]:
        try:
            yield from follower.sweep(request.env, midnight, now)
        finally:
            _sweeping.pop(follower, None)

    _sweeping[follower] = sweep = steps()
    if later is None or not known:
        for _ in sweep:
            if later and time.monotonic() > deadline:
                break
        else:
            return True
    if later is not None:
        later("rewrites", sweep, 0)
    return known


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
        owed = sum(
            price_of(r, policy) or 0 for r in since_typed if not state.get(Charge, id, key_of("transcript", r.id))
        )
        session.nanos, session.unattended_nanos = session.nanos + owed, session.unattended_nanos + owed
        panel = Panel(state, id, session, policy, now, local_midnight(now))
        return windows, bool(session.doors), _nearest(panel) if session.doors else None

    if not has_journal(request.gateway.home):
        return {}, False, None
    # The gateway's own state is warm, where a private copy would take longer than all the rest.
    with suppress(Busy, OSError), request.gateway.exclusive(0.02) as view:
        return ask(view.state)
    return request.gateway.read(ask)


def _nearest(panel: Panel) -> Nearest | None:
    decision = standing.standing(panel)
    if decision.findings:
        worst = decision.findings[0]
        limit, value, stop = worst.limit, worst.value, worst.threshold or None
    else:
        # Depth is left out: one sub-agent would put it a third of the way to its limit for good.
        gauges = [each for each in standing.gauges(panel) if each.stop and each.limit != "depth"]
        if not gauges:
            return None
        gauge = max(gauges, key=lambda each: (each.value / (each.stop or 1), LIMITS[each.limit].scale))
        limit, value, stop = gauge.limit, gauge.value, gauge.stop
    level = stop and cards.figure(limit, stop)
    return Nearest(limit, cards.figure(limit, value), level, decision.verdict, decision.blocked)


def _reported(given: _Payload, now: int) -> Iterator[PlanUsage]:
    for name, value in (given.rate_limits or {}).items():
        with suppress(ValueError):  # The host may add other things here.
            window = convert(value, _Window)
            resets = round(window.resets_at * 1000) if window.resets_at else None
            if resets is None or resets > now:
                yield PlanUsage(name[:100], window.used_percentage, resets, now, host="claude", id=new_id())


def _is_current(reading: PlanUsage, known: PlanWindow | None, answered: int) -> bool:
    """An idle session goes on reporting the figures of its last response, long after others have used more."""
    if known is None or answered > known.readings[-1][0]:
        return True
    later = (reading.resets_at or 0) - (known.resets_at or 0)
    return later > 0 if abs(later) > plans.SAME_RESET_MS else reading.percent > known.readings[-1][1]
