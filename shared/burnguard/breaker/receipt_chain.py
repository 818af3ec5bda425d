"""Which records get a receipt. Receipts are kept for good, so a verdict that repeats unchanged gets no new one."""

import msgspec

from burnguard import events as e
from burnguard.breaker.limits import LIMITS
from burnguard.breaker.pieces import Chain
from burnguard.breaker.state import Piece, State
from burnguard.digests import blake2b

_REMEMBERED = 8  # Parallel requests take turns at a few verdicts, so remembering only the last would not do.


class Signed(Piece):
    """What a session's latest receipts were for."""

    verdicts: list[bytes] = []  # Their fingerprints, oldest first.
    unsigned: int = 0  # The verdicts since the newest receipt that got none. The next one stands for them too.


def stands_for(state: State, record: e.Record) -> int:
    """How many verdicts this record's receipt is to stand for, or 0 if it gets none."""
    if not _is_worth_a_receipt(record):
        return 0
    signed = state.get(Signed, record.event.session) or Signed()
    return 0 if _fingerprint(record) in signed.verdicts else 1 + signed.unsigned


def note(state: State, record: e.Record) -> None:
    """Fold in whether a record got a receipt."""
    if record.receipt:
        state.edit(Chain, record.event.session).head = record.receipt
        signed = state.edit(Signed, record.event.session)
        signed.unsigned = 0
        if record.decision is None:  # After a person has stepped in, the same STOP is news again.
            signed.verdicts = []
        elif fingerprint := _fingerprint(record):
            signed.verdicts = [*signed.verdicts, fingerprint][-_REMEMBERED:]
    elif _is_worth_a_receipt(record):
        state.edit(Signed, record.event.session).unsigned += 1


def _is_worth_a_receipt(record: e.Record) -> bool:
    if record.decision is None:
        return type(record.event) in (e.Override, e.Allowance)
    return record.decision.verdict != "OK" or type(record.event) in (e.Spawn, e.AgentStart)


def _fingerprint(record: e.Record) -> bytes | None:
    """The same for each repeat of a verdict on one day, whatever its figures. None for what is never a repeat."""
    event, decision = record.event, record.decision
    if decision is None or decision.used or (isinstance(event, e.Spawn | e.AgentStart) and not decision.blocked):
        return None
    findings = sorted((f.limit, f.verdict, f.threshold, f.refuses, f.lifted, f.digest) for f in decision.findings)
    action: tuple[str, ...] = ()
    if isinstance(event, e.Tool | e.ToolResult) and any(f.limit not in LIMITS for f in decision.findings):
        action = event.digest, event.result if isinstance(event, e.ToolResult) else ""  # A guard rules on one action.
    facts = record.at // e.DAY, record.policy, type(event).__name__, findings, action
    return blake2b(msgspec.msgpack.encode(facts), digest_size=8).digest()
