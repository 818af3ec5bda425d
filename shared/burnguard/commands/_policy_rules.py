"""`burn policy rules` and `burn policy rulebook`."""

import os
from pathlib import Path
from typing import Any, get_args

import click
from msgspec.structs import replace

from burnguard.commands._common import console, json_option, print_json, table
from burnguard.commands._policy_edit import edit_policy
from burnguard.errors import BurnError
from burnguard.gateway import Gateway
from burnguard.guards import rulebooks
from burnguard.guards.project import checkout
from burnguard.policy.guards import Preset
from burnguard.store.home import write_atomic
from burnguard.text import plain


@click.command()
@click.option("--preset", type=click.Choice(get_args(Preset), case_sensitive=False), help="As if this were the preset.")
@json_option
def rules(preset: Preset | None, as_json: bool) -> None:
    """Print the guards' rules and the protected names."""
    from burnguard.reports.rules import compiled_rules

    gateway = Gateway()
    policy = gateway.policy(checkout(os.getcwd()))
    if preset:
        policy = replace(policy, guards=replace(policy.guards, preset=preset))
    report = compiled_rules(policy, str(gateway.home))
    if as_json:
        print_json(report)
        return
    out = console()
    out.print(f"guards.mode is {report.mode}.\n")
    out.print(table(["Rule", "Answer", "For"], ((each.id, each.answer, each.stops) for each in report.rules)))
    for title, names in (
        ("Protected files", report.protected_files),
        ("Protected directories", report.protected_directories),
        ("Manifests, locked" if report.lock_manifests else "Manifests", report.manifests),
        ("Secret files", report.secret_files),
        ("Unprotected", report.unprotect),
        ("Forbidden patterns", report.forbidden_bash_patterns),
        ("Disabled rules", report.disabled_rules),
    ):
        if names:
            out.print(f"\n{title}", style="bold")
            out.print(plain(" ".join(names)))


@click.group()
def rulebook() -> None:
    """List or add packs of further command rules."""


@rulebook.command("list")
@json_option
def list_command(as_json: bool) -> None:
    """Show the rulebooks that there are, and which are on."""
    gateway = Gateway()
    state, used = str(gateway.home), gateway.policy(checkout(os.getcwd())).guards.rulebooks
    books: list[dict[str, Any]] = [
        {"name": name, "active": True, "description": book.description, "rules": book.rules}
        for name, book in rulebooks.defaults().items()
    ]
    for name in sorted({*rulebooks.available(state), *used}):
        try:
            book = rulebooks.load(name, state)
            books.append({"name": name, "active": name in used, "description": book.description, "rules": book.rules})
        except BurnError as error:
            books.append({"name": name, "active": False, "description": f"Unusable: {error}", "rules": ()})
    if as_json:
        print_json({"rulebooks": books})
        return
    rows = ((book["name"], "on" if book["active"] else "off", book["description"]) for book in books)
    console().print(table(["Rulebook", "State", "Stops"], rows))


@rulebook.command()
@click.argument("name", metavar="NAME|FILE.json")
def add(name: str) -> None:
    """Switch a rulebook on. A file is checked, and copied into burn's state directory."""
    home = Gateway().home
    if name.lower().endswith((".json", ".jsonc", ".json5")):
        name = _install(name, home)
    if name in rulebooks.DEFAULTS and name not in rulebooks.available(str(home)):
        console().print(f"The rulebook {name} is on by default.")
        return
    book = rulebooks.load(name, str(home))

    def switch_on(keys: dict[str, Any]) -> None:
        guards = keys.setdefault("guards", {})
        guards["rulebooks"] = list(dict.fromkeys([*guards.get("rulebooks", []), name]))

    edit_policy(home, switch_on)
    console().print(plain(f"The rulebook {name} is on: {', '.join(rule.id for rule in book.rules)}"))


def _install(file: str, home: Path) -> str:
    name, data = Path(file).stem, rulebooks.read_file(file)
    if data is None:
        raise BurnError(f"{file}: no such file, or not one that can be read")
    if not rulebooks.is_name(name) or os.path.exists(f"{rulebooks.SHIPPED}/{name}.json"):
        raise BurnError(f"{file}: rename it; a name has only letters, digits, _ and -, and is not a shipped rulebook's")
    rulebooks.parse(data, file)
    write_atomic(Path(rulebooks.own_folder(str(home)), f"{name}.json"), data)
    return name
