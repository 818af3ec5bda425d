"""Cursor's settings. An event that it does not know makes it discard the whole file."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from burnguard.hook.contract import TIMEOUT
from burnguard.hosts.cursor.hook import EVENTS, GATES
from burnguard.hosts.cursor.manifest import MANIFEST
from burnguard.setup.wiring import merge, reading
from burnguard.setup.wiring.command import hook_command
from burnguard.setup.wiring.contract import Check, Scope, SharedFile, Wiring, settings_folder
from burnguard.setup.wiring.json_text import JsonText
from burnguard.setup.wiring.launch import launch
from burnguard.text import short_path


def files(scope: Scope) -> list[SharedFile]:
    def hook(event: str, closed: bool, *args: str, **more: str) -> dict[str, Any]:
        switch = {"failClosed": True} if closed else {}
        command = hook_command(launch(MANIFEST.name, event, scope, *args), scope, ["powershell-pipe"])
        return {"command": command, **more, "timeout": TIMEOUT, **switch}

    hooks = {event: [hook(event, event == "subagentStart" or (scope.closed and event in GATES))] for event in EVENTS}
    if not scope.closed:
        # `failClosed` belongs to an entry, so spawns get their own. Its argument makes it another wiring, by which
        # burn knows that the two entries deliver one spawn.
        hooks["preToolUse"].append(hook("preToolUse", True, "preToolUse", matcher="^Task$"))
    path = settings_folder(MANIFEST, scope, ".cursor") / "hooks.json"
    return [SharedFile(path, {"version": 1, "hooks": hooks}, JsonText(comments=True), reads_bom=False)]


def checks(scope: Scope, paths: Sequence[Path]) -> Iterator[Check]:
    for path in paths:
        # The hook engine in its SDK cuts each line at the first `//`, even inside a string.
        texts = merge.strings(reading.settings_of(SharedFile(path, {}, JsonText(comments=True))))
        if any("//" in text for text in texts):
            yield Check(
                "warn",
                f"Cursor may ignore {short_path(path)}: a string in it holds //",
                "Move that text into a script.",
            )


WIRING = Wiring(
    files,
    checks,
    system_files=files,
    windows_shell=lambda command: "powershell-pipe",
    after_init="Restart Cursor. This wiring is unverified: it follows Cursor's documentation.",
)
