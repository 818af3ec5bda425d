"""Where one session's tokens went."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain

from burnguard.events import NANOS_PER_USD
from burnguard.policy import Policy
from burnguard.report_base import Report
from burnguard.reports.attribution import BUCKETS, FANOUT, AttributedTurn, ContextTracker, ToolCost
from burnguard.reports.common import LIST_PRICES, Dollars, add_up, gap_warning, whole_usd
from burnguard.reports.rewrites import classify
from burnguard.text import count
from burnguard.usage.records import Step, Thread
from burnguard.usage.rewrites import CAUSES
from burnguard.usage.sessions import WholeSession

METHOD = (
    "Totals are the usage that was recorded, with each response counted once. The first turn sets the baseline"
    " for instruction stack + system, so that includes the first user content. Context that was sent before is"
    " history. Each turn's new tokens are split by the byte sizes of what arrived since the last turn, which is an"
    " estimate, and what those bytes cannot explain stays unattributed. All that sub-agents used is fan-out."
    f" Calls that were not recorded are missing. {LIST_PRICES}"
)


class Amount(Report):
    tokens: int
    usd: float | None
    assumed_usd: float


class Bucket(Amount):
    name: str
    label: str
    share: float  # Of the session's tokens, from 0 to 1.
    last_turn_share: float


class AgentRow(Amount):
    id: str
    parent: str | None  # None for a child of the root.
    depth: int
    type: str
    fork: bool
    turns: int


class ToolRow(Amount):
    """`tokens` and `usd` include the re-sending of its results, in sub-agents too."""

    name: str
    calls: int
    rereads: int
    resent_tokens: int


class WhyReport(Report):
    session: str
    host: str
    project: str
    total: Amount
    unpriced_tokens: int
    turns: int
    last_turn_tokens: int
    buckets: list[Bucket]
    agents: list[AgentRow]  # Each comes after its parent.
    tools: list[ToolRow]
    next_step: str
    method: str
    warnings: list[str]


def why(session: WholeSession, policy: Policy, warnings: list[str]) -> tuple[WhyReport, list[AttributedTurn]]:
    """The report, and its turns, oldest first. The session must have been read with its steps."""
    own = set(map(id, session.responses))
    turns: list[AttributedTurn] = []
    costs: dict[str, ToolCost] = defaultdict(ToolCost)
    resent_by_root: dict[str, float] = {}
    for thread, extract in session.threads:
        # Old transcripts mix sub-agents' turns into the root's file.
        steps = [s for s in extract.steps or () if isinstance(s, Step) or s.agent == thread.agent]
        sub_agents_responses = [response for response in extract.responses if response.agent != thread.agent]
        for thread_steps in (steps, sub_agents_responses):
            turns += ContextTracker(policy, costs, starts_with_copy=thread.fork).turns(thread_steps, own)
        if not thread.agent:
            resent_by_root = {name: tool.resent for name, tool in costs.items()}
    turns.sort(key=lambda turn: turn.response.at)
    for turn in turns:
        if turn.response.agent:
            for figures in (turn.tokens, turn.nanos):
                whole, figures[:] = sum(figures), [0] * len(BUCKETS)
                figures[FANOUT] = whole

    buckets, last = _buckets(turns)
    total = Amount(sum(bucket.tokens for bucket in buckets), *_dollars(turns))
    unpriced = sum(sum(turn.tokens) for turn in turns if not turn.priced)
    tools = [_tool(name, cost, total) for name, cost in costs.items() if cost.tokens]
    tools.sort(key=lambda tool: (whole_usd(tool), tool.tokens), reverse=True)
    agents = list(_tree(session, turns))
    warnings = warnings + gap_warning(session.gaps, "this session")
    head = session.id, session.host, session.project
    report = WhyReport(*head, total, unpriced, len(turns), last, buckets, agents, tools, "", METHOD, warnings)
    report.next_step = _next_step(report, session, resent_by_root)
    return report, turns


def _dollars(turns: list[AttributedTurn]) -> Dollars:
    return add_up(turn.cost for turn in turns)


def _tool(name: str, cost: ToolCost, total: Amount) -> ToolRow:
    """Many turns send a tool's results again, so the same share of its cost is assumed as of the session's."""
    whole = (cost.nanos + cost.resent_nanos) / NANOS_PER_USD
    assumed = whole * total.assumed_usd / (whole_usd(total) or 1)
    known = None if total.usd is None else whole - assumed
    return ToolRow(round(cost.tokens + cost.resent), known, assumed, name, cost.calls, cost.rereads, round(cost.resent))


def _buckets(turns: list[AttributedTurn]) -> tuple[list[Bucket], int]:
    """The buckets, and the tokens of the root agent's last turn."""
    nothing = [0] * len(BUCKETS)
    tokens, nanos = _bucket_sums(turn.tokens for turn in turns), _bucket_sums(turn.nanos for turn in turns)
    unknown = _bucket_sums(turn.tokens for turn in turns if turn.assumed or not turn.priced)
    assumed = _bucket_sums(turn.nanos for turn in turns if turn.assumed)
    last = next((turn.tokens for turn in reversed(turns) if not (turn.response.agent or turn.response.side)), nothing)
    buckets = []
    for index, (name, label) in enumerate(BUCKETS.items()):
        known = None if tokens[index] == unknown[index] > 0 else (nanos[index] - assumed[index]) / NANOS_PER_USD
        shares = tokens[index] / (sum(tokens) or 1), last[index] / (sum(last) or 1)
        buckets.append(Bucket(tokens[index], known, assumed[index] / NANOS_PER_USD, name, label, *shares))
    return buckets, sum(last)


