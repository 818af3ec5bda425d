"""Costly rewrites of the prompt cache, grouped by their likely cause."""

from collections.abc import Iterable, Iterator

from burnguard.policy import Policy
from burnguard.report_base import Report
from burnguard.reports.common import add_up, local_time, whole_usd
from burnguard.usage.records import Response
from burnguard.usage.rewrites import CAUSES, Cause, cause, is_rewrite, write_price


class Rewrite(Report):
    session: str
    agent: str
    at: str
    model: str
    cause: Cause
    idle_seconds: int
    tokens: int  # Written to the cache.
    context_tokens: int
    usd: float | None  # The price of that write.
    assumed_usd: float


class RewriteTotal(Report):
    count: int
    tokens: int
    usd: float | None
    assumed_usd: float


class CauseTotal(RewriteTotal):
    cause: Cause


class Rewrites(Report):
    session: str  # Or "all".
    total: RewriteTotal
    groups: list[CauseTotal]
    rewrites: list[Rewrite]
    warnings: list[str]


def rewrites(
    name: str, sessions: Iterable[tuple[str, list[Response]]], policy: Policy, warnings: list[str]
) -> Rewrites:
    """`sessions` gives each session's id and its own responses, oldest first."""
    priced = [
        (id, response, its_cause, write_price(response, policy))
        for id, responses in sessions
        for response, its_cause in classify(responses)
    ]
    priced.sort(key=lambda each: each[1].at)

    def total_of(*causes: Cause) -> tuple[int, int, float | None, float]:
        chosen = [(response.cache_write, cost) for _, response, its_cause, cost in priced if its_cause in causes]
        return len(chosen), sum(tokens for tokens, _ in chosen), *add_up(cost for _, cost in chosen)

    groups = [CauseTotal(*figures, its_cause) for its_cause in CAUSES if (figures := total_of(its_cause))[0]]
    groups.sort(key=lambda group: (whole_usd(group), group.tokens), reverse=True)
    rows = [
        Rewrite(id, r.agent, local_time(r.at), r.model, why, r.idle // 1000, r.cache_write, r.context, *add_up([cost]))
        for id, r, why, cost in priced
    ]
    return Rewrites(name, RewriteTotal(*total_of(*CAUSES)), groups, rows, warnings)


def classify(responses: list[Response]) -> Iterator[tuple[Response, Cause]]:
    """The rewrites among one session's responses, each with its cause."""
    agents_seen = set()
    for response in responses:
        if is_rewrite(response):
            yield response, cause(response, first=response.agent not in agents_seen)
        agents_seen.add(response.agent)
