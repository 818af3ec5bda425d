import sys

import click
import msgspec

from burnguard.commands._common import duration, json_option, print_json
from burnguard.errors import BurnError
from burnguard.events import PolicySet, Record
from burnguard.gateway import Gateway
from burnguard.gateway.prune import prune as prune_journal
from burnguard.policy.stored import unpack_as_it_applied
from burnguard.store.journal import Damage


@click.group()
def command() -> None:
    """Dump, verify or prune the journal."""


@command.command()
@click.option("--session", default="", help="Only sessions whose id starts like this.")
@click.option("--json", is_flag=True, expose_value=False, help="It is JSON already.")
def dump(session: str) -> None:
    """Print each record as a line of JSON."""
    import json  # It escapes every character that a terminal could act on.

    for item in Gateway().journal.items():
        if isinstance(item, Damage):
            click.echo(f"burn: {item}", err=True)
        elif item.event.session.startswith(session):
            sys.stdout.write(json.dumps(_readable(item)) + "\n")


@command.command()
@json_option
def verify(as_json: bool) -> None:
    """Check every record's checksum."""
    records, damage = Gateway().journal.verify()
    if as_json:
        print_json({"ok": not damage, "records": records, "damage": damage})
    else:
        click.echo("\n".join([*damage, f"{records:,} records are intact."]))
    if damage:
        raise BurnError(f"the journal is damaged in {len(damage):,} place(s); the bytes are kept, and the rest is read")


@command.command()
@click.option("--older-than", type=duration, default="30d", show_default=True, metavar="TIME")
@click.option("--receipts", is_flag=True, help="Drop old receipts too. Export them first.")
@json_option
def prune(older_than: int, receipts: bool, as_json: bool) -> None:
    """Replace old records with a checkpoint. Counts, usage totals and receipts stay."""
    pruned = prune_journal(Gateway(), older_than, receipts=receipts)
    if as_json:
        print_json(pruned._asdict())
    else:
        click.echo(f"Pruned {pruned.segments:,} segment(s), and dropped {pruned.receipts:,} receipt(s).")


def _readable(record: Record) -> dict[str, object]:
    shown = msgspec.to_builtins(record)
    if record.decision:
        shown["decision"] = {
            "verdict": record.decision.verdict,
            "blocked": record.decision.blocked,
            **shown["decision"],
        }
    if record.receipt:
        shown["receipt"] = msgspec.json.decode(record.receipt)
    if isinstance(record.event, PolicySet):
        shown["event"]["policy"] = msgspec.to_builtins(unpack_as_it_applied(record.event.policy))
    return dict(shown)
