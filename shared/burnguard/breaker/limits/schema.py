"""What describes a limit, and what it gives back when it is read."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from math import inf
from typing import Any, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from burnguard import events as e
from burnguard import text
from burnguard.breaker.context import Attempt, SessionContext
from burnguard.breaker.pieces import Agent, Flight, Session
from burnguard.breaker.state import Piece, State
from burnguard.policy import Policy
from burnguard.policy.merging import MergeRule

BUDGET_WARNS_AT = 0.8

# What a STOP refuses. "request" is only the call that tripped the limit, so the agent can go on with other work.
Scope = Literal["spawns", "work", "tools", "request"]
EVENTS_IN_SCOPE: dict[Scope, tuple[type[e.Event], ...]] = {
    "spawns": (e.Spawn, e.AgentStart),
    "work": (e.Spawn, e.Tool, e.Call, e.Prompt, e.PausePoint, e.TurnEnd),
    "tools": (e.Spawn, e.Tool, e.PausePoint, e.TurnEnd),
    "request": (e.Tool, e.Call),
}


class Unit(Struct, frozen=True, eq=False):
    show: Callable[[float], str]
    scale: int = 1  # Figures are whole numbers. This many make one of the policy's units, such as a dollar.

    def whole(self, level: float | None) -> int | None:
        """A level of the policy as a figure."""
        return None if level is None else round(level * self.scale)


IN_NUMBER = Unit(text.count)
IN_TOKENS = Unit(text.count)
IN_DOLLARS = Unit(text.dollars, e.NANOS_PER_USD)
IN_MILLISECONDS = Unit(text.duration)
IN_PERCENT = Unit(lambda hundredths: f"{hundredths / 100:g}%", 100)


class Gauge(Struct, gc=False):
    """One figure of a limit, beside its levels. A level of None is off."""

    limit: str
    value: int
    warn: int | None
    stop: int | None
    asked: int = 0  # What the request would add. A level fires on the request that would reach it.
    always_enforced: bool = False  # The user set it, so it holds in shadow mode too.
    subject: str = ""
    earlier: int = 0  # What has left the window. It still counts toward the warning.
    by_host: tuple[tuple[str, int], ...] = ()  # What each host has added to the value, for a STOP to show.
    assumed: bool = False  # Some of these dollars rest on an assumed price.
    group: str = ""  # Which of `Limit.shared_by` it measures, where a call can be in several.
    conversation: str = ""  # As in `Finding`.
    fixed_by: str = ""  # Likewise.

    @property
    def reaches_stop(self) -> bool:
        return self.stop is not None and self.value + self.asked >= self.stop

    def finding(self, policy: Policy) -> e.Finding | None:
        value = self.value + self.asked
        if self.stop is not None and value >= self.stop:
            enforced = self.always_enforced or policy.mode == "enforce"
            stop = e.Finding(self.limit, "STOP", value, self.stop, self.asked, enforced, subject=self.subject)
            return replace(
                stop, by_host=self.by_host, assumed=self.assumed, conversation=self.conversation, fixed_by=self.fixed_by
            )
        if self.warn is not None and value + self.earlier >= self.warn:
            subject = f"{value + self.earlier} in all" if self.earlier else self.subject
            return e.Finding(
                self.limit, "WARN", value, self.stop or 0, self.asked, subject=subject, assumed=self.assumed
            )
        return None

    def warning_only(self) -> "Gauge":
        """For where burn sees too little to refuse."""
        return replace(self, warn=self.warn or self.stop, stop=None)


class Cause(NamedTuple):
    """What several sessions meet together, such as today's budget. Its limit, level and subject belong to it too."""

    name: str = ""  # It changes when the cause is a new one, as on another day or after a reset.
    lasts: int = e.HOUR  # If no session has met it for this long, it is a new one as well.
    is_of_job: bool = False  # Only the sessions of one `burn run` share it.


ReadGauges = Callable[[SessionContext, Attempt], Iterable[Gauge]]
MayFire = Callable[[SessionContext, Attempt], object]
Reset = Callable[[State, str, Session, int], None]  # Takes the session's id, the session and the time.


def reaches(value: float, warn: float | None, stop: float | None) -> bool:
    return (warn is not None and value >= warn) or (stop is not None and value >= stop)


def budget_gauge(limit: str, value: int, cap: int, asked: int, assumed: bool = False) -> Gauge:
    return Gauge(limit, value, round(cap * BUDGET_WARNS_AT), cap, asked, always_enforced=True, assumed=assumed)


