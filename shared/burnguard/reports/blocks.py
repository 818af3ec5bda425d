"""Every STOP and WARN, beside what that session's own spawns cost."""

import os
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from statistics import median

from burnguard import cards
from burnguard.errors import BurnError
from burnguard.events import Record, Usage, Verdict
from burnguard.policy import Policy
from burnguard.reports.audit import Outcome, outcome_of
from burnguard.reports.history import Data, gap_warning, local_time, usd
from burnguard.reports.status import find_session as find_id
from burnguard.store.journal import Damage, Journal
from burnguard.usage.prices import price_of
from burnguard.usage.scan import Progress
from burnguard.usage.sessions import SessionLocation, WholeSession, find_session, read_session
from burnguard.usage.transcripts import HOSTS, reader

_Spent = list[tuple[int, int | None]]  # One agent's responses: tokens and nanodollars.


class Block(Data):
    at: str
    verdict: Verdict
    outcome: Outcome
    limit: str  # Or a guard's rule.
    message: str
    agent: str | None
    id: str | None  # For `burn resume`.


class AgentCosts(Data):
    count: int
    median_tokens: int | None
    largest_tokens: int | None
    tokens: int
    usd: float | None


class SpawnCosts(AgentCosts):
    forks: AgentCosts | None  # None without a transcript, which alone tells them from fresh agents.
    fresh: AgentCosts | None


class SessionBlocks(Data):
    id: str
    stops: int
    warns: int
    blocks: list[Block]
    spawns: SpawnCosts | None  # None if nothing measured them.


class Blocks(Data):
    sessions: list[SessionBlocks]
    warnings: list[str]


def blocks(
    journal: Journal, name: str, policy: Policy, progress: Progress | None = None, env: Mapping[str, str] = os.environ
) -> Blocks:
    """`name` is a session of the journal or of the transcripts, or "all" for those with a STOP or a WARN."""
    seen = _JournalSummary(journal)
    places = {
        reader(host).name(path): SessionLocation(host, path) for host in HOSTS for path in reader(host).transcripts(env)
    }
    if name == "all":
        ids = list(seen.blocks)
    elif name and any(id.startswith(name) for id in seen.last):
        ids = [find_id(list(seen.last), name)]
    elif name or places or not seen.last:
        location = find_session(name, env)
        places[id := reader(location.host).name(location.root)] = location
        ids = [id]
    else:
        ids = [max(seen.last, key=seen.last.__getitem__)]
    report = Blocks([], seen.warnings)
    for id in ids:
        spawns = seen.spawns(id)
        with suppress(OSError, BurnError):
            if found := places.get(id):
                session = read_session(
                    SessionLocation(found.host, reader(found.host).root(found.root)), progress=progress
                )
                spawns = _measured(session, policy)
                report.warnings += gap_warning(session.gaps, f"session {id}")
        own = seen.blocks.get(id, [])
        stops = sum(block.verdict == "STOP" for block in own)
        report.sessions.append(SessionBlocks(id, stops, len(own) - stops, own, spawns))
    return report


class _JournalSummary:
    def __init__(self, journal: Journal) -> None:
        self.blocks: dict[str, list[Block]] = defaultdict(list)
        self.last: dict[str, int] = {}
        self.warnings: list[str] = []
        self._used: dict[str, dict[str, dict[str, Usage]]] = defaultdict(lambda: defaultdict(dict))
        for item in journal.items():
            if isinstance(item, Damage):
                self.warnings.append(f"journal/{item}, so verdicts may be missing")
            elif item.event.session:
                self._note(item)

    def spawns(self, session: str) -> SpawnCosts | None:
        """By the one door that saw the most of them, since two doors see the same calls."""
        if session not in self._used:
            return None
        agents: dict[str, _Spent] = defaultdict(list)
        for usage in max(self._used[session].values(), key=len).values():
            agents[usage.agent].append((usage.tokens.total, usage.nanos))
        return SpawnCosts(*_cost(list(agents.values())), None, None)

    def _note(self, record: Record) -> None:
        event, decision = record.event, record.decision
        self.last[event.session] = record.at
        if isinstance(event, Usage) and event.agent:
            self._used[event.session][event.source][event.id] = event
        for f in decision.findings if decision else ():
            id = decision.id if decision and f.verdict == "STOP" else ""
            said = f.verdict, outcome_of(f), f.limit, cards.describe(f)
            self.blocks[event.session].append(Block(local_time(record.at), *said, event.agent or None, id or None))


def _measured(session: WholeSession, policy: Policy) -> SpawnCosts:
    agents: dict[str, _Spent] = {thread.agent: [] for thread, _ in session.threads if thread.agent}
    for response in session.responses:
        if response.agent:
            agents.setdefault(response.agent, []).append((response.tokens.total, price_of(response, policy)))
    forked = {thread.agent for thread, _ in session.threads if thread.fork}
    forks, fresh = ([spent for id, spent in agents.items() if (id in forked) == fork] for fork in (True, False))
    return SpawnCosts(*_cost(forks + fresh), AgentCosts(*_cost(forks)), AgentCosts(*_cost(fresh)))


def _cost(agents: list[_Spent]) -> tuple[int, int | None, int | None, int, float | None]:
    sizes = [sum(tokens for tokens, _ in spent) for spent in agents]
    middle = round(median(sizes)) if sizes else None
    return len(sizes), middle, max(sizes, default=None), sum(sizes), usd(n for spent in agents for _, n in spent)
