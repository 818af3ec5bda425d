"""Kilo CLI's plugin file."""

from burnguard.hosts._shared.plugin_wiring import plugin
from burnguard.hosts.kilo.manifest import MANIFEST
from burnguard.hosts.opencode import wiring as opencode
from burnguard.setup.wiring.contract import OwnFile, Scope, SharedFile, Wiring, settings_folder

_SCRIPTS = ("opencode/plugin.js",)


def files(scope: Scope) -> list[OwnFile]:
    path = settings_folder(MANIFEST, scope, ".kilo") / "plugins" / "burn.js"
    return [plugin(MANIFEST.name, scope, path, scripts=_SCRIPTS)]


def system_files(scope: Scope) -> list[SharedFile | OwnFile]:
    return opencode.named_in_settings(MANIFEST, scope, _SCRIPTS)


WIRING = Wiring(
    files, system_files=system_files, system_gap=opencode.WIRING.system_gap, windows_shell=lambda command: "none"
)
