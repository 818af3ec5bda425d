"""`burn status`, laid out for 80 columns."""

import shlex
from collections import defaultdict
from collections.abc import Iterator

from rich.console import RenderableType, group
from rich.padding import Padding
from rich.text import Text

from burnguard import cards
from burnguard.breaker.limits import depth, fanout, run_allowance, session_budget, spawn_rate, sustained
from burnguard.breaker.limits.schema import Limit
from burnguard.commands._common import COLOURS, table
from burnguard.events import NANOS_PER_USD
from burnguard.gateway.status import SessionStatus
from burnguard.reports.common import ASSUMED_PRICES, whole_usd
from burnguard.reports.status import Status
from burnguard.text import count, dollars, plain

_COLUMNS = ["Session", "Project", "Verdict", "Spawns", "Rate", "Depth", "Tokens", "USD"]


@group()
def view(status: Status, mode: str, *, detail: bool) -> Iterator[RenderableType]:
    yield mode
    for warning in status.warnings:
        yield Text(f"Warning: {plain(warning)}", COLOURS["WARN"])
    for id in status.stopped_by_hand:
        yield Text(plain(f"Stopped by hand: {f'session {id}' if id else 'every session'}"), COLOURS["STOP"])
        yield plain(f"  To go on: burn resume {shlex.quote(id) if id else '--all'}")
    for lifted in status.overrides:
        what = f"{', '.join(lifted.limits) or 'everything'} for {lifted.session or 'every session'}"
        yield plain(f"Lifted{' once' if lifted.how == 'once' else ''} until {lifted.until}: {what}")
    if not status.sessions:
        yield "\nNo sessions yet. Start with `burn init`, `burn proxy` or `burn demo`."
        return
    names = _short_names([session.id for session in status.sessions])
    yield ""
    yield table(_COLUMNS, (_row(names[session.id], session) for session in status.sessions), right=_COLUMNS[3:])
    if (more := status.session_count - len(status.sessions)) and not detail:
        yield f"and {more:,} older: burn status --all"
    if any(session.assumed_usd for session in status.sessions):
        yield ASSUMED_PRICES
    if notes := [note for session in status.sessions for note in _notes(names[session.id], session)]:
        yield ""
        yield from notes
    if detail:
        session = status.sessions[0]
        yield ""
        yield plain(f"{session.id}, seen by {', '.join(session.hosts)}, last at {session.last_seen}")
        yield _limits(session)
    yield ""
    rows = (
        [host, *("n/a" if c == "missing" else c for c in planes.values())] for host, planes in status.coverage.items()
    )
    yield table(["Coverage", "Spawns", "Depth", "Usage"], rows)
    for host in status.not_in_machine_totals:
        yield plain(f"{host}: the host's hooks count these calls toward the machine's totals.")
    yield from _blind_spots(status.sessions, names)


def _row(name: str, session: SessionStatus) -> list[str]:
    figures = {figure.limit: figure for figure in session.limits}

    def against(value: int | None, *limits: Limit) -> str:
        figure = next((figures[limit.name] for limit in limits if limit.name in figures), None)
        if value is None or figure is None:
            return "n/a" if value is None else count(value)
        return count(figure.value) + (f"/{count(figure.stop)}" if figure.stop else "")

    seen = session.tokens is not None or session.estimated_tokens
    tokens = against(0 if seen else None, run_allowance.TOKENS, session_budget.TOKENS, sustained.LIMIT)
    return [
        name,
        _cut(session.project or "-", 11),
        session.verdict,
        against(session.spawns, run_allowance.SPAWNS, fanout.LIMIT),
        against(session.spawns, spawn_rate.LIMIT) if run_allowance.SPAWNS.name not in figures else "-",
        against(session.depth, depth.LIMIT),
        f"~{tokens}" if session.estimated_tokens else tokens,
        _usd(session),
    ]


def _usd(session: SessionStatus) -> str:
    if session.usd is None and not session.assumed_usd:
        return "n/a"
    return dollars(whole_usd(session) * NANOS_PER_USD, assumed=bool(session.estimated_tokens or session.assumed_usd))


def _notes(name: str, session: SessionStatus) -> Iterator[RenderableType]:
    notes = [(finding, COLOURS[finding[:4]]) for finding in session.findings]
    if session.estimated_tokens:
        measured = "none" if session.tokens is None else count(session.tokens)
        notes.append((f"{count(session.estimated_tokens)} tokens estimated, {measured} measured", "dim"))
    if session.reserved_tokens:
        price = f" ({dollars(session.reserved_usd * NANOS_PER_USD)})" if session.reserved_usd else ""
        notes.append((f"{count(session.reserved_tokens)} tokens{price} reserved by calls in flight, not spent", "dim"))
    if session.calls_waiting:
        notes.append((f"Requests waiting for calls in flight: {count(session.calls_waiting)}", "dim"))
    if session.uncounted_calls:
        calls = ", ".join(f"{count(calls)} {kind}" for kind, calls in session.uncounted_calls.items())
        notes.append((f"Paid calls that are uncounted, since no usage was reported: {calls}", COLOURS["WARN"]))
    if session.unattributed:
        notes.append(("unattributed: no header or URL named this session", "dim"))
    if session.paused:
        notes.append(("It is paused until you lift the STOP or interrupt the agent.", COLOURS["STOP"]))
    if session.resume:
        notes.append((f"To go on: {session.resume}", ""))
    if notes:
        yield Text(plain(name), "bold")
    yield from (Padding.indent(Text(plain(text), style), 2) for text, style in notes)


def _limits(session: SessionStatus) -> RenderableType:
    rows = [[f.limit, *(cards.show_figure(f.limit, n) for n in (f.value, f.warn, f.stop))] for f in session.limits]
    for row, figure in zip(rows, session.limits, strict=True):
        row[1] = "~" * figure.assumed + row[1]
    return table(["Limit", "Now", "Warn", "Stop"], rows, right=["Now", "Warn", "Stop"])


def _blind_spots(sessions: list[SessionStatus], names: dict[str, str]) -> Iterator[RenderableType]:
    affected: dict[tuple[str, str], list[str]] = defaultdict(list)
    for session in sessions:
        for why in dict.fromkeys(session.cannot_fire.values()):
            limits = ", ".join(limit for limit, reason in session.cannot_fire.items() if reason == why)
            affected[limits, why].append(names[session.id])
    if affected:
        yield ""
        rows = ([*key, "all" if len(ids) == len(sessions) else ", ".join(ids)] for key, ids in sorted(affected.items()))
        yield table(["Cannot stop", "Why", "Sessions"], rows)


def _short_names(ids: list[str]) -> dict[str, str]:
    """Each id cut to a prefix that tells it from the others."""
    width = next(n for n in range(15, 2000) if len({_cut(id, n) for id in ids}) == len(ids))
    return {id: _cut(id, width) for id in ids}


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 1]}…"
