"""All transcripts as the events that the hooks would have sent, in order of time."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from operator import itemgetter
from typing import NamedTuple

from msgspec.structs import replace

from burnguard import events as e
from burnguard.policy import Policy
from burnguard.reports.past.turns import ThreadTurns, Turn, read_turns
from burnguard.usage.prices import price_of
from burnguard.usage.records import Thread, claim_order, merge
from burnguard.usage.scan import Progress
from burnguard.usage.transcripts import HOSTS, reader, stamp

Timed = tuple[int, e.AnyEvent]
_ROW_BYTES = 20_000  # A transcript in a database gives its size in rows.
_SEEN = e.Coverage("authoritative", "authoritative", "authoritative", prompts=True)


class HistoryEvents(NamedTuple):
    events: list[Timed]
    hosts: list[str]
    left_out: int  # Older sessions, past `most_bytes`.
    warnings: list[str]


class _File(NamedTuple):
    path: str
    thread: Thread
    size: int
    changed: int


def read_history(
    policy: Policy,
    env: Mapping[str, str] = os.environ,
    progress: Progress | None = None,
    *,
    since: int = 0,
    most_bytes: int | None = None,
) -> HistoryEvents:
    """Whole sessions that were active after `since`, and of those the newest that fit into `most_bytes`."""
    chosen, size, load, left_out = [], 0, 0, 0
    for key, files in sorted(_sessions(env).items(), key=lambda each: -max(file.changed for file in each[1])):
        own = sum(file.size for file in files)
        if max(file.changed for file in files) // 10**6 < since:
            break
        weight = own if os.path.isfile(files[0].path) else own * _ROW_BYTES
        if most_bytes is not None and load + weight > most_bytes:
            left_out += 1
        else:
            chosen.append((*key, files))
            size, load = size + own, load + weight
    done, warnings, read = 0, [], []

    def advance(more: int) -> None:
        nonlocal done
        done += more
        if progress:
            progress(done, size)

    for host, id, files in chosen:
        parsed_threads: list[tuple[Thread, ThreadTurns]] = []
        for file in files:
            try:
                parsed = read_turns(host, file.path, advance)
                parsed_threads += (file.thread, parsed), *parsed.inner
            except OSError as error:
                warnings += [] if isinstance(error, FileNotFoundError) else [f"not replayed: {error}"]
        responses = [each for _, parsed in parsed_threads for each in parsed.extract.responses]
        read.append((claim_order(responses, max(file.changed for file in files)), host, id, parsed_threads))
    if gaps := sum(any(parsed.extract.gaps for _, parsed in parsed_threads) for *_, parsed_threads in read):
        warnings.append(f"lines in {gaps:,} session(s) could not be understood, so their figures are a lower bound")
    events: list[Timed] = []
    claimed: set[str] = set()
    read.sort(key=itemgetter(0), reverse=True)
    while read:  # The original comes before the session that resumed it.
        _, host, id, parsed_threads = read.pop()
        events += _session(host, id, parsed_threads, claimed, policy)
    events.sort(key=itemgetter(0))
    return HistoryEvents(events, sorted({host for host, _, _ in chosen}), left_out, warnings)


def _sessions(env: Mapping[str, str]) -> dict[tuple[str, str], list[_File]]:
    sessions = defaultdict(list)
    for host in HOSTS:
        for path in reader(host).transcripts(env):
            thread = reader(host).thread(path) or Thread(reader(host).name(path))
            try:
                _, size, changed = stamp(host, path)
            except OSError:
                size = changed = 0  # Reading it gives the error.
            id = thread.session.encode(errors="replace").decode()
            sessions[host, id].append(_File(path, thread, size, changed))
    return sessions


def _session(
    host: str, id: str, parsed_threads: list[tuple[Thread, ThreadTurns]], claimed: set[str], policy: Policy
) -> list[Timed]:
    """A copy of another thread's response was not spent again, and the calls after it were not made again."""
    merged = merge(parsed.extract.responses for _, parsed in parsed_threads)
    agents: dict[str, list[Turn]] = defaultdict(list)
    resumed = False
    for turn in (turn for _, parsed in parsed_threads for turn in parsed.turns):
        response = turn.response
        if response.origin or response.key in claimed:
            resumed |= not response.agent
        elif merged.get(response.id) is response:
            agents[response.agent].append(turn)
    if not agents:
        return []
    claimed.update(turn.response.key for turns in agents.values() for turn in turns)
    threads = {thread.agent: thread for thread, _ in parsed_threads}
    looping = {thread.agent for thread, parsed in parsed_threads if parsed.loops}
    project = next((parsed.extract.project for _, parsed in parsed_threads if parsed.extract.project), "")
    start = min(turn.response.at for turns in agents.values() for turn in turns)
    events: list[Timed] = [
        (start, e.Joined(_SEEN, os.path.basename(project), session=id, host=host)),
        (start, e.SessionStart(not resumed, session=id, host=host)),
    ]
    # Where the host left no note of a parent, the child's result shows it. A fork holds only a copy of that result.
    parents = {child: thread.agent for thread, parsed in parsed_threads if not thread.fork for child in parsed.children}
    parents |= {agent: thread.parent for agent, thread in threads.items() if thread.parent}
    tree = (_placed(threads.get(agent) or Thread(id, agent, depth=None), parents) for agent in agents)
    for thread in sorted(tree, key=lambda each: (bool(each.agent), each.depth or 0)):  # In a tie, the parent first.
        events += _thread(host, id, thread, agents[thread.agent], thread.agent in looping, policy)
    plans = sorted(
        (plan for _, parsed in parsed_threads for plan in parsed.extract.plans), key=lambda plan: plan.at or 0
    )
    changes = {(plan.window, plan.percent, (plan.at or 0) // e.MINUTE): plan for plan in plans}.values()
    return events + [(plan.at, replace(plan, host=host)) for plan in changes if plan.at and plan.at >= start]


def _placed(thread: Thread, parents: dict[str, str]) -> Thread:
    if thread.depth is not None:
        return thread
    line = [thread.agent]
    while (parent := parents.get(line[-1])) and parent not in line:
        line.append(parent)
    return replace(thread, depth=len(line))


def _thread(host: str, id: str, thread: Thread, turns: list[Turn], loops: bool, policy: Policy) -> Iterator[Timed]:
    agent, at = thread.agent, turns[0].response.at
    if agent:
        yield at, e.AgentStart(thread.parent, thread.depth or None, reserved=False, session=id, host=host, agent=agent)
    gate, judged = e.Tool(session=id, host=host, agent=agent), True
    for turn in turns:
        r, at = turn.response, max(at, turn.response.at)
        if r.compacted:
            yield at, e.Compaction(session=id, host=host, agent=agent)
        if turn.typed is not None and not agent:
            yield at, e.Prompt(turn.typed, session=id, host=host)
        elif not judged:  # The agent went on with no call that the transcript shows.
            yield at, gate
        usage = r.tokens, price_of(r, policy), r.model
        yield at, e.Usage("transcript", *usage, session=id, host=host, agent=agent, id=r.id)
        judged = bool(turn.uses)
        if judged and not loops:  # Every call after one response gets the same verdict.
            yield at, gate
        for use in turn.uses if loops else ():
            digest = f"{use.digest:x}"
            yield at, e.Tool(use.name, digest, use.effect, True, session=id, host=host, agent=agent)
            if use.result:
                yield at, e.ToolResult(digest, f"{use.result:x}", session=id, host=host, agent=agent)
    if agent:
        yield at, e.AgentStop(session=id, host=host, agent=agent)
