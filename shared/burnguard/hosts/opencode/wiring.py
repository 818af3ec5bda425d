"""OpenCode's plugin file."""

from pathlib import Path

from burnguard.hosts._shared.plugin_wiring import plugin
from burnguard.hosts.opencode.manifest import MANIFEST
from burnguard.setup.wiring.contract import Additions, OwnFile, Scope, SharedFile, Wiring, system_folders, user_folder
from burnguard.setup.wiring.json_text import JsonText

_SCRIPTS = ("opencode/plugin.js", "opencode/version2.js")  # The two versions load plugins from the same folders.


def files(scope: Scope) -> list[OwnFile]:
    base = scope.root / ".opencode" if scope.project else user_folder(MANIFEST)
    return [plugin(MANIFEST.name, scope, base / "plugins" / "burn.js", scripts=_SCRIPTS)]


def system_files(scope: Scope) -> list[SharedFile | OwnFile]:
    """It looks for no plugins in the administrator's folder, so the settings there name burn's."""
    folder = system_folders(MANIFEST)[0]
    own = plugin(MANIFEST.name, scope, folder / "burn.js", scripts=_SCRIPTS)
    settings = next(filter(Path.exists, [folder / "opencode.jsonc"]), folder / "opencode.json")
    return [own, SharedFile(settings, {"plugin": [own.path.as_uri()]}, JsonText(comments=True))]


WIRING = Wiring(
    files,
    system_files=system_files,
    system_gap="A user can still start it without plugins, with --pure.",
    additions=Additions(("onPause",), "today's version of the plugin, which checks the same things"),
)
