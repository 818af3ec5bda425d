import click

from burnguard.commands._common import json_option, print_json
from burnguard.gateway import Gateway, holds
from burnguard.gateway.status import timestamp
from burnguard.store.holds import Hold
from burnguard.text import duration, plain


@click.group(invoke_without_command=True)
@json_option
@click.pass_context
def command(context: click.Context, as_json: bool) -> None:
    """List the actions that wait for your approval, and answer them."""
    if context.invoked_subcommand:
        return
    gateway = Gateway()
    pending = holds.pending(gateway)
    if as_json:
        print_json({"holds": [_data(hold) for hold in pending]})
        return
    for hold in pending:
        _show(hold, f"expires in {duration(max(0, hold.expires - gateway.clock()))}")
        click.echo()
    click.echo("To answer: burn holds approve ID, or burn holds reject ID" if pending else "Nothing is held.")


@command.command()
@click.argument("id")
def approve(id: str) -> None:
    """Admit that exact action, once."""
    hold = holds.answer(Gateway(), id, approve=True)
    _show(hold, "approved")
    click.echo(f"It will pass once, if it is asked for within {duration(hold.expires - hold.created)}.")


@command.command()
@click.argument("id")
def reject(id: str) -> None:
    """Refuse that action."""
    _show(holds.answer(Gateway(), id, approve=False), "rejected")


def _data(hold: Hold) -> dict[str, str]:
    times = {"createdAt": timestamp(hold.created), "expiresAt": timestamp(hold.expires)}
    return {"id": hold.id, **hold.details, "session": hold.session, "rule": hold.rule, **times}


def _show(hold: Hold, state: str) -> None:
    """Nothing is cut short: the end of an address is what a look-alike changes."""
    click.echo(f"{hold.id}  {state}")
    for name, value in {**hold.details, "session": hold.session, "rule": hold.rule}.items():
        text = plain(value)
        for start in range(0, len(text), 66):
            click.echo(f"  {'' if start else name:<10} {text[start : start + 66]}")
