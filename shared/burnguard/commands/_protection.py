"""What the user's wiring does, for `burn replay --history`."""

import os
from functools import cache
from itertools import chain
from pathlib import Path

from burnguard import hosts
from burnguard.gateway import Gateway
from burnguard.reports.past.enforcing import Protection, ProtectionOf
from burnguard.reports.past.events import HistoryEvents
from burnguard.setup import wiring
from burnguard.setup.wiring.contract import Scope

NOT_WIRED = "not wired"


def wired_protection(history: HistoryEvents) -> ProtectionOf | None:
    """None if nothing is wired at all. Someone who is only trying burn wants to know what it would do."""

    @cache
    def protection_in(host: str, scope: Scope) -> Protection:
        if not wiring.is_wired(host, scope):
            return Protection(NOT_WIRED)
        from burnguard.setup.doctor.host import HostChecks

        found = HostChecks(host, Gateway(), scope)
        failure = next((check.text for check in found.checks_of_settings() if check.state == "fail"), "")
        return Protection(failure, can_pause=not found.is_from_earlier_release)

    scope_of = cache(wiring.scope_of)
    places = {(host, scope_of(folder)) for host, folder in history.places.values()}
    others = ((host, scope_of("")) for host in hosts.HOSTS if Path(hosts.manifest(host).folder(os.environ)).is_dir())
    if not any(wiring.is_wired(*place) for place in chain(places, others)):
        return None
    return lambda host, folder: protection_in(host, scope_of(folder))
