"""Windsurf's settings. An entry has no matcher, time-out or fail-closed switch."""

from burnguard.hosts.windsurf.hook import EVENTS
from burnguard.hosts.windsurf.manifest import MANIFEST
from burnguard.setup.wiring.command import command_with_arguments
from burnguard.setup.wiring.contract import Additions, Scope, SharedFile, Wiring, settings_folder, system_folders
from burnguard.setup.wiring.json_text import JsonText


def files(scope: Scope) -> list[SharedFile]:
    hooks = {
        event: [{"command": command_with_arguments(MANIFEST.name, event, scope), "show_output": True}]
        for event in EVENTS
    }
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
    additions=Additions(("post_cascade_response",), "post_cascade_response, to check the limits at the end of a turn"),
    after_init="Restart Windsurf. This wiring is unverified: it follows Windsurf's documentation.",
)
