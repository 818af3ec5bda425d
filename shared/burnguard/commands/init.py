import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import click

from burnguard import hosts
from burnguard.commands._policy_edit import edit_policy
from burnguard.commands._wiring import Plan, hosts_argument, named, say, title
from burnguard.errors import BurnError
from burnguard.gateway import Gateway
from burnguard.policy.guards import Guards
from burnguard.reports.status import what_blocks
from burnguard.setup import wiring
from burnguard.setup.wiring import changes
from burnguard.setup.wiring.contract import OwnFile, Scope, short_path
from burnguard.text import plain

PRESETS = get_args(get_args(Guards.__annotations__["preset"])[0])

_STATUS_LINE_TITLES = " or ".join(host.title for host in hosts.manifests() if host.has_status_line)


@click.command()
@hosts_argument
@click.option("--write", is_flag=True, help="Merge the hooks into the host's settings.")
@click.option("--dry-run", is_flag=True, help="Show the change, and write nothing.")
@click.option("--project", is_flag=True, help="Use this repository's settings, for the whole team.")
@click.option("--enforce", is_flag=True, help="Skip shadow mode: refuse at the thresholds from now on.")
@click.option("--preset", type=click.Choice(PRESETS, case_sensitive=False), help="Guard more files and commands.")
@click.option(
    "--statusline", is_flag=True, help=f"Add burn to {_STATUS_LINE_TITLES}'s status line, below any of your own."
)
def command(
    names: Sequence[str], write: bool, dry_run: bool, project: bool, enforce: bool, preset: str | None, statusline: bool
) -> None:
    """Wire burn into your coding agents.

    Alone, it finds the installed hosts, shows the change and asks. With a HOST, or `all` for those found, it prints
    their settings, and --write merges them in. Run it again after moving or upgrading burn.
    """
    gateway = Gateway()
    scope = Scope.here(project)._replace(status_line=statusline)
    scope = scope._replace(closed=gateway.policy(str(scope.root) if project else "").failure_mode == "closed")
    settings = {key: value for key, value in (("mode", enforce and "enforce"), ("guards.preset", preset)) if value}
    asking = not (names or write or dry_run) and sys.stdin.isatty() and sys.stdout.isatty()
    chosen = named(names or ["all"], wiring.installed())
    if not chosen and not settings:
        raise BurnError(f"found no coding agent; name one of {', '.join(hosts.HOSTS)}, or see `burn proxy --help`")
    if statusline and project:
        raise BurnError("--statusline is for your own settings: a project's would replace each teammate's line")
    if statusline and not any(hosts.manifest(name).has_status_line for name in chosen):
        other = "for another host, run `burn statusline SESSION` beside it"
        raise BurnError(f"--statusline is for {_STATUS_LINE_TITLES}; {other}")
    if names and not (write or dry_run):
        _print(chosen, scope)
        return
    if settings:
        gateway.policy_file.load()  # An invalid policy must fail before anything is written.
    if asking and len(chosen) > 1:
        chosen = _pick(chosen)
    plan = Plan(chosen, scope, gateway.home, changes.wire)
    if dry_run or asking:
        plan.show()
    if dry_run or not write:
        for key, value in settings.items():
            say(f"In {short_path(gateway.policy_file.path)}, {key} becomes {value}.")
    if dry_run:
        say("Nothing was written." if plan or settings or plan.problems else "Nothing to change.")
    elif not (write or asking):
        say(f"Found {', '.join(map(title, chosen)) or 'no coding agent'}. Nothing was written: there is no terminal.")
        say("Add --dry-run to see the change, or --write to make it.")
    elif asking and (plan or settings) and not click.confirm("Make this change?", default=True):
        say("Nothing was written.")
    else:
        _write(plan, settings, scope, gateway)
        if asking:
            _welcome(gateway)
    plan.finish()


def _print(names: list[str], scope: Scope) -> None:
    """Only the settings go to stdout, so that they can be piped."""
    for name in names:
        for file in wiring.load(name).files(scope):
            click.echo(plain(f"{title(name)}, for {short_path(file.path)}:"), err=True)
            if not isinstance(file, OwnFile) and file.grants:
                say(file.grants, err=True)
            click.echo(file.text if isinstance(file, OwnFile) else file.syntax.dump(file.settings), nl=False)
    click.echo("Nothing was written. Add --write to merge this in.", err=True)


def _pick(found: list[str]) -> list[str]:
    click.echo("Found:")
    for number, name in enumerate(found, 1):
        click.echo(f"  {number}  {title(name)} ({name})")
    choices = {"all": "all", **{key: name for n, name in enumerate(found, 1) for key in (str(n), name)}}

    def picked(answer: str) -> list[str]:
        words = answer.lower().replace(",", " ").split()
        if not words or not all(word in choices for word in words):
            raise click.UsageError("give numbers or names from the list, or all")
        return named([choices[word] for word in words], found)

    chosen: list[str] = click.prompt("Wire which?", default="all", value_proc=picked)
    return chosen


def _write(plan: Plan, settings: dict[str, str], scope: Scope, gateway: Gateway) -> None:
    for name, made in plan.changes.items():
        if not made:
            state = "already wired" if wiring.load(name).files(scope) else "has no project settings"
            say(f"{title(name)}: {state}")
    changed = plan.apply("wired in")
    if settings:
        edit_policy(gateway.home, lambda keys: _set(keys, settings))
        gateway.record()
        say(f"Set {', '.join(f'{k} to {v}' for k, v in settings.items())} in {short_path(gateway.policy_file.path)}")
    if plan.problems and not changed:
        return
    policy, warning = gateway.user_policy()
    say(what_blocks(policy))
    left = [warning, *(f"{title(name)}: {step}" for name in changed if (step := wiring.load(name).after_init))]
    if changed and scope.project:
        left.append("Commit the settings. Each teammate needs burn installed; one without it is told, not blocked.")
    if changed and gateway.home != Path.home() / ".burn":
        left.append(f"Start your agents with BURN_HOME={gateway.home} too, or their hooks use ~/.burn.")
    click.echo("\nLeft to do:")
    for step in filter(None, [*left, "Run `burn doctor`, which checks that burn would really fire."]):
        say(f"  - {step}")


def _set(keys: dict[str, Any], settings: dict[str, str]) -> None:
    for name, value in settings.items():
        section, _, key = name.rpartition(".")
        (keys.setdefault(section, {}) if section else keys)[key] = value


def _welcome(gateway: Gateway) -> None:
    """The end of an interactive run."""
    from burnguard.commands._replay_view import offer

    offer(gateway)
    click.echo("\n`burn status` shows your sessions against their limits.")
