"""Windsurf's settings. An entry has no matcher, time-out or fail-closed switch."""

from burnguard.hosts.windsurf.hook import EVENTS
from burnguard.hosts.windsurf.manifest import MANIFEST
from burnguard.setup.wiring import scripts
from burnguard.setup.wiring.command import windows_setting
from burnguard.setup.wiring.contract import (
    Additions,
    Scope,
    Settings,
    SharedFile,
    Wiring,
    settings_folder,
    system_folders,
)
from burnguard.setup.wiring.json_text import JsonText
from burnguard.setup.wiring.launch import launch_with_arguments


def files(scope: Scope) -> list[SharedFile]:
    def hook(event: str) -> Settings:
        launch = launch_with_arguments(MANIFEST.name, event, scope)
        on_windows = windows_setting("powershell", launch, scope, ["powershell"])
        return {"command": scripts.sh(launch), **on_windows, "show_output": True}

    hooks = {event: [hook(event)] for event in EVENTS}
    # `.devin` is the newer name of a project's folder.
    path = settings_folder(MANIFEST, scope, ".devin" if (scope.root / ".devin/hooks.json").exists() else ".windsurf")
    path /= "hooks.json"
    if scope.system:  # So is /etc/devin of the system's.
        others = [folder / path.name for folder in system_folders(MANIFEST)]
        path = next((each for each in reversed(others) if each.exists()), path)
    return [SharedFile(path, {"hooks": hooks}, JsonText(), reads_bom=False)]


WIRING = Wiring(
    files,
    system_files=files,
    posix_shell="bash",
    windows_key="powershell",
    additions=Additions(("post_cascade_response",), "post_cascade_response, to check the limits at the end of a turn"),
    after_init="Restart Windsurf. This wiring is unverified: it follows Windsurf's documentation.",
)
