"""The table of commands, and `burn --help`."""

from importlib import import_module
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

# The summaries stand here so that `burn --help` imports no command. It shows those of the first group, and shell
# completion shows them all.
GROUPS = {
    "Every day": {
        "status": "See what today has cost, and how each session stands",
        "usage": "Add up tokens and dollars over all your history",
        "why": "See where a session's dollars went",
        "init": "Wire burn into your coding agents",
        "doctor": "Check that burn would really stop them",
        "budget": "Cap the spending of a day, week, month or session",
        "enforce": "Stop runaways, instead of only warning of them",
        "stop": "Stop a session by hand",
        "resume": "Let a stopped session or a refused call go on",
        "undo": "Bring back work that an agent destroyed",
        "run": "Give one big job an allowance of its own",
        "proxy": "Count and limit the calls to a model server",
    },
    "More reports": {
        "pace": "See how fast a session is spending",
        "rewrites": "See what losing the prompt cache has cost",
        "blocks": "List every stop and warning",
        "audit": "List what the guards decided",
        "replay": "Try a policy on your past sessions",
        "pricing": "Show the list prices in use",
    },
    "Rules": {
        "policy": "Show or check the policy",
        "check": "Ask the guards about a command or a file",
        "holds": "Approve or reject the actions that wait for you",
        "shadow": "Only warn of runaways",
    },
    "Setup": {
        "team": "Share one budget between machines",
        "demo": "Watch burn stop a runaway",
        "hosts": "See what burn can do for each coding agent",
        "uninstall": "Take burn out of your coding agents",
        "conformance": "Test that every integration stops the same runaways",
    },
    "Records": {
        "journal": "Dump, verify or prune the journal",
        "receipts": "Export or verify signed receipts",
    },
    "For programs": {
        "mcp": "Guard an MCP server",
        "serve": "Answer /v1/authorize",
        "hook": "Handle one hook event",
        "statusline": "Print a line for a status bar",
    },
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for group in GROUPS.values() for name in group]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = import_module(f"{__package__}.{cmd_name}").command
        return command

    def format_help(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """All of it fits a terminal of 80 by 24."""
        (_, everyday), *others = GROUPS.items()
        lines = [
            "Usage: burn COMMAND [ARGS]...",
            f"{self.help} New here? Run `burn init`.",
            "",
            *(f"  {name:<9}{summary}" for name, summary in everyday.items()),
            "",
            *(f"{title + ':':<15}{', '.join(group)}" for title, group in others),
            "",
            "`burn COMMAND --help` explains a command. `burn --version` shows the version.",
        ]
        formatter.write("\n".join(lines))

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        from click.shell_completion import CompletionItem

        named = [(name, summary) for group in GROUPS.values() for name, summary in group.items()]
        found = [CompletionItem(name, help=summary) for name, summary in named if name.startswith(incomplete)]
        return found + click.Command.shell_complete(self, ctx, incomplete)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="burnguard", prog_name="burn")
def burn() -> None:
    """A local circuit breaker for coding agents."""
