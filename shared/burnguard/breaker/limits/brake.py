"""The brake that a person pulls with `burn stop`, for one session or for all. It holds in shadow mode too.

Brakes are numbered. A way past one, such as a suspension, does not get past a brake that was pulled later.
"""

from collections.abc import Iterable

from burnguard import events as e
from burnguard.breaker.context import Attempt, SessionContext
from burnguard.breaker.limits.schema import IN_NUMBER, Cause, Gauge, Limit
from burnguard.breaker.pieces import Machine, Session
from burnguard.breaker.state import State

NAME = "brake"
EVERY_SESSION = "every session"  # The subject of a finding. It is stored, so it never changes.


def pull(session: str = "", reason: str = "") -> e.Override:
    """The event that stops a session. With no session it stops all, those that start later too."""
    return e.Override(session=session, host="cli", how="stop", limits=(NAME,), reason=reason)


def _newest(context: SessionContext) -> int:
    """The number of the latest brake that holds this session, or 0."""
    brakes = context.machine.brakes
    number = max(brakes.get("", 0), brakes.get(context.id, 0)) if brakes else 0
    return number if number > context.session.floors.get(NAME, 0) else 0


def _gauges(context: SessionContext, attempt: Attempt) -> Iterable[Gauge]:
    if not _newest(context):
        return ()
    subject = "" if context.id in context.machine.brakes else EVERY_SESSION
    return (Gauge(NAME, 1, None, 1, always_enforced=True, subject=subject),)


def _note_override(state: State, session: Session, override: e.Override, now: int) -> None:
    if override.how == "stop":
        machine = state.edit(Machine)
        machine.brakes_pulled += 1
        machine.brakes[override.session] = machine.brakes_pulled
    elif override.how == "reset" and NAME in override.limits and not override.session:
        state.edit(Machine).brakes = {}


def _release(state: State, id: str, session: Session, now: int) -> None:
    """Free one session, also from the brake on all."""
    machine = state.edit(Machine)
    machine.brakes.pop(id, None)
    session.floors[NAME] = machine.brakes_pulled


def _cause(context: SessionContext, finding: e.Finding) -> Cause | None:
    return Cause(str(context.machine.brakes.get("")), 30 * e.DAY) if finding.subject == EVERY_SESSION else None


def _words(finding: e.Finding) -> str:
    if finding.subject == EVERY_SESSION:
        return "stopped by hand: every session, with `burn stop --all`"
    return "stopped by hand: this session, with `burn stop`"


LIMIT = Limit(
    name=NAME,
    title="stopped by hand",
    unit=IN_NUMBER,
    after_figure="",
    words=_words,
    gauges=_gauges,
    stops="work",
    may_fire=lambda context, attempt: context.machine.brakes,
    opt_in=True,
    reset=_release,
    resume_option="--reset",
    cause=_cause,
    ignores=lambda context, override: override.brakes_pulled < _newest(context),
    observers={e.Override: _note_override},
)
