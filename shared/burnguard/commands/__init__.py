"""The `burn` command. Each subcommand is the `command` of one module here, imported only when it runs."""

import sys
import threading
from importlib import import_module
from itertools import batched
from typing import TYPE_CHECKING

import click

from burnguard.errors import BurnError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

EXIT_UNEXPECTED_ERROR = 70  # EX_SOFTWARE. Not 1, by which commands report what they found.

# The summaries stand here so that `burn --help` imports no command.
GROUPS = {
    "Set up": {
        "init": "wire it into your agents",
        "uninstall": "take the hooks out again",
        "doctor": "check that it would fire",
        "demo": "watch it stop a runaway",
    },
    "Run": {
        "proxy": "limit a model server",
        "run": "give a job an allowance",
        "mcp": "guard an MCP server",
        "serve": "answer /v1/authorize",
    },
    "See": {
        "status": "sessions against limits",
        "why": "where the tokens went",
        "usage": "totals over all history",
        "pace": "tokens a minute",
        "rewrites": "costly cache rewrites",
        "blocks": "every STOP and WARN",
        "audit": "what the guards decided",
        "replay": "recheck, or try a policy",
        "pricing": "the list prices in use",
    },
    "Control": {
        "enforce": "refuse at the thresholds",
        "shadow": "only record them",
        "stop": "stop a session by hand",
        "resume": "lift a STOP",
        "undo": "bring back lost work",
        "budget": "cap dollars or tokens",
        "policy": "show or check the policy",
        "check": "ask the guards",
        "holds": "approve held actions",
    },
    "Verify and wire": {
        "hosts": "what works on each host",
        "conformance": "test every door alike",
        "journal": "dump, verify or prune",
        "receipts": "export or verify",
        "hook": "handle one hook event",
        "statusline": "a line for a status bar",
    },
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for group in GROUPS.values() for name in group]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"{__name__}.{cmd_name}").command
        return command

    def format_help(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Two columns, so that all of it fits a terminal of 80 by 24."""
        formatter.write(f"Usage: burn COMMAND [ARGS]...   {self.help}\n")
        for title, group in GROUPS.items():
            formatter.write(f"{title}:\n")
            for row in batched(group.items(), 2):
                formatter.write("".join(f"  {name:<12}{summary:<25}" for name, summary in row).rstrip() + "\n")
        formatter.write("More: burn COMMAND --help, burn --version\n")

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        from click.shell_completion import CompletionItem

        named = [(name, summary) for group in GROUPS.values() for name, summary in group.items()]
        found = [CompletionItem(name, help=summary) for name, summary in named if name.startswith(incomplete)]
        return found + click.Command.shell_complete(self, ctx, incomplete)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="burnguard", prog_name="burn")
def burn() -> None:
    """A local circuit breaker for coding agents."""


def main() -> None:
    threading.excepthook = _thread_failed
    try:
        burn(prog_name="burn")
    except (BurnError, OSError) as error:
        from burnguard.text import plain

        sys.exit(f"burn: {plain(str(error))}")
    except Exception as error:
        _report_crash(error)
        sys.exit(EXIT_UNEXPECTED_ERROR)


def _thread_failed(failure: threading.ExceptHookArgs) -> None:
    if isinstance(failure.exc_value, Exception):
        _report_crash(failure.exc_value)


def _report_crash(error: Exception) -> None:
    import traceback

    from burnguard.store import error_log
    from burnguard.store.home import state_dir
    from burnguard.text import plain

    if entry := error_log.record(state_dir(), error, "the command line"):
        summary = plain(f"{type(error).__name__}: {error}"[:300])
        click.echo(f"burn: unexpected error: {summary}\nThe stack trace is in {plain(str(entry))}", err=True)
    else:
        traceback.print_exception(error)
