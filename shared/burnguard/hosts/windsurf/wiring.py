"""Windsurf's settings. An entry has no matcher, time-out or fail-closed switch."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from burnguard.hosts.windsurf.hook import EVENTS
from burnguard.hosts.windsurf.manifest import MANIFEST
from burnguard.setup.wiring.command import told_command
from burnguard.setup.wiring.contract import Check, Scope, Shared, user_folder
from burnguard.setup.wiring.json_text import JsonText

AFTER_INIT = "Restart Windsurf. This wiring is unverified: it follows Windsurf's documentation."
AFTER_UNINSTALL = ""

elsewhere = None


def files(scope: Scope) -> list[Shared]:
    hooks = {event: [{"command": told_command("windsurf", event, scope), "show_output": True}] for event in EVENTS}
    # `.devin` is the newer name of a project's folder.
    project = scope.root / (".devin" if (scope.root / ".devin/hooks.json").exists() else ".windsurf")
    path = (project if scope.project else user_folder(MANIFEST)) / "hooks.json"
    return [Shared(path, {"hooks": hooks}, JsonText(), reads_bom=False)]


def checks(scope: Scope, paths: Sequence[Path]) -> Iterator[Check]:
    yield from ()
