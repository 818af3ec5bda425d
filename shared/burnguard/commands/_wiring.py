"""What `init` and `uninstall` share: naming hosts, and showing and making changes."""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path

import click

from burnguard import hosts
from burnguard.commands._common import say
from burnguard.errors import BurnError
from burnguard.setup import wiring
from burnguard.setup.wiring import changes, system
from burnguard.setup.wiring.changes import Change
from burnguard.setup.wiring.contract import OwnFile, Scope, SharedFile
from burnguard.text import plain, short_path

hosts_argument = click.argument(
    "names", nargs=-1, metavar="[HOST]...", type=click.Choice([*hosts.HOSTS, "all"], case_sensitive=False)
)


system_option = click.option(
    "--system", is_flag=True, help="Use the administrator's settings, for every user of this machine."
)


def scope_of(project: bool, for_system: bool) -> Scope:
    if project and for_system:
        raise click.UsageError("choose one of --project and --system")
    return Scope.here(project)._replace(system=for_system)


def named(names: Sequence[str], everyone: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(host for name in names for host in (everyone if name == "all" else [name])))


def title(name: str) -> str:
    return hosts.manifest(name).title


def _report(name: str, verb: str, change: Change, scope: str = "") -> None:
    say(f"{title(name)}: {verb} {short_path(change.path)}{scope}")
    if change.grants:
        say(f"  {change.grants}")


class Plan:
    """The changes for some hosts. One whose files cannot be changed is left alone, and the others go ahead."""

    def __init__(
        self,
        names: Sequence[str],
        scope: Scope,
        home: Path,
        change: Callable[[SharedFile | OwnFile, Path], Change | None],
    ) -> None:
        self.changes: dict[str, list[Change]] = {}
        self.problems: list[str] = []
        self._scope = scope
        self._home = home = system.records_folder() if scope.system else home
        for name in names:
            try:
                self.changes[name] = [c for file in wiring.load(name).files_for(scope) if (c := change(file, home))]
            except BurnError as error:
                self.problems.append(str(error))

    def __bool__(self) -> bool:
        return any(self.changes.values())

    def show_diff(self) -> None:
        for change in (change for made in self.changes.values() for change in made):
            for line in change.diff():
                colour = {"+": "green", "-": "red", "@": "cyan"}.get(line[0])
                click.secho(plain(line.expandtabs(4)), fg=colour, color=False if os.environ.get("NO_COLOR") else None)
        click.echo("\n" * bool(self), nl=False)

    def show_files(self) -> None:
        """A line for each file that would change."""
        for name, made in self.changes.items():
            for change in made:
                verb = "create" if change.before is None else "delete" if change.after is None else "edit"
                scope = " (only burn's hooks change)" if verb == "edit" and not change.grants else ""
                _report(name, verb, change, scope)

    def apply(self, done: str | None) -> list[str]:
        """Return the hosts whose files were changed. `done` is the verb for each file's line, if it is to have one."""
        with system.writing() if self._scope.system and self else nullcontext():
            return self._apply(done)

    def _apply(self, done: str | None) -> list[str]:
        changed = []
        for name, made in self.changes.items():
            try:
                for change in made:
                    changes.apply(change, self._home, private=not (self._scope.project or self._scope.system))
                    if done:
                        _report(name, done, change)
                changed += [name] if made else []
            except BurnError as error:
                self.problems.append(str(error))
        return changed

    def finish(self) -> None:
        for problem in self.problems:
            click.echo(f"burn: left alone: {plain(problem)}", err=True)
        if self.problems:
            sys.exit(1)
