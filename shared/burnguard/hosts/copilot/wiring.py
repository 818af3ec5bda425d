"""Copilot CLI's hook file. It runs every file in the folder, so burn has one of its own."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from burnguard.hosts.copilot import hook as copilot
from burnguard.setup.wiring import reading
from burnguard.setup.wiring.command import TIMEOUT, told_command
from burnguard.setup.wiring.contract import Check, Profile, Scope, Shared, short
from burnguard.setup.wiring.json_text import JsonText

PROFILE = Profile(
    kind="best-effort callback",
    sees="Every tool call, spawn, prompt and compaction, but no model request. Usage comes from its event "
    "log, which is written about a second late.",
    on_fault='The call runs. With `failureMode: "closed"` a crash refuses it, but a time-out never does.',
    gets_round="`disableAllHooks` in any settings file, a project's too. A project's hooks run only once its folder "
    "is trusted.",
    verified="1.0.102",
)
PROGRAMS = ("copilot",)
AFTER_INIT = "Restart the sessions that are open."
AFTER_UNINSTALL = ""

elsewhere = None


def folder(scope: Scope) -> Path:
    return Path(copilot.folder(os.environ)).absolute()


def files(scope: Scope) -> list[Shared]:
    def hook(event: str) -> dict[str, Any]:
        command = told_command("copilot", event, scope)
        return {"type": "command", "bash": command, "timeoutSec": TIMEOUT}

    path = (scope.root / ".github" if scope.project else folder(scope)) / "hooks" / "burn.json"
    hooks = {event: [hook(event)] for event in copilot.EVENTS}
    return [Shared(path, {"version": 1, "hooks": hooks}, JsonText(), reads_bom=False)]


def checks(scope: Scope, paths: Sequence[Path]) -> Iterator[Check]:
    names = ("settings.json", "settings.local.json")
    project = [
        scope.root / base / name for base in (".github/copilot", ".claude") for name in names if not scope.at_home
    ]
    for path in (folder(scope) / "config.json", folder(scope) / "settings.json", *project, *paths):
        if reading.if_valid(path, JsonText(comments=True)).get("disableAllHooks") is True:
            yield Check("fail", f"disableAllHooks is set in {short(path)}", "Remove that key.")
