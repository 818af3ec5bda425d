"""All transcripts as the events that the hooks would have sent, in order of time."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from operator import itemgetter
from typing import NamedTuple

from msgspec.structs import replace

from burnguard import events as e
from burnguard.policy import Policy
from burnguard.reports.past.turns import ThreadTurns, Turn, read_turns
from burnguard.usage.counting import ClaimOrder, ResponseSet, claim_order, distinct, without_copies
from burnguard.usage.records import Thread
from burnguard.usage.sessions import ListedSession, list_sessions
from burnguard.usage.to_events import usage_event
from burnguard.usage.transcripts import Progress

TimedEvent = tuple[int, e.AnyEvent]
_ROW_BYTES = 20_000  # A transcript in a database gives its size in rows. A row is taken to be this large.
_FULL_COVERAGE = e.Coverage("authoritative", "authoritative", "authoritative", prompts=True)


class HistoryEvents(NamedTuple):
    events: list[TimedEvent]
    hosts: list[str]
    left_out: int  # How many older sessions did not fit into `most_bytes`.
    warnings: list[str]


class _ParsedSession(NamedTuple):
    host: str
    id: str
    threads: list[tuple[Thread, ThreadTurns]]
    claim_order: ClaimOrder


def read_history(
    policy: Policy,
    env: Mapping[str, str] = os.environ,
    progress: Progress | None = None,
    *,
    since: int = 0,
    most_bytes: int | None = None,
) -> HistoryEvents:
    """Whole sessions that were active after `since`, and of those the newest that fit into `most_bytes`."""
    active = list_sessions(env, since)
    chosen = active if most_bytes is None else list(_that_fit(active, most_bytes))
    done, size, warnings = 0, sum(session.size for session in chosen), list[str]()

    def advance(step_size: int) -> None:
        nonlocal done
        done += step_size
        if progress:
            progress(done, size)

    sessions = [_parse(session, advance, warnings) for session in chosen]
    if gaps := sum(any(parsed.extract.gaps for _, parsed in session.threads) for session in sessions):
        warnings.append(f"lines in {gaps:,} session(s) could not be understood, so their figures are a lower bound")
    events: list[TimedEvent] = []
    claimed = ResponseSet(of_one_session=False)
    sessions.sort(key=lambda session: session.claim_order, reverse=True)
    while sessions:  # Each session's turns are freed as soon as they are events.
        events += _session_events(sessions.pop(), claimed, policy)
    events.sort(key=itemgetter(0))
    return HistoryEvents(events, sorted({session.host for session in chosen}), len(active) - len(chosen), warnings)


def _that_fit(sessions: list[ListedSession], room: int) -> Iterator[ListedSession]:
    for session in sessions:
        size = session.size if os.path.isfile(session.transcripts[0].path) else session.size * _ROW_BYTES
        if size <= room:
            room -= size
            yield session


def _parse(session: ListedSession, advance: Callable[[int], None], warnings: list[str]) -> _ParsedSession:
    threads: list[tuple[Thread, ThreadTurns]] = []
    for transcript in session.transcripts:
        try:
            parsed = read_turns(transcript, advance)
            threads += (transcript.thread(), parsed), *parsed.sub_agents
        except FileNotFoundError:
            continue
        except OSError as error:
            warnings.append(f"not replayed: {error}")
    order = max((claim_order(parsed.extract.responses, session.changed_at) for _, parsed in threads), default=(0, 0))
    return _ParsedSession(session.host, session.id, threads, order)


def _session_events(session: _ParsedSession, claimed: ResponseSet, policy: Policy) -> list[TimedEvent]:
    """This adds the session's own responses to `claimed`."""
    host, name, threads, _ = session
    responses = distinct(parsed.extract.responses for _, parsed in threads)
    own = without_copies(responses, claimed)
    if not own:
        return []
    for response in own:
        claimed.add(response)
    resumed = sum(not response.agent for response in own) < sum(not response.agent for response in responses)
    # The turn of a copy is left out with it, because its tool calls were not made again either.
    own_objects = set(map(id, own))
    turns: dict[str, list[Turn]] = defaultdict(list)
    for _, parsed in threads:
        for turn in parsed.turns:
            if id(turn.response) in own_objects:
                turns[turn.response.agent].append(turn)

    project = next((parsed.extract.project for _, parsed in threads if parsed.extract.project), "")
    start = min(response.at for response in own)
    events: list[TimedEvent] = [
        (start, e.Joined(_FULL_COVERAGE, os.path.basename(project), session=name, host=host)),
        (start, e.SessionStart(not resumed, session=name, host=host)),
    ]
    looping = {thread.agent for thread, parsed in threads if parsed.loops}
    for thread in _tree(session, list(turns)):
        events += _thread_events(host, name, thread, turns[thread.agent], thread.agent in looping, policy)
    plans = sorted((plan for _, parsed in threads for plan in parsed.extract.plans), key=lambda plan: plan.at or 0)
    changes = {(plan.window, plan.percent, (plan.at or 0) // e.MINUTE): plan for plan in plans}.values()
    return events + [(plan.at, replace(plan, host=host)) for plan in changes if plan.at and plan.at >= start]


def _tree(session: _ParsedSession, agents: list[str]) -> list[Thread]:
    """These agents' threads, each with a depth. Parents come first, which decides the order of events at one time."""
    threads = {thread.agent: thread for thread, _ in session.threads}
    # If the host did not record a parent, it is the thread that got the child's result. A fork has only a copy of that.
    parents = {child: each.agent for each, parsed in session.threads if not each.fork for child in parsed.children}
    parents |= {agent: thread.parent for agent, thread in threads.items() if thread.parent}
    tree = (_with_depth(threads.get(agent) or Thread(session.id, agent, depth=None), parents) for agent in agents)
    return sorted(tree, key=lambda thread: (bool(thread.agent), thread.depth or 0))


def _with_depth(thread: Thread, parents: dict[str, str]) -> Thread:
    if thread.depth is not None:
        return thread
    lineage = [thread.agent]
    while (parent := parents.get(lineage[-1])) and parent not in lineage:
        lineage.append(parent)
    return replace(thread, depth=len(lineage))


def _thread_events(
    host: str, id: str, thread: Thread, turns: list[Turn], loops: bool, policy: Policy
) -> Iterator[TimedEvent]:
    """Unless the thread `loops`, one nameless call stands for all calls after a response. They get the same verdict."""
    agent, at = thread.agent, turns[0].response.at
    if agent:
        yield at, e.AgentStart(thread.parent, thread.depth or None, reserved=False, session=id, host=host, agent=agent)
    any_call, last_turn_had_calls = e.Tool(session=id, host=host, agent=agent), True
    for turn in turns:
        at = max(at, turn.response.at)
        if turn.response.compacted:
            yield at, e.Compaction(session=id, host=host, agent=agent)
        if turn.typed is not None and not agent:
            yield at, e.Prompt(turn.typed, session=id, host=host)
        elif not last_turn_had_calls:  # The agent went on, so it made a call that the transcript does not show.
            yield at, any_call
        yield at, usage_event(turn.response, host, id, policy, at=None)
        last_turn_had_calls = bool(turn.uses)
        if turn.uses and not loops:
            yield at, any_call
        for use in turn.uses if loops else ():
            digest = f"{use.digest:x}"
            yield at, e.Tool(use.name, digest, use.effect, True, session=id, host=host, agent=agent)
            if use.result:
                yield at, e.ToolResult(digest, f"{use.result:x}", session=id, host=host, agent=agent)
    if agent:
        yield at, e.AgentStop(session=id, host=host, agent=agent)
