"""`burn why` over many sessions. Each is read and added up by itself, so memory does not grow with the history."""

from array import array
from collections.abc import Iterator
from functools import partial

from msgspec import Struct

from burnguard.policy import Policy
from burnguard.reports import breakdown, savings
from burnguard.reports.breakdown import Amount, Sum, Tally
from burnguard.reports.common import gap_warning, local_time, whole_usd
from burnguard.reports.savings import NextStep, Savings
from burnguard.reports.why import METHOD, Analysis, Explanation, best_step
from burnguard.text import plural
from burnguard.usage import price_table
from burnguard.usage.sessions import ListedSession, list_sessions, read_transcripts
from burnguard.usage.transcripts import Progress
from burnguard.usage.unread import Unread, warnings_about
from burnguard.usage.workers import in_parallel


class SessionRow(Amount):
    id: str
    host: str
    project: str
    last_at: str
    turns: int
    next_step: NextStep | None


class WhyAllReport(Explanation):
    since: str | None
    sessions: list[SessionRow]  # The costliest first.


class _Summary(Struct):
    row: SessionRow | None = None  # None if it used nothing in the period.
    tally: Tally = {}
    savings: Savings = {}
    unpriced: int = 0
    gaps: int = 0
    unread: list[Unread] = []
    times: bytes = b""  # Of the root agent's responses, as an array. A copy of a response keeps its time.


def why_all(
    policy: Policy,
    warnings: list[str],
    since: int,
    progress: Progress | None = None,
) -> WhyAllReport:
    tally: Tally = {}
    saved: Savings = {}
    rows, unpriced, gaps, unread = [], 0, 0, list[Unread]()
    for summary in _read_all(list_sessions(since=since, unread=unread), policy, since, progress):
        for key, cell in summary.tally.items():
            tally[key] = tally.get(key, Sum()) + cell
        savings.add_to(saved, summary.savings)
        rows += [summary.row] if summary.row else []
        unread += summary.unread
        unpriced, gaps = unpriced + summary.unpriced, gaps + bool(summary.gaps)
    total = sum(tally.values(), Sum())
    steps = savings.next_steps(saved, total, {row.host for row in rows})
    return WhyAllReport(
        session="all",
        total=Amount(total.tokens, *total.dollars),
        unpriced_tokens=unpriced,
        turns=sum(row.turns for row in rows),
        breakdown=breakdown.groups(tally),
        next_steps=steps,
        next_step=best_step(steps, total),
        method=METHOD,
        warnings=warnings + warnings_about(unread) + gap_warning(gaps, plural(gaps, "session")),
        since=local_time(since) if since else None,
        sessions=sorted(rows, key=lambda row: (whole_usd(row), row.tokens, row.id), reverse=True),
    )


def _read_all(listed: list[ListedSession], policy: Policy, since: int, progress: Progress | None) -> Iterator[_Summary]:
    """Looking for the originals of copies is slow, so it is done only for the sessions that may begin with a copy."""
    price_table.table()  # Each worker would otherwise export it for itself.
    found, done, size = [], 0, sum(session.size for session in listed)
    for session, summary in in_parallel(partial(_summarise, policy, since, False), listed, lambda each: each.size):
        found.append((session, summary))
        done += session.size
        if progress:
            progress(done, size)
    starts = {array("q", summary.times[:8])[0] for _, summary in found if summary.times}
    ends_of_holders: dict[int, list[int]] = {start: [] for start in starts}
    for _, summary in found:
        times = array("q", summary.times)
        for start in starts.intersection(times):
            ends_of_holders[start].append(times[-1])
    doubtful = []
    for session, summary in found:
        times = array("q", summary.times)
        # Of two sessions that hold one response, the one that ended first made it.
        if times and sum(end <= times[-1] for end in ends_of_holders[times[0]]) > 1:
            doubtful.append(session)
        else:
            yield summary
    yield from (each for _, each in in_parallel(partial(_summarise, policy, since, True), doubtful, lambda s: s.size))


def _summarise(policy: Policy, since: int, seek_originals: bool, listed: ListedSession) -> _Summary:
    try:
        session = read_transcripts(listed.root_first(), steps=True, seek_originals=seek_originals)
    except OSError as error:
        return _Summary(unread=[Unread.because_of(error, listed.transcripts[0].path)])
    analysis = Analysis(session, policy, since)
    if not analysis.turns:
        return _Summary(gaps=session.gaps, unread=session.unread)
    total = sum(analysis.tally.values(), Sum())
    step = next(iter(savings.next_steps(analysis.savings, total, [session.host])), None)
    last_at, turns = local_time(analysis.turns[-1].response.at), len(analysis.turns)
    row = SessionRow(total.tokens, *total.dollars, listed.id, session.host, session.project, last_at, turns, step)
    times = array("q", (response.at for response in session.threads[0][1].responses))
    return _Summary(
        row, analysis.tally, analysis.savings, analysis.unpriced, session.gaps, session.unread, times.tobytes()
    )
