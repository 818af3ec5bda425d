"""Qwen Code's settings."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from burnguard.hosts.qwen.hook import EVENTS
from burnguard.hosts.qwen.manifest import MANIFEST
from burnguard.setup.wiring import reading
from burnguard.setup.wiring.command import TIMEOUT, command_with_arguments
from burnguard.setup.wiring.contract import (
    Check,
    Scope,
    SharedFile,
    Wiring,
    off_variables,
    settings_folder,
    short_path,
)
from burnguard.setup.wiring.json_text import JsonText


def _settings(scope: Scope) -> Path:
    return settings_folder(MANIFEST, scope, ".qwen") / "settings.json"


def files(scope: Scope) -> list[SharedFile]:
    # In milliseconds, as older versions need. Newer ones take a number this large for milliseconds too.
    common = {"type": "command", "name": "burn", "timeout": TIMEOUT * 1000}
    commands = {event: command_with_arguments(MANIFEST.name, event, scope) for event in EVENTS}
    hooks = {event: [{"hooks": [{**common, "command": command}]}] for event, command in commands.items()}
    return [SharedFile(_settings(scope), {"hooks": hooks}, JsonText(comments=True), reads_bom=False)]


def checks(scope: Scope, paths: Sequence[Path]) -> Iterator[Check]:
    yield from off_variables(MANIFEST, os.environ)
    for path in map(_settings, reversed(scope.levels())):  # The first file that has the key decides.
        if (is_off := reading.settings_if_valid(path, JsonText(comments=True)).get("disableAllHooks")) is not None:
            if is_off:
                yield Check("fail", f"disableAllHooks is true in {short_path(path)}", "Remove that key.")
            break


WIRING = Wiring(files, checks)
