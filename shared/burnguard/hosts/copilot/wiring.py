"""Copilot CLI's hook file. It runs every file in the folder, so burn has one of its own."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from burnguard.hook.contract import PAUSE_TIMEOUT, TIMEOUT
from burnguard.hosts.copilot import hook as copilot
from burnguard.hosts.copilot.manifest import MANIFEST
from burnguard.setup.wiring import reading, scripts
from burnguard.setup.wiring.command import windows_setting
from burnguard.setup.wiring.contract import (
    Additions,
    Check,
    Scope,
    SharedFile,
    Wiring,
    is_managed,
    settings_folder,
    system_folders,
    user_folder,
)
from burnguard.setup.wiring.json_text import JsonText
from burnguard.setup.wiring.launch import launch_with_arguments
from burnguard.setup.wiring.system import can_users_change, first_with_burn
from burnguard.text import short_path


def files(scope: Scope) -> list[SharedFile]:
    return [_hook_file(settings_folder(MANIFEST, scope, ".github") / "hooks/burn.json", scope)]


def system_files(scope: Scope) -> list[SharedFile]:
    folders = [folder / "policy.d" for folder in system_folders(MANIFEST)[:1]]
    paths = (first_with_burn(sorted(each.glob("*.json")), MANIFEST.name, each / "50-burn.json") for each in folders)
    return [_hook_file(path, scope) for path in paths]


def _hook_file(path: Path, scope: Scope) -> SharedFile:
    def hook(event: str) -> dict[str, Any]:
        waits = event in copilot.GATES
        launch = launch_with_arguments(MANIFEST.name, event, scope, *[copilot.MAY_WAIT] * waits)
        commands = {"bash": scripts.sh(launch), **windows_setting("powershell", launch, scope, ["powershell"])}
        return {"type": "command", **commands, "timeoutSec": PAUSE_TIMEOUT if waits else TIMEOUT}

    hooks = {event: [hook(event)] for event in copilot.EVENTS}
    return SharedFile(path, {"version": 1, "hooks": hooks}, JsonText(), reads_bom=False)


def checks(scope: Scope, paths: Sequence[Path]) -> Iterator[Check]:
    if is_managed(MANIFEST, paths):  # Such hooks ignore disableAllHooks, but their file must be root's alone.
        for path in filter(can_users_change, (path for path in paths if is_managed(MANIFEST, [path]))):
            yield Check("fail", f"Copilot CLI ignores {path}, since users can change it", "Make it root's, mode 644.")
        return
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
    system_files=system_files,
    posix_shell="bash",
    windows_key="powershell",
    additions=Additions((copilot.MAY_WAIT,), "hooks that can wait, to pause an agent that ignores a STOP"),
)
