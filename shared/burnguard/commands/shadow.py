import click

from burnguard.commands.enforce import set_mode
from burnguard.gateway import Gateway


@click.command()
def command() -> None:
    """Only record what the thresholds would refuse. Budgets and guards go on blocking."""
    set_mode(Gateway(), "shadow")
