from collections.abc import Sequence

import click

from burnguard.commands._common import console, json_option, print_json, table
from burnguard.commands._wiring import say
from burnguard.reports.hosts import HEADERS, NAMES, integrations, page


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...", type=click.Choice(NAMES, case_sensitive=False))
@click.option("--markdown", is_flag=True, help="Print the page docs/hosts.md.")
@json_option
def command(names: Sequence[str], markdown: bool, as_json: bool) -> None:
    """Show what burn can enforce through each integration, and what gets round it."""
    shown = [each for each in integrations() if not names or each.name in names]
    if as_json:
        print_json({"hosts": shown})
    elif markdown:
        click.echo(page(), nl=False)
    else:
        console().print(table(["", *HEADERS], ([each.name, *each.row] for each in shown)))
        for each in shown:
            click.echo(f"\n{each.title}")
            for label, text in each.details.items():
                say(f"  - {label}: {text}")
