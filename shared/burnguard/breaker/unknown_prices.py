"""Remember the models whose price is assumed, zero or unknown. These functions run in the fold.

Dollar limits mark what is assumed, and let a model pass that costs nothing. A hook does not ask about a model request,
so there an agent is taken to go on with the model that its host named last, or that answered last.
"""

from burnguard import events as e
from burnguard.breaker.context import SessionContext
from burnguard.breaker.pieces import AssumedUse, Charge, Machine, MachinePrices, Session, SessionPrices, Total
from burnguard.breaker.state import State

COSTS_NOTHING = ("free", "unpriced")
_MOST_NAMES = 32


def costs_nothing(context: SessionContext, event: e.Event | None = None) -> bool:
    """Whether dollar limits do not apply to a request, or, with no event, to the session's root agent."""
    paid_names = context.machine.prices.paid_names if context.machine.prices else ()
    if isinstance(event, e.Call) and (event.model or event.source != "host"):
        return event.basis in COSTS_NOTHING and event.model not in paid_names
    prices = context.session.prices
    if not (prices and prices.free) or prices.model in paid_names:
        return False
    return event is None or event.agent not in prices.paying_agents


def names_another_model(session: Session, event: e.Joined) -> bool:
    named = session.prices.named if session.prices else None
    return bool(event.model and (event.free or session.prices)) and named != (event.model, event.free)


def note_named(session: Session, event: e.Joined, now: int) -> None:
    if names_another_model(session, event):
        prices = _of(session)
        prices.named, prices.model, prices.free, prices.at = (event.model, event.free), event.model, event.free, now


def note_call(session: Session, call: e.Call | e.Usage | Charge | Total) -> None:
    """Remember a model that the person must be told of."""
    if call.basis in ("assumed", "unpriced") and call.model:
        unknown = _of(session).assumed_models if call.basis == "assumed" else _of(session).unpriced_models
        if len(unknown) < _MOST_NAMES:
            unknown[call.model] = call.terms.provider if call.terms else ""


def note_usage(state: State, session: Session, usage: e.Usage, asked: Charge, now: int) -> None:
    """`asked` is the call's reservation, if it had one."""
    if usage.nanos is None and usage.source == "api" and not usage.model:
        _of(session).unpriced_models[""] = ""
    if not (usage.basis or usage.nanos):
        return
    free, at = usage.basis in COSTS_NOTHING, now if usage.at is None else min(usage.at, now)
    note_call(session, usage)
    if asked.stage == "reserved" and asked.basis in COSTS_NOTHING:
        _note_whether_paid(state, asked.model, paid=not free)
    if usage.is_side or not (free or session.prices):
        return
    prices = _of(session)
    if usage.agent:
        if prices.free and not free and usage.agent not in prices.paying_agents:
            prices.paying_agents.append(usage.agent)
    elif at >= prices.at:
        if prices.named and prices.named[1] and (free or prices.named[0] == prices.model):
            _note_whether_paid(state, prices.named[0], paid=not free)
        prices.model, prices.free, prices.at = usage.model, free, at


def _note_whether_paid(state: State, name: str, *, paid: bool) -> None:
    """A gateway can serve a paid model under a name of its own, which only the response gives away."""
    machine = state.get(Machine)
    if paid != bool(machine and machine.prices and name in machine.prices.paid_names):
        prices = of_machine(state)
        others = [each for each in prices.paid_names if each != name]
        prices.paid_names = [*others, name][-_MOST_NAMES:] if paid else others


def count_assumed(state: State, session: Session, spent: Charge | Total, nanos: int) -> None:
    """A negative amount takes it back."""
    prices = _of(session)
    prices.assumed_nanos += nanos
    if nanos > 0:
        prices.assumed_at = max(prices.assumed_at, spent.at)
        note_on_machine(state, spent.model, spent.at, spent.terms.provider if spent.terms else "")


def note_on_machine(state: State, model: str, at: int, provider: str = "") -> None:
    assumed = of_machine(state).assumed
    before = assumed.pop(model, AssumedUse())
    assumed[model] = AssumedUse(provider or before.provider, max(at, before.at))
    if len(assumed) > _MOST_NAMES:
        del assumed[next(iter(assumed))]


def assumed_nanos(session: Session) -> int:
    return session.prices.assumed_nanos if session.prices else 0


def has_assumed_since(session: Session, at: int) -> bool:
    return session.prices is not None and session.prices.assumed_nanos > 0 and session.prices.assumed_at >= at


def note_told(session: Session, event: e.PricesTold) -> None:
    _of(session).told.setdefault(event.host, []).extend(event.models)


def of_machine(state: State) -> MachinePrices:
    machine = state.edit(Machine)
    machine.prices = machine.prices or MachinePrices()
    return machine.prices


def _of(session: Session) -> SessionPrices:
    session.prices = session.prices or SessionPrices()
    return session.prices
