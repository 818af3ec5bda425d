"""OpenCode's plugin file."""

from burnguard.hosts._shared.plugin_wiring import plugin
from burnguard.hosts.opencode.manifest import MANIFEST
from burnguard.setup.wiring.contract import Additions, OwnFile, Scope, Wiring, user_folder


def files(scope: Scope) -> list[OwnFile]:
    base = scope.root / ".opencode" if scope.project else user_folder(MANIFEST)
    return [plugin(MANIFEST.name, scope, base / "plugins" / "burn.js")]


WIRING = Wiring(files, additions=Additions(("onPause",), "today's version of the plugin, which checks the same things"))
