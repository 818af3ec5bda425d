"""The `burn` command. Each subcommand is the `command` of one module here, imported only when it runs."""

import sys
from importlib import import_module

import click

from burnguard.errors import BurnError

# The summaries stand here so that `burn --help` imports no command.
GROUPS = {
    "Set up": {
        "init": "Wire burn into your coding agents",
        "uninstall": "Take burn's hooks out again",
        "doctor": "Check that burn would really fire",
        "demo": "Watch a runaway get stopped",
    },
    "Run": {
        "proxy": "Count and limit the calls to a model server",
        "run": "Run a big job under its own allowance",
        "mcp": "Authorize the tool calls of an MCP server",
        "serve": "Answer /v1/authorize on loopback",
    },
    "See": {
        "status": "Sessions against their limits",
        "why": "Where a session's tokens went",
        "usage": "Tokens and dollars over all history",
        "pace": "Tokens a minute, and the next hour",
        "rewrites": "Costly rewrites of the prompt cache",
        "blocks": "Every STOP and WARN",
        "audit": "What the guards decided",
        "replay": "Recompute verdicts, or try another policy",
        "pricing": "The list prices that burn uses",
    },
    "Control": {
        "enforce": "Start refusing at the thresholds",
        "shadow": "Only record what would be refused",
        "resume": "Lift the limit that tripped",
        "budget": "Cap dollars or tokens, per session or day",
        "policy": "Show or check the policy in force",
        "check": "Ask the guards about a command or file",
        "holds": "Approve or reject held actions",
    },
    "Verify and wire": {
        "hosts": "What burn can enforce on each host",
        "conformance": "Drive the same runaways through every door",
        "journal": "Dump, verify or prune the journal",
        "receipts": "Export or verify signed receipts",
        "hook": "Handle one hook event from stdin",
        "statusline": "One line for a host's status bar",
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

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, group in GROUPS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:<11}", summary) for name, summary in group.items()])


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="burnguard", prog_name="burn")
def burn() -> None:
    """A local circuit breaker for coding agents."""


def main() -> None:
    try:
        burn(prog_name="burn")
    except (BurnError, OSError) as error:
        from burnguard.text import plain

        sys.exit(f"burn: {plain(str(error))}")
