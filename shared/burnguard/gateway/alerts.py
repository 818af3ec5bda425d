"""Hand a STOP, or a hold, to the user's `onStop` command."""

from contextlib import suppress

import msgspec

from burnguard import cards
from burnguard.breaker.limits import LIMITS
from burnguard.events import Record
from burnguard.gateway.detached import start


def notify(command: str, record: Record) -> None:
    assert record.decision
    first = next((f for f in record.decision.findings if f.refuses and (f.limit in LIMITS or f.held)), None)
    if first is None:  # A guard has refused one call, and the agent goes on.
        return
    facts = {
        "id": record.decision.id,
        "at": record.at,
        "session": record.event.session,
        "host": record.event.host,
        "limit": first.limit,
        "value": cards.figure(first.limit, first.value),
        "threshold": cards.figure(first.limit, first.threshold),
        "message": cards.describe(first),
        "resume": cards.way_out(record.decision),
    }
    with suppress(OSError, ValueError):
        start(command, msgspec.json.encode(facts) + b"\n")
