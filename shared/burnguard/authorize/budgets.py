"""Task budgets. A task is a session, so its caps are `budget.sessionTokens` and `budget.sessionUsd`."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal

from msgspec import Struct
from msgspec.structs import replace

from burnguard import events as e
from burnguard.breaker.limits import session_budget
from burnguard.breaker.pieces import Session
from burnguard.breaker.state import State
from burnguard.errors import BurnError
from burnguard.gateway.intake import MAX_NAME, MAX_NANOS, MAX_TOKENS
from burnguard.gateway.status import read_current
from burnguard.guards.intents import InvalidIntent
from burnguard.tool_calls import fields
from burnguard.tool_calls.call import Caller, WouldWait

COVERAGE = e.Coverage(usage="authoritative")
_PATIENCE = 1.0  # Seconds.
_reporting = threading.Lock()  # Keeps the totals in order, from reading the last one to recording the next.


class ModelUsageReport(Struct, frozen=True):
    """What counts against a task's caps: its usage through every door, since it was last cleared."""

    task_id: str
    input_tokens: int
    output_tokens: int
    total_tokens: int
    estimated_spend_usd: Decimal | None  # None when no call had a price.


class Figures(Struct, frozen=True):
    """The usage that a caller reports, once it has been checked."""

    total: int
    output: int
    nanos: int | None
    model: str

    @classmethod
    def of(cls, input: object, output: object, total: object, usd: object, model: object) -> "Figures":
        parts = _count("input_tokens", input), _count("output_tokens", output)
        whole = _count("total_tokens", max(sum(parts), _count("total_tokens", total)))
        spend = fields.decimal("estimated_spend_usd", usd)
        if spend and spend * e.NANOS_PER_USD > MAX_NANOS:
            raise InvalidIntent("the estimated_spend_usd may be at most 1,000,000")
        name = fields.text("model", model)
        if len(name) > MAX_NAME or not name.isprintable():
            raise InvalidIntent(f"the model must be a name of at most {MAX_NAME:,} characters")
        return cls(whole, parts[1], None if spend is None else round(spend * e.NANOS_PER_USD), name)


def one_call(caller: Caller, figures: Figures) -> list[e.AnyEvent]:
    tokens = e.Tokens(figures.total - figures.output, output=figures.output)
    return _events(caller, _usage(caller, e.new_id(), tokens, figures.nanos, figures.model))


@contextmanager
def running_total(caller: Caller, figures: Figures) -> Iterator[list[e.AnyEvent]]:
    """The events for a client's total so far, to be submitted inside the block.

    Only the rise since the last total is recorded, so that each part counts on its own day. The event's id is the
    total's number. So if one cannot be recorded at once, the next replaces it, and is never counted beside it.
    """
    ordered = _reporting.acquire(timeout=0 if caller.hurried else _PATIENCE)
    if caller.hurried and not ordered:
        raise WouldWait
    try:
        last = _last(caller)
        number, stated = last.number + 1, figures.nanos is not None
        restarted = figures.total < last.tokens or (stated and last.stated and (figures.nanos or 0) < last.nanos)
        if restarted:
            last = e.Running()  # The new total counts on top of what was spent before.
        risen = figures.total - last.tokens
        output = min(risen, max(0, figures.output - last.output))
        tokens = e.Tokens(risen - output, output=output)
        stated_rise = None if figures.nanos is None else max(0, figures.nanos - last.nanos)
        usage = _usage(caller, f"running {number}", tokens, stated_rise, figures.model)
        spent = last.nanos + (usage.nanos or 0) if figures.nanos is None else figures.nanos
        events = _events(
            caller, replace(usage, running=e.Running(number, figures.total, figures.output, spent, stated))
        )
        yield events if risen or usage.nanos or restarted else []
    finally:
        if ordered:
            _reporting.release()


def report(caller: Caller) -> ModelUsageReport:
    def ask(state: State) -> ModelUsageReport:
        session = state.get(Session, caller.session) or Session()
        total, nanos = session_budget.tokens_used(state, caller.session, session), session_budget.nanos_used(session)
        output = min(total, session_budget.output_used(session))
        usd = None if total and session.unpriced and not nanos else Decimal(nanos) / e.NANOS_PER_USD
        return ModelUsageReport(caller.session, total - output, output, total, usd)

    return read_current(caller.gateway, ask)


def clear(caller: Caller) -> None:
    """Only the task's two counts restart. The day's budget, a run's allowance and the history keep it all."""
    limits = (session_budget.TOKENS.name, session_budget.USD.name)
    caller.gateway.record(e.Override(session=caller.session, host=caller.host, how="reset", limits=limits))


def _usage(caller: Caller, id: str, tokens: e.Tokens, stated: int | None, model: str) -> e.Usage:
    terms = None if stated is None else e.Terms(reported=stated)
    nanos, basis = caller.price(model, tokens, terms)
    return e.Usage(
        "api", tokens, nanos, model, basis=basis, terms=terms, session=caller.session, host=caller.host, id=id
    )


def _events(caller: Caller, usage: e.Usage) -> list[e.AnyEvent]:
    return [caller.joined(COVERAGE), usage]


def _last(caller: Caller) -> e.Running:
    def ask(state: State) -> e.Running:
        return (state.get(Session, caller.session) or Session()).running

    try:
        with caller.gateway.exclusive(0 if caller.hurried else _PATIENCE) as view:
            return ask(view.state)
    except (BurnError, OSError):
        if caller.hurried:
            raise WouldWait from None
        return caller.gateway.read(ask)


def _count(what: str, value: object) -> int:
    if value is not None and (type(value) is not int or not 0 <= value <= MAX_TOKENS):
        raise InvalidIntent(f"{what} must be a whole number from 0 to {MAX_TOKENS:,}")
    return value or 0
