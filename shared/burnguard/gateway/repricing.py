"""Work out which of the journal's calls have another price today. This is imported only when some may."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import batched
from pathlib import Path

import msgspec
from msgspec.structs import replace

from burnguard import events as e
from burnguard.breaker.pieces import Charge, MachinePrices, Session, Total
from burnguard.breaker.state import State
from burnguard.breaker.unknown_prices import assumed_nanos
from burnguard.errors import BurnError
from burnguard.gateway.batch import stored_policy
from burnguard.gateway.intake import MAX_NANOS
from burnguard.policy import Policy, Price
from burnguard.usage import price_table
from burnguard.usage.price_lookup import find
from burnguard.usage.prices import override, price

_CALLS_PER_RECORD = 2000


def repriced(
    state: State, applied: MachinePrices, user: Policy, own: bytes, home: Path, *, is_due: bool
) -> list[e.Repriced]:
    """`applied` has the prices that the journal was last brought to, and `own` is the user's, as it stores them."""
    with suppress(BurnError), price_table.cached_in(home):  # Without a price table, nothing can be corrected.
        # Two installations may share a journal, so only a newer table counts as an upgrade.
        table = max(applied.table, _version(price_table.table().version)) if applied.assumed else applied.table
        # A call that was in flight while the user edited the prices is recorded at the old ones.
        now_priced = [model for model in applied.assumed if user.prices and override(model, user)]
        if not (is_due or now_priced or table != applied.table):
            return []
        if table != applied.table:
            found = {model: find(model, use.provider) for model, use in applied.assumed.items()}
            now_priced += [model for model, match in found.items() if match and not match.assumed]
        before = Policy(prices=msgspec.msgpack.decode(applied.own, type=dict[str, Price]) if applied.own else {})
        events = list(_sessions(state, before, user, all_assumed=bool(now_priced)))
        if events or now_priced or (own, table) != (applied.own, applied.table):
            # It comes first, so that the events after it name again any model that is still assumed in fast mode.
            return [e.Repriced(own_prices=own, table=table, now_priced=tuple(now_priced)), *events]
    return []


@cache
def _version(text: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", text)))


def _sessions(state: State, before: Policy, user: Policy, *, all_assumed: bool) -> Iterator[e.Repriced]:
    is_edited = cache(lambda model: override(model, before) != override(model, user))
    sessions = {
        id: session
        for id, _, session in state.all(Session)
        if before.prices != user.prices or session.unpriced or (all_assumed and assumed_nanos(session))
    }
    for id, session in sessions.items():
        changes = partial(_changes, policy=_with_team_prices(state, session, user), is_edited=is_edited)
        for part in batched(changes(state.all(Charge, [id])), _CALLS_PER_RECORD):
            yield e.Repriced(of_session=id, charges=part)
        for part in batched(changes(state.all(Total, [id])), _CALLS_PER_RECORD):
            yield e.Repriced(of_session=id, totals=part)


def _changes(
    pieces: Iterable[tuple[str, str, Charge | Total]], policy: Policy, is_edited: Callable[[str], bool]
) -> Iterator[tuple[str, int | None, e.Basis]]:
    for _, name, spent in pieces:
        may_differ = spent.model and (spent.nanos is None or spent.basis == "assumed" or is_edited(spent.model))
        if may_differ and (cost := _new_cost(spent, policy)):
            yield name, *cost


def _with_team_prices(state: State, session: Session, user: Policy) -> Policy:
    """The user's prices, with those that a trusted team policy set when the session was last judged."""
    if not session.team_policy:
        return user
    users_then, combined = (stored_policy(state, digest).prices for digest in session.team_policy)
    return Policy(prices=user.prices | {name: own for name, own in combined.items() if users_then.get(name) != own})


def _new_cost(spent: Charge | Total, policy: Policy) -> e.Cost | None:
    """None if it stays as it is."""
    terms = spent.terms
    if terms and terms.reported is not None:
        return None
    tokens = spent.tokens + (spent.estimated_as or e.Tokens(spent.estimate)) if spent.estimate else spent.tokens
    if isinstance(spent, Total):  # Only the mean size of its requests is left.
        terms = replace(terms or e.Terms(), context=(tokens.total - tokens.output) // max(1, spent.calls))
    nanos, basis = price(spent.model, tokens, spent.at, policy, terms)
    cost = e.Cost(nanos and min(nanos, MAX_NANOS), basis)
    return None if cost == (spent.nanos, spent.basis) or nanos is spent.nanos is None else cost
