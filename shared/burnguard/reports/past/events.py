"""All transcripts as the events that the hooks would have sent, in order of time."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache, partial
from operator import itemgetter
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from burnguard import events as e
from burnguard.guards.project import project_folder
from burnguard.policy import Policy
from burnguard.reports.past.turns import SessionTurns, Turn, read_turns
from burnguard.usage import price_table
from burnguard.usage.counting import ResponseSet, without_copies
from burnguard.usage.records import Thread
from burnguard.usage.sessions import ListedSession, list_sessions
from burnguard.usage.to_events import usage_event
from burnguard.usage.transcripts import Progress, histories
from burnguard.usage.unread import Unread, warnings_about
from burnguard.usage.workers import in_parallel

TimedEvent = tuple[int, e.AnyEvent]
_ROW_BYTES = 20_000  # A transcript in a database gives its size in rows. A row is taken to be this large.
_decode_session = msgspec.msgpack.Decoder(SessionTurns).decode


class HistoryEvents(NamedTuple):
    events: list[TimedEvent]
    hosts: list[str]
    left_out: int  # How many older sessions did not fit into `most_bytes`.
    warnings: list[str]
    places: dict[str, tuple[str, str]]  # The host and the folder of each session.


def read_history(
    policy: Policy,
    env: Mapping[str, str] = os.environ,
    progress: Progress | None = None,
    *,
    since: int = 0,
    most_bytes: int | None = None,
) -> HistoryEvents:
    """Whole sessions that were active after `since`, and of those the newest that fit into `most_bytes`."""
    unread: list[Unread] = []
    with price_table.preparing():
        active = list_sessions(env, since, unread)
    chosen = active if most_bytes is None else list(_that_fit(active, most_bytes))
    if chosen:
        price_table.table()  # Each worker would otherwise load it for itself.
    sessions, done, size = [], 0, sum(session.size for session in chosen)
    for listed, (packed, its_unread) in in_parallel(
        partial(_read_packed, policy), chosen, lambda session: session.size
    ):
        sessions.append(_decode_session(packed))
        unread += its_unread
        done += listed.size
        if progress:
            progress(done, size)
    warnings = warnings_about(unread)
    if gaps := sum(session.has_gaps for session in sessions):
        warnings.append(f"lines in {gaps:,} session(s) could not be understood, so their figures are a lower bound")
    places = {session.id: (session.host, session.project) for session in sessions}
    events: list[TimedEvent] = []
    claimed = ResponseSet(of_one_session=False)
    sessions.sort(key=lambda session: (session.claim_order, session.id), reverse=True)
    while sessions:  # Each session's turns are freed as soon as they are events.
        events += _session_events(sessions.pop(), claimed)
    events.sort(key=itemgetter(0))
    used_hosts = sorted({session.host for session in chosen})
    return HistoryEvents(events, used_hosts, len(active) - len(chosen), warnings, places)


def _read_packed(policy: Policy, session: ListedSession) -> tuple[bytes, list[Unread]]:
    """Several times quicker to pass between processes than a pickle."""
    unread: list[Unread] = []
    return msgspec.msgpack.encode(read_turns(session, policy, unread)), unread


def _that_fit(sessions: list[ListedSession], room: int) -> Iterator[ListedSession]:
    for session in sessions:
        size = session.size if os.path.isfile(session.transcripts[0].path) else session.size * _ROW_BYTES
        if size <= room:
            room -= size
            yield session


@lru_cache(256)
def _project_of(folder: str) -> str:
    return project_folder(folder) if os.path.isabs(folder) and "\0" not in folder else folder


def _session_events(session: SessionTurns, claimed: ResponseSet) -> list[TimedEvent]:
    """This adds the session's own responses to `claimed`."""
    host, name = session.host, session.id
    turns: dict[str, list[Turn]] = defaultdict(list)
    resumed = False
    for thread in session.threads:
        own = set(map(id, without_copies(turn.response for turn in thread.turns)))
        for turn in thread.turns:
            if id(turn.response) in own and claimed.add(turn.response) is turn.response:
                turns[turn.response.agent].append(turn)
            elif not turn.response.agent:
                resumed = True
    if not turns:
        return []

    project, start = _project_of(session.project), min(own[0].response.at for own in turns.values())
    events: list[TimedEvent] = [
        (start, e.Joined(e.FULL_COVERAGE, os.path.basename(project), folder=project, session=name, host=host)),
        (start, e.SessionStart(not resumed, session=name, host=host)),
    ]
    for each in _tree(session, list(turns)):
        events += _thread_events(host, name, project, each, turns[each.agent])
    events.append((max(map(itemgetter(0), events)), e.SessionEnd(session=name, host=host)))
    plans = sorted(session.plans, key=lambda plan: plan.at or 0)
    changes = {(plan.window, plan.percent, (plan.at or 0) // e.MINUTE): plan for plan in plans}.values()
    return events + [(plan.at, replace(plan, host=host)) for plan in changes if plan.at and plan.at >= start]


def _tree(session: SessionTurns, agents: list[str]) -> list[Thread]:
    """These agents' threads, each with a parent and a depth. Parents come first, and so do their events at one time."""
    threads = {each.thread.agent: each.thread for each in session.threads}
    # If the host did not record a parent, it is the thread that got the child's result. A fork has only a copy of that.
    parents = {child: each.thread.agent for each in session.threads if not each.thread.fork for child in each.children}
    parents |= {agent: thread.parent for agent, thread in threads.items() if thread.parent}
    tree = (_with_lineage(threads.get(agent) or Thread(session.id, agent, depth=None), parents) for agent in agents)
    return sorted(tree, key=lambda thread: (bool(thread.agent), thread.depth or 0))


def _with_lineage(thread: Thread, parents: dict[str, str]) -> Thread:
    if thread.depth is not None:
        return thread
    lineage = [thread.agent]
    while (parent := parents.get(lineage[-1])) and parent not in lineage:
        lineage.append(parent)
    return replace(thread, depth=len(lineage), parent=parents.get(thread.agent, ""))


def _thread_events(host: str, id: str, project: str, thread: Thread, turns: list[Turn]) -> Iterator[TimedEvent]:
    """One nameless call stands for all calls after a response that are in no loop. A spawn's id is its agent's."""
    agent, at = thread.agent, turns[0].response.at
    if agent:
        is_asked = thread.kind not in histories()[host].unasked_agents
        if is_asked:
            yield at, e.Spawn(thread.depth or None, session=id, host=host, agent=thread.parent, id=agent)
        start = e.AgentStart(thread.parent, thread.depth or None, agent * is_asked, reserved=is_asked)
        yield at, replace(start, session=id, host=host, agent=agent)
    any_call, last_turn_had_calls = e.Tool(session=id, host=host, agent=agent), True
    for turn in turns:
        response = turn.response
        if response.at > at:
            at = response.at
        if response.compacted:
            yield at, e.Compaction(session=id, host=host, agent=agent)
        if turn.typed is not None and not agent:
            yield at, e.Prompt(turn.typed, project=project, headless=turn.headless, session=id, host=host)
        elif not last_turn_had_calls:  # The agent went on, so it made a call that the transcript does not show.
            yield at, any_call
        yield at, usage_event(response, host, id, turn.cost, None)
        last_turn_had_calls = bool(turn.call_count or response.side)
        if turn.call_count > len(turn.loop):
            yield at, any_call
        for call in turn.loop:
            yield at, e.Tool(call.name, str(call.number), call.effect, True, session=id, host=host, agent=agent)
            yield at, e.ToolResult(str(call.number), str(call.result), session=id, host=host, agent=agent)
        if turn.answered:
            yield at, e.Prompt(answer=True, session=id, host=host)
    if agent:
        yield at, e.AgentStop(session=id, host=host, agent=agent)
