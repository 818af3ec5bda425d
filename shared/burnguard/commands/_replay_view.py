"""Trials of a policy in words: for `burn replay`, and the few lines of it in `burn init`."""

import click
from msgspec.structs import replace

from burnguard.breaker.limits import LIMITS
from burnguard.commands._history import progress_bar
from burnguard.commands._wiring import say
from burnguard.commands.enforce import set_mode
from burnguard.errors import BurnError
from burnguard.events import DAY
from burnguard.gateway import Gateway
from burnguard.policy import Budget
from burnguard.reports.common import money, price_note, whole_usd
from burnguard.reports.past.events import read_history
from burnguard.reports.past.replay import HistoryReplay, SpentAfterStop, replay_history, spent_after_stop
from burnguard.reports.replay import Timeline
from burnguard.text import count, plain

SHOWN = 10
_BARS = "▁▂▃▄▅▆▇█"
_GLANCE_DAYS = 30
_GLANCE_BYTES = 150 << 20  # About two seconds' worth.


def show(timelines: list[Timeline]) -> None:
    for line in timelines:
        _timeline(line)
    stopped, warned = sum(bool(t.stop) for t in timelines), sum(bool(t.warn and not t.stop) for t in timelines)
    click.echo(_tally(len(timelines), stopped, warned))


def show_past(past: HistoryReplay) -> None:
    if not past.session_count:
        click.echo("Found no sessions to replay.")
        return
    marked = [line for line in past.sessions if line.stop or line.warn]
    for line in marked[:SHOWN]:
        _timeline(line)
    click.echo(f"and {len(marked) - SHOWN:,} more, in --json\n" if marked[SHOWN:] else "", nl=bool(marked))
    click.echo(_tally(past.session_count, past.stopped, past.warned))
    if past.stopped:
        say(f"After those STOPs: {_spent(past.after_stop)}, of {money(past)} in all. {price_note(past)}")
    show_limits(past.not_replayed)


def show_limits(not_replayed: dict[str, str]) -> None:
    click.echo("\nWhat transcripts cannot show:")
    for limit, why in not_replayed.items():
        say(f"  - {limit}: {why}")


def offer(gateway: Gateway) -> None:
    """The newest sessions only, so that it never holds `init` up."""
    policy, warning = gateway.user_policy()
    policy = replace(policy, budget=Budget())  # The question is about the thresholds, and caps hold anyway.
    try:
        with progress_bar() as progress:
            since = gateway.clock() - _GLANCE_DAYS * DAY
            history = read_history(policy, progress=progress, since=since, most_bytes=_GLANCE_BYTES)
        past = replay_history(history, policy)
    except (KeyboardInterrupt, BurnError, OSError):
        return  # The wiring is done, and this was only a preview.
    if not past.session_count:
        return
    click.echo()
    latest = f"{past.session_count:,} session{'s' * (past.session_count > 1)}"
    say(f"The limits on runaways would have stopped {past.stopped or 'none'} of your latest {latest}.")
    for line in past.sessions[:3]:
        if line.stop:
            where = f"{line.stop.at[:10]} {line.project[:20]}"
            say(f"  - {where}: {LIMITS[line.stop.limit].title}, then {_spent(spent_after_stop(line))} more")
    say("`burn replay --history` shows it all; `burn policy calibrate` fits the limits.")
    if policy.mode == "shadow" and not warning and click.confirm("Stop runaways from now on?", default=False):
        set_mode(gateway, "enforce")


def sparkline(line: Timeline) -> str:
    peak = max(*line.activity, 1)
    return "".join(_BARS[-(-max(amount, 0) * (len(_BARS) - 1) // peak)] for amount in line.activity)


def _timeline(line: Timeline) -> None:
    project = f" ({line.project})" if line.project else ""
    click.echo(plain(f"{line.id}{project}"))
    click.echo(f"  {sparkline(line)}  {count(line.spawns)} spawns, {count(line.tokens)} tokens")
    if line.stop_slot is not None:
        click.echo(f"  {' ' * line.stop_slot}^ STOP")
    for verdict, mark in (("WARN", line.warn), ("STOP", line.stop)):
        if mark:
            click.echo(f"  {verdict} at decision {mark.decision:,} of {line.decisions:,}, {mark.at}")
            say(f"    {mark.message}")
    if line.stop:
        rest = spent_after_stop(line)
        click.echo(f"  From there on: {_spent(rest)}{' at list prices' * bool(whole_usd(rest))}")


def _spent(rest: SpentAfterStop) -> str:
    return f"{count(rest.spawns)} spawns, {count(rest.tokens)} tokens" + (f", {money(rest)}" if whole_usd(rest) else "")


def _tally(sessions: int, stopped: int, warned: int) -> str:
    return f"Of {sessions:,} sessions, {stopped:,} would have been stopped and {warned:,} only warned."
