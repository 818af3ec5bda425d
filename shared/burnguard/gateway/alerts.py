"""Run the user's `onStop` and `onWarn` commands. `breaker.alerts` says when."""

from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from burnguard import cards
from burnguard import events as e
from burnguard.breaker.alerts import candidates
from burnguard.breaker.limits import LIMITS
from burnguard.gateway.detached import start
from burnguard.policy import Policy
from burnguard.store import caches


def run(user: Policy, record: e.Record, finding: e.Finding, project: str = "") -> None:
    """Start the command for one finding of a decision, and do not wait for it."""
    assert record.decision
    if record.event.session.startswith(e.TRIAL_SESSION):
        return
    facts = {
        "kind": "limit" if finding.limit in LIMITS else "guard",
        "verdict": cards.label(finding),
        "refused": finding.refuses,
        "id": record.decision.id,
        "at": record.at,
        "session": record.event.session,
        "host": record.event.host,
        "project": project,
        "limit": finding.limit,
        "value": cards.figure(finding.limit, finding.value),
        "threshold": cards.figure(finding.limit, finding.threshold),
        "message": cards.describe(finding),
        "resume": _way_out(record.decision) if finding.refuses and not cards.is_fixed(record.decision) else None,
    }
    owners = (user, user.system) if user.system else (user,)
    for command in filter(None, dict.fromkeys(each.on_stop if finding.refuses else each.on_warn for each in owners)):
        with suppress(OSError, ValueError):
            start(command, msgspec.json.encode(facts) + b"\n")


def run_unrecorded(home: Path, user: Policy, record: e.Record) -> None:
    """Where the journal cannot remember that a cause was told of, an empty file does, for an hour."""
    assert record.decision
    record = replace(record, decision=replace(decision := record.decision, id=""))
    for finding in candidates(decision, stops=bool(user.on_stop), warnings=bool(user.on_warn)):
        is_shared = finding.digest or (finding.limit in LIMITS and LIMITS[finding.limit].cause)
        who = finding.digest if is_shared else record.event.session
        name = f"{who} {finding.limit} {finding.subject} {finding.level} {record.at // e.HOUR}"
        if not finding.lifted and caches.mark(home / "cache" / "warned", name):
            run(user, record, finding)


def _way_out(decision: e.Decision) -> str:
    is_unrecorded = not decision.id and any(each.refuses and each.limit in LIMITS for each in decision.findings)
    return f"{cards.RESUME_ALL} --for 30m" if is_unrecorded else cards.way_out(decision)
