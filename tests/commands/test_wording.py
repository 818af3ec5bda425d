"""Screens are for people who have not read the manual, so they do without the words of burn's own design."""

import ast
import re
from pathlib import Path

import click
import pytest

import burnguard
from burnguard.commands._group import burn as commands
from tests.commands import worktrees
from tests.helpers import burn

JARGON = re.compile(r"(?i)\b(doors?|planes?|authoritative)\b")


def helps(command, name, parent=None):
    context = click.Context(command, info_name=name, parent=parent)
    yield command.get_help(context)
    for each in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from helps(command.get_command(context, each), each, context)


def test_no_help_has_jargon():
    texts = list(helps(commands, "burn"))
    assert len(texts) > 30 and [text for text in texts if JARGON.search(text)] == []


def test_no_message_in_the_source_has_jargon():
    found = []
    for file in Path(burnguard.__file__).parent.rglob("*.py"):
        if JARGON.search(source := file.read_text()) and "injection" not in file.parts:  # Its patterns quote attackers.
            nodes = list(ast.walk(ast.parse(source)))
            docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
            texts = (str(node.value) for node in nodes if isinstance(node, ast.Constant) and node not in docstrings)
            found += [(file.name, text) for text in texts if " " in text and JARGON.search(text)]
    assert found == []


@pytest.mark.slow
def test_no_screen_shows_a_stored_name_that_is_jargon(home):
    last = worktrees.work(home, budget=worktrees.BUDGET)[-1]
    lines = ["status", f"status {last}", "hosts", "doctor", "blocks all", "audit", "usage", "replay", "policy"]
    for line in [*lines, "receipts verify", "conformance api"]:
        done = burn(*line.split(), check=False)
        assert done.stdout and not JARGON.search(done.stdout + done.stderr), line