def _bucket_sums(rows: Iterable[list[int]]) -> list[int]:
    """The sum of each bucket."""
    cells = list(chain.from_iterable(rows))
    return [sum(cells[index :: len(BUCKETS)]) for index in range(len(BUCKETS))]


def _tree(session: WholeSession, turns: list[AttributedTurn]) -> Iterator[AgentRow]:
    turns_of: dict[str, list[AttributedTurn]] = defaultdict(list)
    for turn in turns:
        turns_of[turn.response.agent].append(turn)
    threads = {agent: Thread(session.id, agent) for agent in turns_of} | {t.agent: t for t, _ in session.threads}
    threads.pop("", None)
    if not threads:
        return
    # If the host did not record a parent, it is the first thread that holds the child's result. Later ones have copies.
    parents = {
        step.child: thread.agent
        for thread, extract in reversed(session.threads)
        for step in extract.steps or ()
        if isinstance(step, Step) and step.child
    }
    children = defaultdict(list)
    for agent, thread in threads.items():
        parent = thread.parent or ("" if thread.depth == 1 else parents.get(agent, ""))
        children[parent if parent in threads else ""].append(agent)
    tokens = {agent: sum(turn.tokens[FANOUT] for turn in turns_of[agent]) for agent in threads}
    costs = {agent: _dollars(turns_of[agent]) for agent in threads}

    def cheapest_first(agents: list[str]) -> list[str]:
        return sorted(agents, key=lambda agent: (whole_usd(costs[agent]), tokens[agent]))

    # Agents that name each other as parents are at the bottom of the stack, so none is left out.
    stack = [(agent, "", 1) for agent in [*threads, *cheapest_first(children[""])]]
    while stack:
        agent, parent, depth = stack.pop()
        if (thread_of_agent := threads.pop(agent, None)) is not None:
            yield AgentRow(
                tokens[agent],
                *costs[agent],
                agent,
                parent or None,
                depth,
                thread_of_agent.kind,
                thread_of_agent.fork,
                len(turns_of[agent]),
            )
            stack += [(child, agent, depth + 1) for child in cheapest_first(children[agent])]


def _next_step(report: WhyReport, session: WholeSession, resent: dict[str, float]) -> str:
    if not report.total.tokens:
        return "Nothing to change: this session has recorded no usage yet."
    by_dollars = bool(whole_usd(report.total)) and not report.unpriced_tokens
    top = max(report.buckets, key=lambda bucket: whole_usd(bucket) if by_dollars else bucket.tokens)
    share = whole_usd(top) / whole_usd(report.total) if by_dollars else top.share
    whole = "cost" if by_dollars else "tokens"
    return f"{top.label} is {share:.0%} of the {whole}. {_advice(top, report, session, resent)}"


def _advice(top: Bucket, report: WhyReport, session: WholeSession, resent: dict[str, float]) -> str:
    root = [response for response in session.responses if not response.agent]
    match top.name:
        case "instructions" if len(root) < 10:
            return "That is usual for so short a session; there is little to save."
        case "instructions":
            return (
                f"About {count(top.tokens / len(root))} tokens go with every turn: trim the instruction files,"
                " and turn off the MCP servers that you do not use."
            )
        case "history":
            tool, tokens = max(resent.items(), key=lambda each: each[1], default=("", 0))
            if tokens > top.tokens / 2:
                return f"{tokens / top.tokens:.0%} of it is old {tool} results: ask for less output, or compact sooner."
            peak = count(max(response.context for response in root))
            return f"The context reached {peak} tokens: compact sooner, or start a new session for each task."
        case "rereads":
            rereads = sum(tool.rereads for tool in report.tools)
            return (
                f"{rereads:,} reads repeated an earlier one with no edit between: have the agent search or read parts."
            )
        case "fanout":
            largest = count(max(agent.tokens for agent in report.agents))
            return f"The largest of {len(report.agents):,} used {largest} tokens: start fewer, or on a cheaper model."
        case "toolOutput":
            tool = max(report.tools, key=lambda tool: tool.tokens - tool.resent_tokens).name
            return f"{tool} returned the most: filter or cut its output before the model sees it."
        case "conversation":
            return "Keep long pastes in files, of which the agent can read just a part."
        case "rewrites":
            cause, times = Counter(cause for _, cause in classify(root)).most_common(1)[0]
            fix = {
                "idle": "compact before a break, or start a new session after one",
                "compaction": "start a new session rather than compact",
            }.get(cause, "keep the model, tools and instructions the same within a session")
            return f"The main cause is {CAUSES[cause]} ({times:,}x): {fix}."
        case "output":
            return "Lower the reasoning effort, or ask for shorter answers."
    return "The records do not show what those tokens were, so they support no advice."
