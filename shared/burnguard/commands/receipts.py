from pathlib import Path
from typing import BinaryIO

import click
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_pem_public_key

from burnguard.breaker.pieces import Session
from burnguard.commands._common import json_option, print_json
from burnguard.errors import BurnError
from burnguard.gateway import Gateway
from burnguard.gateway.receipt_export import export as export_receipts
from burnguard.reports.status import find_session
from burnguard.store import keys, receipts
from burnguard.store.home import state_dir

_MAX_LINE = 64 << 20  # The seal takes 250 bytes for each session.


@click.group()
def command() -> None:
    """Export or verify signed receipts."""


@command.command()
@click.argument("session", required=False)
@click.option("-o", "--output", type=click.File("wb"), default="-", help="Write to a file, not to stdout.")
def export(session: str | None, output: BinaryIO) -> None:
    """Print the receipts of one session, or of all.

    They are JSON lines, and the last one seals them.
    """
    gateway = Gateway()
    if session:
        session = find_session(gateway.read(lambda state: [id for id, _, _ in state.all(Session)]), session)
    output.writelines(line + b"\n" for line in export_receipts(gateway, session))


@command.command()
def key() -> None:
    """Print the public key, for whoever verifies."""
    public = keys.signing_key(state_dir()).public_key()
    click.echo(public.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo), nl=False)


@command.command()
@click.argument("file", required=False)
@click.option("--key", "key_file", metavar="PUB", help="The signer's `burn receipts key`. By default, this machine's.")
@json_option
def verify(file: str | None, key_file: str | None, as_json: bool) -> None:
    """Check that no receipt was edited, dropped, reordered or cut off.

    Without FILE, it checks the receipts in this machine's journal.
    """
    if file and not key_file and not (state_dir() / keys.KEY_FILE).exists():
        raise click.UsageError("this machine has no key; pass the signer's with --key")
    public = _public_key(key_file) if key_file else keys.signing_key(state_dir()).public_key()
    if file:
        with click.open_file(file, "rb") as lines:
            count = receipts.verify(public, iter(lambda: lines.readline(_MAX_LINE), b""))
    else:
        count = receipts.verify(public, export_receipts(Gateway()))
    print_json({"ok": True, "receipts": count}) if as_json else click.echo(f"{count:,} receipts verified.")


def _public_key(path: str) -> Ed25519PublicKey:
    try:
        with Path(path).open("rb") as file:
            public = load_pem_public_key(file.read(4096))
    except (ValueError, UnsupportedAlgorithm):
        public = None
    if not isinstance(public, Ed25519PublicKey):
        raise BurnError(f"{path} is not an Ed25519 public key; `burn receipts key` prints one")
    return public
