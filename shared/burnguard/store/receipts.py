"""Signed receipts, chained per session, and the export that can be checked on another machine.

A line is a JSON object. Its Ed25519 `signature` covers the rest, with sorted keys and no spaces.
"""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec

from burnguard.digests import sha256
from burnguard.errors import BurnError

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

FORMAT = 2
_canonical = msgspec.json.Encoder(order="sorted").encode


class Link(msgspec.Struct, frozen=True):
    """A place in a chain: a receipt's number and hash."""

    seq: int = 0
    hash: str = ""

    @classmethod
    def of(cls, receipt: bytes) -> "Link":
        return cls(msgspec.json.decode(receipt)["seq"], sha256(receipt).hexdigest()) if receipt else cls()


class Ends(NamedTuple):
    """What the seal says about one session's chain."""

    pruned: bytes  # The last receipt that was dropped.
    head: bytes
    unsigned: int  # Verdicts since the newest receipt that got none.


def chain_name(session: str) -> str:
    return sha256(session.encode()).hexdigest()


def sign(key: "Ed25519PrivateKey", session: str, previous: bytes, facts: dict[str, Any]) -> bytes:
    link = Link.of(previous)
    return _signed(
        key, {**facts, "type": "receipt", "session": chain_name(session), "seq": link.seq + 1, "prev": link.hash}
    )


def export(key: "Ed25519PrivateKey", receipts: Iterable[bytes], chains: dict[str, Ends], now: int) -> Iterator[bytes]:
    """The receipts, then a signed seal, without which a cut tail would look like the end."""
    order = sha256()
    for receipt in receipts:
        order.update(receipt)
        yield receipt
    ends = {
        chain_name(session): {"after": Link.of(pruned), "head": Link.of(head), "repeats": unsigned}
        for session, (pruned, head, unsigned) in chains.items()
    }
    yield _signed(key, {"type": "seal", "at": now, "chains": ends, "order": order.hexdigest()})


def verify(key: "Ed25519PublicKey", lines: Iterable[bytes]) -> int:
    """Return the number of receipts in an export, or raise at the first thing that is wrong."""
    order, count = sha256(), 0
    starts: dict[str, Link] = {}
    heads: dict[str, Link] = {}
    seal = None
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        if seal:
            raise BurnError(f"line {number} comes after the seal")
        body = _checked(key, line, number)
        if body["type"] == "seal":
            seal = body
            continue
        chain, previous = body["session"], Link(body["seq"] - 1, body["prev"])
        if heads.get(chain, starts.setdefault(chain, previous)) != previous:
            raise BurnError(f"line {number} does not follow its session's last receipt: one was dropped or reordered")
        receipt = _canonical(body)
        heads[chain] = Link.of(receipt)
        order.update(receipt)
        count += 1
    if seal is None:
        raise BurnError("the closing seal is missing: the file was cut")
    for chain, ends in seal["chains"].items():
        after, head = Link(**ends["after"]), Link(**ends["head"])
        if (starts.get(chain, after), heads.get(chain, after)) != (after, head):
            raise BurnError(f"session {chain[:12]} lacks its first or last receipts")
    if order.hexdigest() != seal["order"]:
        raise BurnError("the receipts are not the ones that were sealed, in that order")
    return count


def _signed(key: "Ed25519PrivateKey", body: dict[str, Any]) -> bytes:
    body["format"] = FORMAT
    return _canonical({**body, "signature": key.sign(_canonical(body)).hex()})


def _checked(key: "Ed25519PublicKey", line: bytes, number: int) -> dict[str, Any]:
    import json

    from cryptography.exceptions import InvalidSignature

    try:
        body: dict[str, Any] = json.loads(line, object_pairs_hook=_unique_keys)
        signature = bytes.fromhex(body["signature"])
        key.verify(signature, _canonical({name: value for name, value in body.items() if name != "signature"}))
    except InvalidSignature:
        raise BurnError(f"line {number} was edited, or signed with another key") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise BurnError(f"line {number} is not a receipt") from None
    if body.get("format") not in (1, FORMAT):
        raise BurnError(f"line {number} has format {body.get('format')}; upgrade burn")
    return body


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # Readers disagree on which of two values counts, so an added key could show what was never signed.
    if len(result := dict(pairs)) != len(pairs):
        raise ValueError("a key is repeated")
    return result
