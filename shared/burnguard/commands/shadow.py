import click

from burnguard.commands.enforce import set_mode
from burnguard.gateway import Gateway


@click.command()
def command() -> None:
    """Only warn of runaways, and record what would have been refused.

    Your own caps and the guards go on blocking. `burn enforce` switches back.
    """
    set_mode(Gateway(), "shadow")
