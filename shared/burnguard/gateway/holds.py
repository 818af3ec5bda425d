"""Hold an intent for a person, and take their answer.

To the gateway, a hold is a refusal, and an approval is a one-time override for that intent, which it spends exactly
once. The holds have a lock of their own, which is kept while deciding and while writing the hold's file. So a retry
that races with an approval leaves no stale hold.
"""

import re
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from burnguard import cards, fault_rule
from burnguard import events as e
from burnguard.errors import BurnError
from burnguard.gateway import Gateway, Policies
from burnguard.guards.action import Ruling
from burnguard.guards.action_rules import Ruled
from burnguard.guards.intents import Intent
from burnguard.guards.readings import url_readings
from burnguard.store.holds import Hold, Holds

MAX_HOLDS = 200
SWEEP_MS = 5000
REJECTED = Ruling("hold.rejected", "deny", "", "the user rejected this action.", "Do not try it again.")
FULL = Ruling("hold.full", "deny", "", f"{MAX_HOLDS} actions are held already.", "Ask the user to answer them.")
RULINGS = (REJECTED, FULL)
_PROGRAM = re.compile(r"\s*([\w./+-]{1,100})(?:\s|$)")
_last_tidied: WeakKeyDictionary[Gateway, int] = WeakKeyDictionary()


def finding(ruled: Ruled, digest: str, retry: str) -> e.Finding:
    ruling, held = ruled.ruling, ruled.hold_minutes is not None
    firm = held or ruled.intent.irreversible
    return e.Finding(
        ruling.rule,
        "STOP",
        enforced=ruling.enforced,
        subject=ruling.subject,
        digest=digest,
        retry=retry,
        firm=firm,
        held=held,
    )


def submit(
    gateway: Gateway, events: Sequence[e.AnyEvent], root: str, ruled: Ruled | None, policies: Policies | None = None
) -> e.Decision:
    """Like `Gateway.submit`. If the Tool among the events is held, the decision's id is that of its hold."""
    tool = next((event for event in events if isinstance(event, e.Tool)), None) if ruled else None
    asked = next((f for f in tool.rulings if f.held and f.enforced), None) if tool else None
    if not (tool and asked and ruled and ruled.hold_minutes):
        return gateway.submit(events, root, policies=policies)
    holds, now = Holds(gateway.home), gateway.clock()
    with ExitStack() as stack:
        try:
            stack.enter_context(holds.locked())
            hold = holds.get(asked.digest)
            hold = hold if hold and now < hold.expires else None
            full = not hold and len(holds.names()) >= MAX_HOLDS and len(_pending(holds, now)) >= MAX_HOLDS
        except (BurnError, OSError) as error:
            return fault_rule.refusal(str(error))
        if hold and hold.rejected:
            refusal = replace(asked, limit=REJECTED.rule, held=False)
            again = replace(tool, rulings=tuple(refusal if f is asked else f for f in tool.rulings))
            events = [again if event is tool else event for event in events]
        decision = gateway.submit(events, root, policies=policies)
        if not cards.is_held(decision):
            if hold and not decision.blocked:  # `burn holds approve` died before it deleted the file.
                with suppress(OSError):
                    holds.drop(hold.digest)
            return decision
        if full:  # This is checked after the decision, so that an approved action still passes.
            return replace(decision, findings=(replace(asked, limit=FULL.rule, held=False),), id="")
        if hold is None:
            expires = now + max(1, round(ruled.hold_minutes * e.MINUTE))
            hold = Hold(
                decision.id, tool.session, asked.digest, asked.limit, now, expires, _details(ruled.intent), asked.retry
            )
            try:
                holds.put(hold)
            except (OSError, UnicodeError) as error:
                return fault_rule.refusal(str(error))
        return replace(decision, id=hold.id)


def pending(gateway: Gateway) -> list[Hold]:
    holds = Holds(gateway.home)
    if not holds.names():
        return []
    with holds.locked():
        return _pending(holds, gateway.clock())


def answer(gateway: Gateway, id: str, *, approve: bool) -> Hold:
    holds, now = Holds(gateway.home), gateway.clock()
    with holds.locked():
        hold = next((hold for hold in _pending(holds, now) if hold.id == id.lower()), None)
        if hold is None:
            raise BurnError(f"no action is held as {id!r}: it was answered, has expired or never was; see `burn holds`")
        override = e.Override(
            session=hold.session,
            host="cli",
            id=f"hold {hold.id} {approve}",
            how="once" if approve else "reject",
            limits=(hold.rule,),
            until=now + (hold.expires - hold.created) * approve,
            digest=hold.retry or hold.digest,
            refused_at=hold.created * approve,
        )
        gateway.record(override)
        if approve:
            holds.drop(hold.digest)
        else:
            holds.put(replace(hold, details={}, rejected=True))
    return hold


def time_left(gateway: Gateway, held: e.Decision) -> int:
    """The milliseconds for which a hold will wait: 0 once it has an answer. It takes no lock, so it can be polled."""
    digest = next(finding.digest for finding in held.findings if finding.held)
    with suppress(OSError):
        if (hold := Holds(gateway.home).get(digest)) and not hold.rejected:
            return max(0, hold.expires - gateway.clock())
    return 0


def tidy(gateway: Gateway) -> None:
    """Delete expired holds. It is cheap to call often: it works only every few seconds, and waits for no lock."""
    now = gateway.clock()
    if abs(now - _last_tidied.get(gateway, 0)) >= SWEEP_MS:
        _last_tidied[gateway], holds = now, Holds(gateway.home)
        with suppress(BurnError, OSError):
            if holds.names():
                with holds.locked(0):
                    _pending(holds, now)


def _pending(holds: Holds, now: int) -> list[Hold]:
    return sorted((hold for hold in holds.sweep(now) if not hold.rejected), key=lambda hold: hold.created)


def _details(intent: Intent) -> dict[str, str]:
    """What the person is shown. Arguments, messages, contents and a URL's path could hold a credential, so stay out."""
    program = _PROGRAM.match(intent.command) if intent.kind == "bash" else None
    details = {
        "action": intent.kind,
        "recipient": ", ".join(intent.recipients),
        "amount": "" if intent.amount is None else f"{intent.amount:f}",
        "asset": intent.asset,
        "chain": intent.chain,
        "method": intent.method[:32].upper(),
        "host": intent.url and (url_readings(intent.url)[0]["host"] or "(not a clear URL)"),
        "server": intent.server,
        "tool": intent.tool or intent.joined_name,
        "path": ", ".join(intent.paths)[:4096],
        "program": program[1] if program else "",
    }
    return {name: value.encode(errors="backslashreplace").decode() for name, value in details.items() if value}
