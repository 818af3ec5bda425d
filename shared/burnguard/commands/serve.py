import sys

import click

from burnguard.authorize import server, wire
from burnguard.gateway import Gateway
from burnguard.text import plain
from burnguard.tool_calls.call import Caller

_FILE = click.Path(exists=True, dir_okay=False)


@click.command()
@click.option(
    "--port", type=click.IntRange(0, 65535), default=18090, show_default=True, metavar="PORT", help="Where to listen."
)
@click.option("--cert", type=_FILE, help="Serve HTTPS with this PEM certificate.")
@click.option("--key", type=_FILE, help="The certificate's private key.")
@click.option("--print-key", is_flag=True, help="Print the bearer key for clients, and exit.")
def command(port: int, cert: str | None, key: str | None, print_key: bool) -> None:
    """Answer POST /v1/authorize on loopback.

    Give clients the address as their apiUrl, and the bearer key as their apiKey. Relative paths and the team policy
    are those of the directory that it is started in.
    """
    if bool(cert) != bool(key):
        raise click.UsageError("--cert and --key go together")
    gateway = Gateway()
    if print_key:
        click.echo(server.bearer_key(gateway.home))
        return

    def ready(url: str) -> None:
        # A log file or a pipe gets only the key's place.
        shown = server.bearer_key(gateway.home) if sys.stdout.isatty() else f"in {gateway.home / server.KEY_FILE}"
        click.echo(f"burn answers POST {url}{server.PATH}\napiUrl: {url}\napiKey: {plain(shown)}")
        if cert:
            click.echo('Allows are unsigned: newer clients need decisionVerificationMode "warn" (unverified).')

    server.serve(Caller.here(gateway, "", wire.HOST), port, cert, key, ready)