class CalibrationRule(Struct, frozen=True, kw_only=True):
    """How `burn policy calibrate` proposes a limit's levels. The figures are in the policy's units."""

    lowest_stop: float  # However quiet the past was, a STOP below this would catch ordinary work.
    highest_stop: float = inf
    headroom: float = 1.5  # The STOP goes just above this many times the highest ordinary figure.
    smallest_figure: float = 1  # A session that stays below this does not count as a sample.
    one_sample_a_day: bool = False  # For a figure of the machine, which many sessions show at once.
    warn_key: str = "warn"
    stop_key: str = "stop"


def _session_count_was_reset(context: SessionContext, agent: Agent, past: e.Finding) -> bool:
    return context.session.floors.get(past.limit, 0) >= agent.spawn_number


class Limit(Struct, frozen=True, kw_only=True):
    name: str  # Journals and receipts store it, so it never changes.

    # Its words, as in "fan-out: 41 spawns; stops at 41".
    title: str
    unit: Unit
    after_figure: str
    words: Callable[[e.Finding], str] | None = None  # In place of all that, for a limit with no figure to show.

    # What it measures, and what it refuses.
    gauges: ReadGauges  # It changes nothing, and gives no gauge where the limit does not apply.
    stops: Scope
    is_on: Callable[[Policy], object] = lambda policy: True  # Under any other policy, it has no gauges.
    # A quick test that spares most requests the gauges. It may be false only if none of them would give a finding.
    may_fire: MayFire | None = None
    judges: tuple[type[e.Event], ...] = ()  # The events that it is read for, if not those of its scope.
    opt_in: bool = False  # It exists only once the user sets it, so until then its blind spot is not mentioned.
    worth_retrying: bool = False  # A refusal passes by itself within moments.
    # The groups, such as a session, whose figures a call in flight adds to. A request waits for the calls of its group.
    shared_by: Callable[[SessionContext, Flight], Sequence[str]] | None = None
    # Why it cannot stop a session with this coverage. Empty if it can.
    blind_spot: Callable[[SessionContext, e.Coverage], str] | None = None
    # How it stands between requests, given the STOP of its last verdict if there is one. By default it is read again.
    standing: Callable[[SessionContext, e.Finding | None], Iterable[Gauge]] | None = None

    # What resets it.
    reset: Reset | None = None
    reset_by_prompt: bool = False  # A person's prompt resets it, as `burn resume --reset` does.
    resume_option: Literal["--once", "--reset", "--for 30m"]  # The one that a refusal suggests.
    # Whether two sessions share its figure. If so, lifting it for one also lifts it for the other, if that began later.
    common_to: Callable[[Session, Session], bool] | None = None
    ignores: Callable[[SessionContext, e.Override], bool] | None = None  # Whether an override does not lift it.
    # For a limit on spawns: whether a reset has freed an agent that started past it.
    was_reset_since: Callable[[SessionContext, Agent, e.Finding], bool] = _session_count_was_reset

    # Its keys in the policy, each with the way that a team's value combines with the user's.
    section: str = ""
    keys: Mapping[str, MergeRule] = {}
    calibration: CalibrationRule | None = None

    # When it speaks. By default, each level is announced once in a session.
    warns_again: bool = True  # After its figure has been back under the level.
    announced_for_each: Callable[[e.Event, e.Finding], str] | None = None  # Such as for each agent.
    is_news: Callable[[SessionContext, e.Event, e.Finding], bool | None] | None = None  # None: the default decides.
    # Where sessions share the cause of a finding, `burn status` says it once, and `onStop` and `onWarn` run once.
    cause: Callable[[SessionContext, e.Finding], Cause | None] | None = None
    is_alerted_here: Callable[[e.Finding], bool] | None = None  # By default every finding is, by its own machine.
    ends_turn: Callable[[SessionContext, e.Event], bool] | None = None  # By default its scope decides.

    # What it remembers beyond `totals`. These run in the fold, so they must not read the policy or a clock.
    # An observer gets each event of its class, other than a spawn, tool call or model request that was refused.
    observers: Mapping[type[e.Event], Callable[[State, Session, Any, int], None]] = {}
    # It gets each model request whose conversation the proxy has read, before that request is judged.
    before_turn: Callable[[State, Session, e.Call, e.Turn, int], None] | None = None
    after_decision: Callable[[State, Session, e.Record, e.Finding | None], None] | None = None  # With its own finding.
    forgettable: tuple[type[Piece], ...] = ()  # Pieces that pruning may drop once their session has gone quiet.

    @property
    def threshold(self) -> str:
        """The name of its section within `thresholds`."""
        return self.section.removeprefix("thresholds.")

    @property
    def judged_events(self) -> tuple[type[e.Event], ...]:
        return self.judges or EVENTS_IN_SCOPE[self.stops]
