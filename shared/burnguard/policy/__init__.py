"""The validated policy. Its JSON keys are the camelCase forms of these fields; a level of None is off."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, UnsetType, field

from burnguard.hosts import HOSTS
from burnguard.policy.guards import Guards
from burnguard.policy.section import Section

OFFLINE_USD = 5.0  # What a machine may spend while its team's database cannot be used, unless the policy says.

Count = Annotated[int, Meta(ge=1, le=10**18)]
Amount = Annotated[float, Meta(gt=0, le=10**9)]
Percent = Annotated[float, Meta(gt=0, le=100)]


class SpawnRate(Section, frozen=True):
    warn: Count | None = 8
    stop: Count | None = 16
    window_active_minutes: Amount | None = 15


class Fanout(Section, frozen=True):
    warn: Count | None = 24
    stop: Count | None = 41
    window_active_minutes: Amount | None = 120


class Depth(Section, frozen=True):
    warn: Count | None = None
    stop: Count | None = 3


class Sustained(Section, frozen=True):
    warn_tokens: Count | None = 3_500_000_000
    stop_tokens: Count | None = 5_000_000_000
    window_active_minutes: Amount | None = None


class LocalCompute(Section, frozen=True):
    warn_concurrent: Count | None = 4
    stop_concurrent: Count | None = None
    warn_occupied_ms: Count | None = None
    stop_occupied_ms: Count | None = None
    window_minutes: Amount = 15


class Unattended(Section, frozen=True):
    warn_usd: Amount | None = 25
    stop_usd: Amount | None = 50
    warn_minutes: Amount | None = 120
    stop_minutes: Amount | None = 240


class Repeat(Section, frozen=True):
    warn: Annotated[int, Meta(ge=2, le=40)] | None = 5
    stop: Annotated[int, Meta(ge=2, le=40)] | None = 10
    long_cycles: bool = True


class Compactions(Section, frozen=True):
    warn: Count | None = 3
    stop: Count | None = 5


class Sessions(Section, frozen=True):
    warn: Count | None = 10
    stop: Count | None = 20


class Plan(Section, frozen=True):
    warn_percent: Percent | None = 80
    stop_percent: Percent | None = None
    stop_rise_points: Percent | None = 50


class Thresholds(Section, frozen=True):
    spawn_rate: SpawnRate = SpawnRate()
    fanout: Fanout = Fanout()
    depth: Depth = Depth()
    sustained: Sustained = Sustained()
    local_compute: LocalCompute = LocalCompute()
    unattended: Unattended = Unattended()
    repeat: Repeat = Repeat()
    compaction: Compactions = Compactions()
    sessions: Sessions = Sessions()
    plan: Plan = Plan()


class Caps(Section, frozen=True):
    session_usd: Amount | None = None
    session_tokens: Count | None = None
    day_usd: Amount | None = None
    day_tokens: Count | None = None
    week_usd: Amount | None = None
    week_tokens: Count | None = None
    month_usd: Amount | None = None
    month_tokens: Count | None = None


class Budget(Caps, frozen=True):
    """The caps for the whole machine, and those for single projects and hosts."""

    projects: dict[str, Caps] = {}  # By folder.
    hosts: dict[str, Caps] = {}

    def __post_init__(self) -> None:
        for folder in self.projects:
            if not (folder.startswith(("/", "\\", "~")) or folder[1:2] == ":") or "\0" in folder:
                raise ValueError(f"projects: {folder!r} is not a full path, such as ~/work/app")
        for host in self.hosts:
            if host not in HOSTS:
                raise ValueError(f"hosts: {host!r} is not a host; the hosts are {', '.join(HOSTS)}")


class Price(Section, frozen=True):
    """Dollars per million tokens. A cache rate that is left out is the input rate."""

    input: Annotated[float, Meta(ge=0, le=10**6)]
    output: Annotated[float, Meta(ge=0, le=10**6)]
    cache_read: Annotated[float, Meta(ge=0, le=10**6)] | None = None
    cache_write: Annotated[float, Meta(ge=0, le=10**6)] | None = None
    cache_write1h: Annotated[float, Meta(ge=0, le=10**6)] | None = field(default=None, name="cacheWrite1h")


class Advisories(Section, frozen=True):
    context_tokens: Count | None = 500_000
    rewrite_usd: Amount | None = 1


class TeamBudget(Section, frozen=True):
    """How this machine shares a budget with others. The caps themselves are in the database."""

    database: str | None = None
    offline_usd: Annotated[float, Meta(ge=0, le=10**9)] | None = None  # None is OFFLINE_USD, or 0 under CI.


class Policy(Section, frozen=True):
    mode: Literal["shadow", "enforce"] = "shadow"
    failure_mode: Literal["open", "closed"] = "open"
    thresholds: Thresholds = Thresholds()
    budget: Budget = Budget()
    guards: Guards = Guards()
    prices: dict[str, Price] = {}
    advisories: Advisories = Advisories()
    team: TeamBudget = TeamBudget()
    on_stop: str | None = None
    on_warn: str | None = None
    system: "System | UnsetType" = UNSET  # No file has this key. It is set where an administrator's policy applies.


class Administrator(Section, frozen=True):
    contact: Annotated[str, Meta(max_length=200)] = ""  # Whom a refusal tells the user to ask.
    may_lift: tuple[str, ...] | bool = False  # Sections, keys and guard rules that a user may lift all the same.


class SystemFile(Policy, frozen=True):
    """The keys of the administrator's file."""

    administrator: Administrator = Administrator()


class System(Section, frozen=True):
    """What the administrator has set. It is recorded with each policy that it is part of, so replay knows it too."""

    written: dict[str, Any]  # The file's valid keys, without those that may hold a credential.
    alone: Policy  # The policy that those keys make by themselves.
    administrator: Administrator = Administrator()
    fixed_limits: tuple[str, ...] = ()  # Nobody can lift these past their levels in `alone`.
    fixed_guards: Literal["", "written", "all"] = ""  # "written" is what the file adds to the built-in rules.
    names_database: bool = False  # `team.database` is the administrator's, so no variable replaces it.
    invalid_since: int = 0  # When the file was last changed, if it has a mistake.
    on_stop: str | None = None
    on_warn: str | None = None

    @property
    def contact(self) -> str:
        return self.administrator.contact or "your administrator"
