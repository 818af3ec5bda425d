"""The limits that the administrator has set, which nobody can lift.

The policy in force has the lower of the user's level and the administrator's, and a user may lift their own. So each
such limit is read a second time: at the administrator's level, with no job's allowance and no reset of its count.
"""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from burnguard.breaker.context import SessionContext
from burnguard.breaker.limits import LIMITS
from burnguard.breaker.limits.schema import Gauge
from burnguard.events import Finding

# A prompt restarts these counts, and that is part of what the limit means.
_KEPT_FLOORS = frozenset(name for name, limit in LIMITS.items() if limit.reset_by_prompt)


def gauges(context: SessionContext, read: Callable[[SessionContext], Iterable[Gauge] | None]) -> list[Gauge]:
    """What `read` gives for the administrator's limits."""
    system = context.policy.system
    if not (system and system.fixed_limits):
        return []
    session, machine = context.session, context.machine
    if not session.floors.keys() <= _KEPT_FLOORS:
        session = replace(session, floors={name: at for name, at in session.floors.items() if name in _KEPT_FLOORS})
    if machine.floors or machine.folder_floors:
        machine = replace(machine, floors={}, folder_floors={})
    theirs = context.for_administrator(system, session, machine)
    found = [gauge for gauge in read(theirs) or () if gauge.limit in system.fixed_limits]
    for gauge in found:
        gauge.fixed_by = system.contact
    return found


def with_findings(
    context: SessionContext, found: list[Finding], read: Callable[[SessionContext], Iterable[Gauge] | None]
) -> list[Finding]:
    """Add the administrator's findings. A STOP replaces the user's for that limit; a warning speaks only if alone."""
    system = context.policy.system
    if not system:
        return found
    fixed = [finding for gauge in gauges(context, read) if (finding := gauge.finding(system.alone))]
    if not fixed:
        return found
    stopped = {finding.limit for finding in fixed if finding.refuses}
    kept = [finding for finding in found if finding.limit not in stopped]
    spoken = {finding.limit for finding in kept}
    return [*(finding for finding in fixed if finding.limit not in spoken), *kept]
