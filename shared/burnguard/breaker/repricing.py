"""Fold in new prices for calls that are already counted. `gateway/pricing.py` works them out."""

from burnguard import events as e
from burnguard.breaker import chains, spending, totals, unknown_prices
from burnguard.breaker.limits import session_budget
from burnguard.breaker.pieces import Charge, Job, Session, Total
from burnguard.breaker.state import State

# What changes in the machine's spending, added up because a week can have 100,000 calls. For each minute, old share
# and new share: the tokens, the old nanodollars and the new ones.
_Moves = dict[tuple[int, e.Share, e.Share], tuple[int, int, int]]


def apply(state: State, event: e.Repriced) -> None:
    if not event.of_session:
        prices = unknown_prices.of_machine(state)
        prices.own, prices.table = event.own_prices, event.table
        prices.assumed = {model: use for model, use in prices.assumed.items() if model not in event.now_priced}
        return
    session, moves = state.edit(Session, event.of_session), _Moves()
    for name, nanos, basis in event.charges:
        _reprice(state, session, state.edit(Charge, event.of_session, name), e.Cost(nanos, basis), moves)
    for name, nanos, basis in event.totals:
        _reprice(state, session, state.edit(Total, event.of_session, name), e.Cost(nanos, basis), moves)
    for (minute, old_share, share), (tokens, old_nanos, new_nanos) in moves.items():
        spending.move_floors(state, minute, share, new_nanos - old_nanos)
        if share == old_share:
            spending.add(state, minute, share, 0, new_nanos - old_nanos)
        else:
            spending.add(state, minute, old_share, -tokens, -old_nanos)
            spending.add(state, minute, share, tokens, new_nanos)


def _reprice(state: State, session: Session, spent: Charge | Total, new: e.Cost, moves: _Moves) -> None:
    old, old_share = e.Cost(spent.nanos, spent.basis), spending.share_of(spent)
    spent.nanos, spent.basis = new
    _note_model(session, spent)
    if isinstance(spent, Charge) and not spent.counted:
        return
    tokens, change = spent.tokens.total + spent.estimate, (new.nanos or 0) - (old.nanos or 0)
    session.nanos += change
    session.unpriced += tokens * ((new.nanos is None) - (old.nanos is None))
    session_budget.move_floor(session, spent.at, change)
    if new.assumed or old.assumed:
        unknown_prices.count_assumed(state, session, spent, -old.assumed)
        unknown_prices.count_assumed(state, session, spent, new.assumed)
    if isinstance(spent, Charge) and spent.person_turn == session.person_turn:
        session.unattended_nanos += change
        chains.add_spend(state, session, spent, change)
    if spending.counts_on_machine(session, spent):
        key = spent.at - spent.at % e.MINUTE, old_share, spending.share_of(spent)
        so_far = moves.get(key, (0, 0, 0))
        moves[key] = so_far[0] + tokens, so_far[1] + (old.nanos or 0), so_far[2] + (new.nanos or 0)
    if isinstance(spent, Charge) and spent.job and not spent.counted_elsewhere:
        totals.add_to_job(state, spent.job, totals.JOB_NANOS, change)
        totals.add_to_job(state, spent.job, totals.JOB_ASSUMED, new.assumed - old.assumed)
        if spent.at <= (floors := state.edit(Job, "", spent.job).floors).get(totals.JOB_RESET_AT, -1):
            floors[totals.JOB_NANOS] += change


def _note_model(session: Session, spent: Charge | Total) -> None:
    if prices := session.prices:
        if spent.model == prices.model:
            prices.free = spent.basis in unknown_prices.COSTS_NOTHING
        if spent.basis != "assumed":
            prices.assumed_models.pop(spent.model, None)
        if spent.basis != "unpriced":
            prices.unpriced_models.pop(spent.model, None)
    unknown_prices.note_call(session, spent)
