"""Dollars that a session, or its chain of headless sessions, has spent at list prices since a person last typed."""

from collections.abc import Iterable

from burnguard import events as e
from burnguard.breaker import chains
from burnguard.breaker.context import Attempt, SessionContext, is_hooked
from burnguard.breaker.limits import shared
from burnguard.breaker.limits.schema import (
    IN_DOLLARS,
    CalibrationRule,
    Gauge,
    Limit,
)
from burnguard.breaker.pieces import (
    Session,
)
from burnguard.breaker.state import State
from burnguard.policy.merging import LOWER_WINS

NAME = "unattended"


def _gauges(context: SessionContext, attempt: Attempt) -> Iterable[Gauge]:
    if context.allowance.nanos is not None:
        return ()
    levels, session = context.policy.thresholds.unattended, context.session
    warn, stop = IN_DOLLARS.whole(levels.warn_usd), IN_DOLLARS.whole(levels.stop_usd)
    gauge = Gauge(NAME, session.unattended_nanos, warn, stop, attempt.nanos)
    if session.chain:
        nanos, sessions = chains.shared_spend(context.state, session, context.now)
        if nanos > gauge.value:
            gauge.value, gauge.subject = nanos, f"{sessions:,} headless run{'s' * (sessions != 1)} of one prompt"
    # Without hooks, a person may be typing where burn cannot see it.
    return (gauge if is_hooked(session) else gauge.warning_only(),)


def _reset(state: State, id: str, session: Session, now: int) -> None:
    session.person_turn += 1
    session.attended_at, session.unattended_nanos = now, 0


def _reset_chain(state: State, session: Session, override: e.Override, now: int) -> None:
    """This is no part of `_reset`, which a headless session's own prompt also calls."""
    if override.how == "reset" and NAME in override.limits and (chain := chains.edit_chain_of(state, session)):
        chains.clear(chain)


def _is_news_to_chain(context: SessionContext, event: e.Event, finding: e.Finding) -> bool | None:
    """A chain hears of each level once, and not once in each of its sessions."""
    chain = chains.chain_of(context.state, context.session)
    return finding.level > chain.announced if chain and chains.is_shared(chain, context.session) else None


def _blind_spot(context: SessionContext, coverage: e.Coverage) -> str:
    without_prompts = "" if coverage.prompts else "burn cannot see when a person types, so it only warns"
    return shared.needs_prices(context, coverage) or without_prompts


LIMIT = Limit(
    name=NAME,
    title="unattended spend",
    unit=IN_DOLLARS,
    after_figure="at list prices since a person typed",
    gauges=_gauges,
    stops="work",
    blind_spot=_blind_spot,
    reset=_reset,
    reset_by_prompt=True,
    resume_option="--reset",
    section="thresholds.unattended",
    keys={"warnUsd": LOWER_WINS, "stopUsd": LOWER_WINS},
    calibration=CalibrationRule(
        lowest_stop=15, smallest_figure=1 / e.NANOS_PER_USD, warn_key="warnUsd", stop_key="stopUsd"
    ),
    is_news=_is_news_to_chain,
    observers={e.SessionEnd: chains.note_end, e.Override: _reset_chain},
    after_decision=chains.note_decision,
)
