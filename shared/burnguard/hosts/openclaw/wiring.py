"""OpenClaw's plugin folder, and the entry in its settings that lets the plugin see prompts and usage."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from burnguard.hook_scripts import MARK
from burnguard.hosts._shared.plugin_wiring import plugin
from burnguard.hosts.openclaw.manifest import MANIFEST
from burnguard.setup.wiring import reading
from burnguard.setup.wiring.contract import Additions, Check, OwnFile, Scope, SharedFile, Wiring, user_folder
from burnguard.setup.wiring.json_text import Json5Text, JsonText
from burnguard.text import short_path

_ID = "burn"
_TIMEOUT = 10  # Seconds. The plugin may first wait 4, and OpenClaw gives up at 15.
_GRANTS = "This switches burn's plugin on, and gives it access to conversations, for their usage."
_PLUGIN_DESCRIPTION = {
    "id": _ID,
    "description": f"Written by `burn init openclaw` {MARK}",
    "configSchema": {"type": "object"},
    "activation": {"onStartup": True},
}


def files(scope: Scope) -> list[SharedFile | OwnFile]:
    if scope.project:
        return []
    own = user_folder(MANIFEST) / "extensions" / _ID
    entries = {_ID: {"enabled": True, "hooks": {"allowConversationAccess": True}}}
    # To begin a list of allowed plugins would switch off all the others.
    allowed = {"allow": [_ID]} if _plugins().get("allow") else {}
    return [
        OwnFile(own / "openclaw.plugin.json", JsonText().dump(_PLUGIN_DESCRIPTION)),
        plugin(MANIFEST.name, scope, own / "index.mjs", _TIMEOUT),
        SharedFile(_config(), {"plugins": {**allowed, "entries": entries}}, Json5Text(), grants=_GRANTS),
    ]


def checks(scope: Scope, paths: Sequence[Path]) -> Iterator[Check]:
    plugins, name = _plugins(), short_path(_config())
    entry = plugins.get("entries", {}).get(_ID, {})
    switches = {
        "plugins.enabled": plugins.get("enabled") is False,
        "plugins.deny": _ID in (plugins.get("deny") or ()),
        "plugins.entries.burn.enabled": entry.get("enabled") is False,
        "allowConversationAccess": entry.get("hooks", {}).get("allowConversationAccess") is False,
    }
    for key in filter(switches.get, switches):
        yield Check("fail", f"{key} in {name} switches burn's plugin off", "Remove that setting.")


def _config() -> Path:
    path = os.environ.get("OPENCLAW_CONFIG_PATH") or user_folder(MANIFEST) / "openclaw.json"
    return Path(path).expanduser().absolute()


def _plugins() -> dict[str, Any]:
    match reading.settings_if_valid(_config(), Json5Text()):
        case {"plugins": dict(plugins)} if isinstance(plugins.get("entries", {}), dict):
            return plugins
    return {}


WIRING = Wiring(
    files,
    checks,
    windows_shell=lambda command: "none",
    additions=Additions(("onPause",), "a gate that can wait, to pause an agent that ignores a STOP"),
    after_init="Restart its gateway: openclaw gateway restart",
    after_uninstall="Restart its gateway: openclaw gateway restart",
)
