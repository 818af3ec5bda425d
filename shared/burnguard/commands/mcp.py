import sys

import click

from burnguard.authorize import mcp
from burnguard.commands._common import duration
from burnguard.gateway import Gateway
from burnguard.tool_calls.call import Caller


def _name(text: str) -> str:
    if not (0 < len(text) <= 200 and text.isprintable()):
        raise ValueError("a name has 1 to 200 printable characters")
    return text


@click.command(context_settings={"allow_interspersed_args": False})
@click.option("--name", required=True, type=_name, metavar="ID", help="The server's name in guards.actions.")
@click.option("--session", type=_name, metavar="ID", help="The session to count under. By default, mcp-ID.")
@click.option(
    "--wait", type=duration, default="25s", show_default=True, metavar="TIME", help="How long a held call waits."
)
@click.argument("server", nargs=-1, required=True, metavar="-- COMMAND...")
def command(name: str, session: str | None, wait: int, server: tuple[str, ...]) -> None:
    """Authorize the tool calls of a stdio MCP server.

    Put this command in place of the server's own in your MCP client. It governs only what is routed through it.
    """
    sys.exit(mcp.run(Caller.here(Gateway(), session or f"mcp-{name}", mcp.HOST), name, wait / 1000, server))
