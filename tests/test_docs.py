"""The manual's examples run, its links lead somewhere, and what is generated is fresh."""

import json
import re
import shlex
from collections import defaultdict
from types import SimpleNamespace

import click
import msgspec
import pytest

from burnguard.commands._group import GROUPS
from burnguard.commands._group import burn as cli
from burnguard.policy import Policy, SystemFile
from burnguard.policy.parse import parse
from burnguard.reports.policy import values
from tests.helpers import ROOT, burn

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
POLICY_KEYS = set(msgspec.to_builtins(Policy()))


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def each(language):
    return [pytest.param(block, id=page.name) for page in PAGES for block in blocks(page, language)]


# The examples for frameworks need those installed, so tests/real runs them.
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python") and p.stem != "integrations"], ids=str)
def test_python_examples_run(page):
    told = []
    reply = SimpleNamespace(input_tokens=10, output_tokens=2)
    names = {"send": lambda: pytest.fail("it was to be held"), "tell_agent": told.append, "call_model": lambda: reply}
    for block in blocks(page, "python"):
        exec(block, names)
    assert names["guard"].status()["tokens"]


@pytest.mark.parametrize("block", each("json"))
def test_json_examples_parse_and_policies_are_valid(block):
    if set(json.loads(block)) & POLICY_KEYS:
        parse(block.encode(), "the example", SystemFile if "administrator" in json.loads(block) else Policy)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_and_their_options_exist(page):
    shown = [
        line for block in blocks(page, "(?:sh|console)") for line in re.findall(r"^(?:\$ )?(burn .*)", block, re.M)
    ]
    for line in shown + re.findall(r"`(burn [a-z][^`]*)`", page.read_text()):
        command, context = cli, click.Context(cli)
        for word in shlex.split(re.sub(r"[\[\]]|\\\|", " ", re.split(r" -- | [|>#] ", line)[0]))[1:]:
            if word.startswith("--"):
                assert word in [name for option in command.get_params(context) for name in option.opts], line
            elif isinstance(command, click.Group) and re.fullmatch("[a-z]+", word):
                command = command.get_command(context, word) or (command if command is not cli else None)
                assert command, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_the_documented_defaults_are_the_codes():
    shown = {
        key: value for key, value in values(Policy()).items() if not key.startswith("guards.") or key == "guards.mode"
    }
    sections = defaultdict(list)
    for key, value in shown.items():
        section, _, name = key.rpartition(".")
        sections[section].append(f"`{name}`" + ("" if value in (None, {}) else f": {json.dumps(value)}"))
    table = "| Under | Keys |\n|---|---|\n" + "".join(
        f"| {f'`{section}`' if section else 'The top'} | {', '.join(keys)} |\n" for section, keys in sections.items()
    )
    assert table in (ROOT / "docs/policy.md").read_text(), f"docs/policy.md should end with:\n{table}"


def test_the_help_fits_one_screen_and_every_command_loads():
    lines = burn("--help").stdout.splitlines()
    assert (len(lines) <= 24, max(map(len, lines)) <= 80) == (True, True)
    assert all(cli.get_command(click.Context(cli), name).help for group in GROUPS.values() for name in group)


def test_the_shell_completes_commands_and_options():
    def complete(line):
        return burn(_BURN_COMPLETE="bash_complete", COMP_WORDS=line, COMP_CWORD=str(line.count(" "))).stdout.split()

    assert (complete("burn enf"), complete("burn resume --on")) == (["plain,enforce"], ["plain,--once"])
