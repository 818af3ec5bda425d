"""Keep what the journal has counted at the prices in force, and tell the person of those that burn does not know."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import msgspec
from msgspec.structs import replace

from burnguard import events as e
from burnguard.breaker import fold, repricing
from burnguard.breaker.context import NO_ATTEMPT, SessionContext
from burnguard.breaker.limits import CAPS, may_have_cap
from burnguard.breaker.limits.schema import IN_DOLLARS
from burnguard.breaker.pieces import Machine, MachinePrices, Session, SessionPrices
from burnguard.breaker.state import State
from burnguard.errors import BurnError
from burnguard.gateway.batch import Batch
from burnguard.policy import Policy
from burnguard.policy.stored import pack

_NOTHING_YET, _NOTHING_USED = MachinePrices(), SessionPrices()
_DOLLAR_CAPS = [limit for limit in CAPS if limit.unit is IN_DOLLARS]
_MOST_MODELS_SHOWN = 3
_ANSWERED = (*e.REQUESTS, e.ToolResult, e.TurnEnd)


def corrections(state: State, user: Policy, home: Path) -> list[e.Repriced]:
    """The events that bring the journal's calls to today's prices. Nearly always there are none.

    Prices change when the user edits them, and when an upgrade gives a model one. Ask before recording a new policy.
    """
    machine = state.get(Machine)
    if machine is None:
        return []
    applied = machine.prices or _NOTHING_YET
    own = _own_prices(user)
    is_due = applied.own != own or machine.policy != pack(user)[0]
    if is_due or applied.assumed:
        from burnguard.gateway.repricing import repriced

        return repriced(state, applied, user, own, home, is_due=is_due)
    return []


def _own_prices(user: Policy) -> bytes:
    return msgspec.msgpack.encode(user.prices) if user.prices else b""


def catch_up(state: State, user: Policy, home: Path) -> None:
    """Correct a private copy of the state, so that a report shows what the next decision will find."""
    for event in corrections(state, user, home):
        repricing.apply(state, event)


def with_notes(decision: e.Decision, batch: Batch, events: Sequence[e.AnyEvent], home: Path) -> e.Decision:
    """Tell each session once of a model whose price is unknown, and show with a STOP how to correct an assumed one."""
    asked = next((event for event in reversed(events) if _is_answered(event)), None)
    if asked is None or decision.waiting_in:
        return decision
    asked = fold.moved_to_root(batch.state, asked)
    session = batch.state.get(Session, asked.session) or Session()
    if not (session.prices or decision.findings):
        return decision
    prices = session.prices or _NOTHING_USED
    told = prices.told.get(asked.host, ())
    assumed = {model: provider for model, provider in prices.assumed_models.items() if model not in told}
    unpriced = [model for model in prices.unpriced_models if model not in told]
    if unpriced and not _has_dollar_cap(batch.context_of(asked.session)):
        unpriced = []
    if assumed or unpriced:
        batch.run([e.PricesTold(session=asked.session, host=asked.host, models=(*assumed, *unpriced))])
    if decision.speak and any(finding.assumed and finding.verdict == "STOP" for finding in decision.findings):
        assumed = _behind_the_stop(batch.state, prices, asked)
    if not (assumed or unpriced):
        return decision
    from burnguard.usage import price_notes, price_table

    notes = [f"burn: {price_notes.about_unpriced(model)}" for model in unpriced]
    if assumed:
        with suppress(BurnError), price_table.cached_in(home):
            *said, how, line = price_notes.about_assumed(assumed, batch.now)
            notes += [*(f"burn: {each}" for each in said), how, line]
    return replace(decision, notes=(*decision.notes, *notes))


def _is_answered(event: e.Event) -> bool:
    """Whether a door shows the answer. Usage from a transcript or from the proxy is recorded in the background."""
    return isinstance(event, _ANSWERED) or (isinstance(event, e.Usage) and event.source == "api")


def _has_dollar_cap(context: SessionContext) -> bool:
    return may_have_cap(context) and any(any(limit.gauges(context, NO_ATTEMPT)) for limit in _DOLLAR_CAPS)


def _behind_the_stop(state: State, prices: SessionPrices, asked: e.Event) -> dict[str, str]:
    """The session's assumed models, and then those that other sessions used last, each with its provider."""
    models = dict(prices.assumed_models)
    if isinstance(asked, e.Call) and asked.basis == "assumed":
        models[asked.model] = asked.terms.provider if asked.terms else ""
    on_machine = ((state.get(Machine) or Machine()).prices or _NOTHING_YET).assumed
    for model, use in sorted(on_machine.items(), key=lambda each: -each[1].at):
        models.setdefault(model, use.provider)
    return dict(islice(models.items(), _MOST_MODELS_SHOWN))
