"""OpenCode's plugin file."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from burnguard.hosts._shared.plugin_wiring import plugin
from burnguard.hosts.opencode.manifest import MANIFEST
from burnguard.setup.wiring.contract import Check, Own, Scope, user_folder

AFTER_INIT = "Restart the sessions that are open."
AFTER_UNINSTALL = ""

elsewhere = None


def files(scope: Scope) -> list[Own]:
    base = scope.root / ".opencode" if scope.project else user_folder(MANIFEST)
    return [plugin("opencode", scope, base / "plugins" / "burn.js")]


def checks(scope: Scope, paths: Sequence[Path]) -> Iterator[Check]:
    if os.environ.get("OPENCODE_PURE", "").lower() in ("1", "true"):
        yield Check("fail", "OPENCODE_PURE is set, which switches plugins off", "Unset it.")
