import click

from burnguard import hook_scripts
from burnguard.hosts import known


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("host")
@click.argument("args", nargs=-1)
@click.option("--serve", is_flag=True, hidden=True)
def command(host: str, args: tuple[str, ...], serve: bool) -> None:
    """Handle one hook event from stdin, and print the host's reply.

    This is for wiring by hand. `burn init` wires the same handler through a script that starts faster.
    """
    if serve:  # A plugin's relay starts the worker this way, since it does not know which Python has burn.
        from burnguard.hook.worker import server

        server.serve(host, *args)
    # An unknown host must not be a usage error, whose exit code 2 hosts read as a denial.
    hook_scripts.run(known(host), list(args))
