"""Costly rewrites of the prompt cache, grouped by evidence."""

from collections.abc import Iterable, Iterator

from burnguard.policy import Policy
from burnguard.report_base import Report
from burnguard.reports.common import local_time, usd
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


class RewriteTotal(Report):
    count: int
    tokens: int
    usd: float | None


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
    """From each session's id and its own responses, oldest first."""
    found = [
        (id, response, why, write_price(response, policy))
        for id, responses in sessions
        for response, why in classify(responses)
    ]
    found.sort(key=lambda each: each[1].at)

    def tally(*causes: Cause) -> tuple[int, int, float | None]:
        chosen = [(response.cache_write, nanos) for _, response, why, nanos in found if why in causes]
        return len(chosen), sum(tokens for tokens, _ in chosen), usd(nanos for _, nanos in chosen)

    groups = [CauseTotal(*figures, why) for why in CAUSES if (figures := tally(why))[0]]
    groups.sort(key=lambda group: (group.usd or 0, group.tokens), reverse=True)
    rows = [
        Rewrite(id, r.agent, local_time(r.at), r.model, why, r.idle // 1000, r.cache_write, r.context, usd([nanos]))
        for id, r, why, nanos in found
    ]
    return Rewrites(name, RewriteTotal(*tally(*CAUSES)), groups, rows, warnings)


def classify(responses: list[Response]) -> Iterator[tuple[Response, Cause]]:
    started = set()
    for response in responses:
        if is_rewrite(response):
            yield response, cause(response, first=response.agent not in started)
        started.add(response.agent)
