"""A `burn run` allowance for spending is exact, so it refuses a session whose usage can only be estimated."""

from collections.abc import Iterable

from burnguard.breaker.context import Attempt, SessionContext
from burnguard.breaker.limits import shared
from burnguard.breaker.limits.schema import IN_NUMBER, Gauge, Limit

NAME = "runUnmeasured"


def _gauges(context: SessionContext, attempt: Attempt) -> Iterable[Gauge]:
    estimates, allowance = context.session.estimates, context.allowance
    if estimates and estimates.is_blind and (allowance.nanos or allowance.tokens):
        return (Gauge(NAME, 1, None, 1, always_enforced=True),)
    return ()


LIMIT = Limit(
    name=NAME,
    title="run allowance",
    unit=IN_NUMBER,
    after_figure="",
    words=lambda _: (
        "run allowance: this session reports no usage, so its spending cannot be measured;"
        " start the job with `burn run --proxy`"
    ),
    gauges=_gauges,
    stops="work",
    may_fire=shared.is_in_job,
    opt_in=True,
    resume_option="--for 30m",
    common_to=shared.same_job,
    cause=shared.cause_in_job,
)
