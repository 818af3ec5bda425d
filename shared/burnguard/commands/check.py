import os
import sys
import textwrap
from typing import TextIO

import click

from burnguard.commands._common import json_option, print_json
from burnguard.errors import BurnError
from burnguard.gateway import Gateway
from burnguard.guards.action import Action, ActionContext, Delete, Read, Ruling, Shell, Write
from burnguard.guards.judge import judge
from burnguard.guards.project import checkout
from burnguard.text import plain
from burnguard.tool_calls.payloads import MAX_INPUT

_HEADINGS = {
    "allow": "ALLOW: no guard would stop this.",
    "warn": "WARN: this would run, with a warning.",
    "ask": "ASK: this would be denied, unless the host can ask a person.",
    "deny": "DENY: this would be stopped.",
}


@click.command()
@click.option("--command", "line", metavar="TEXT", help="A shell command. It is not run.")
@click.option("--file", metavar="PATH", help="A file that an agent's tool would touch.")
@click.option(
    "--operation",
    type=click.Choice(["read", "write", "edit", "delete"], case_sensitive=False),
    help="What would happen to the file. By default, write.",
)
@click.option(
    "--content",
    type=click.File(encoding="utf-8-sig", errors="replace"),
    help="A file with the new text, or - for stdin.",
)
@json_option
def command(line: str | None, file: str | None, operation: str | None, content: TextIO | None, as_json: bool) -> None:
    """Say what the guards would do, and why. Exits with 1 if they would stop it."""
    if (line is None) == (file is None):
        raise click.UsageError("give either --command or --file")
    if (line is not None and operation) or (content and (line is not None or operation in ("read", "delete"))):
        raise click.UsageError("--operation goes with --file, and --content with a write or an edit")
    gateway, cwd = Gateway(), os.getcwd()
    if warning := gateway.user_policy()[1]:
        click.echo(plain(f"Warning: {warning}"), err=True)
    action = Shell(line) if line is not None else _file_action(str(file), operation, content)
    judged = judge(action, ActionContext(cwd, str(gateway.home), dict(os.environ)), gateway.policy(checkout(cwd)))
    decision = next((ruling.answer for ruling in judged.rulings if ruling.enforced), "allow")
    if as_json:
        rulings = [_data(ruling) for ruling in judged.rulings]
        print_json({"decision": decision, "rulings": rulings, "capabilities": judged.capabilities})
    else:
        click.echo(_HEADINGS[decision])
        for ruling in judged.rulings:
            shadow = "" if ruling.enforced else " (shadow mode: only recorded)"
            _say(f"{ruling.rule}{shadow}: {ruling.reason}. {ruling.way_forward}")
        if judged.capabilities:
            _say(f"Capabilities: {', '.join(judged.capabilities)}")
    sys.exit(int(decision in ("deny", "ask")))


def _file_action(path: str, operation: str | None, content: TextIO | None) -> Action:
    if operation == "read":
        return Read(path)
    text = content.read(MAX_INPUT + 1) if content else None
    if text and len(text) > MAX_INPUT:
        raise BurnError(f"the content is larger than {MAX_INPUT >> 20} MB, which is the most that a hook takes")
    return Delete(path) if operation == "delete" else Write(path, text)


def _data(ruling: Ruling) -> dict[str, object]:
    return {name: getattr(ruling, name) for name in ("rule", "answer", "enforced", "subject", "reason")} | {
        "wayForward": ruling.way_forward
    }


def _say(text: str) -> None:
    click.echo(textwrap.fill(plain(text), 80, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False))
