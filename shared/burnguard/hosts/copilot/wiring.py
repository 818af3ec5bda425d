"""Copilot CLI's hook file. It runs every file in the folder, so burn has one of its own."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from burnguard.hook.contract import PAUSE_TIMEOUT
from burnguard.hosts.copilot import hook as copilot
from burnguard.hosts.copilot.manifest import MANIFEST
from burnguard.setup.wiring import reading
from burnguard.setup.wiring.command import TIMEOUT, command_with_arguments
from burnguard.setup.wiring.contract import Additions, Check, Scope, SharedFile, Wiring, short_path, user_folder
from burnguard.setup.wiring.json_text import JsonText


def files(scope: Scope) -> list[SharedFile]:
    def hook(event: str) -> dict[str, Any]:
        waits = event in copilot.GATES
        command = command_with_arguments(MANIFEST.name, event, scope, *[copilot.MAY_WAIT] * waits)
        return {"type": "command", "bash": command, "timeoutSec": PAUSE_TIMEOUT if waits else TIMEOUT}

    path = (scope.root / ".github" if scope.project else user_folder(MANIFEST)) / "hooks" / "burn.json"
    hooks = {event: [hook(event)] for event in copilot.EVENTS}
    return [SharedFile(path, {"version": 1, "hooks": hooks}, JsonText(), reads_bom=False)]


def checks(scope: Scope, paths: Sequence[Path]) -> Iterator[Check]:
    names = ("settings.json", "settings.local.json")
    project = [
        scope.root / base / name for base in (".github/copilot", ".claude") for name in names if not scope.at_home
    ]
    for path in (user_folder(MANIFEST) / "config.json", user_folder(MANIFEST) / "settings.json", *project, *paths):
        if reading.settings_if_valid(path, JsonText(comments=True)).get("disableAllHooks") is True:
            yield Check("fail", f"disableAllHooks is set in {short_path(path)}", "Remove that key.")


WIRING = Wiring(
    files,
    checks,
    additions=Additions((copilot.MAY_WAIT,), "hooks that can wait, to pause an agent that ignores a STOP"),
)
