"""Windsurf's settings. An entry has no matcher, time-out or fail-closed switch."""

from burnguard.hosts.windsurf.hook import EVENTS
from burnguard.hosts.windsurf.manifest import MANIFEST
from burnguard.setup.wiring.command import command_with_arguments
from burnguard.setup.wiring.contract import Additions, Scope, SharedFile, Wiring, user_folder
from burnguard.setup.wiring.json_text import JsonText


def files(scope: Scope) -> list[SharedFile]:
    hooks = {
        event: [{"command": command_with_arguments(MANIFEST.name, event, scope), "show_output": True}]
        for event in EVENTS
    }
    # `.devin` is the newer name of a project's folder.
    project = scope.root / (".devin" if (scope.root / ".devin/hooks.json").exists() else ".windsurf")
    path = (project if scope.project else user_folder(MANIFEST)) / "hooks.json"
    return [SharedFile(path, {"hooks": hooks}, JsonText(), reads_bom=False)]


WIRING = Wiring(
    files,
    additions=Additions(("post_cascade_response",), "post_cascade_response, to check the limits at the end of a turn"),
    after_init="Restart Windsurf. This wiring is unverified: it follows Windsurf's documentation.",
)
