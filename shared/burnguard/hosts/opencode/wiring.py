"""OpenCode's plugin file."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from burnguard.setup.wiring.contract import Check, Own, Profile, Scope, settings_folder
from burnguard.setup.wiring.shim import plugin

PROFILE = Profile(
    kind="best-effort callback",
    sees="Every tool call, spawn, prompt, compaction and model request. A response's usage arrives once its tools "
    "have ended, and that of a title never.",
    on_fault='The call runs. With `failureMode: "closed"`, the plugin refuses it.',
    gets_round="`--pure`, which loads no plugins.",
    verified="1.19.5",
)
PROGRAMS = ("opencode",)
AFTER_INIT = "Restart the sessions that are open."
AFTER_UNINSTALL = ""

elsewhere = None


def folder(scope: Scope) -> Path:
    return settings_folder("XDG_CONFIG_HOME", "~/.config") / "opencode"


def files(scope: Scope) -> list[Own]:
    base = scope.root / ".opencode" if scope.project else folder(scope)
    return [plugin("opencode", scope, base / "plugins" / "burn.js")]


def checks(scope: Scope, paths: Sequence[Path]) -> Iterator[Check]:
    if os.environ.get("OPENCODE_PURE", "").lower() in ("1", "true"):
        yield Check("fail", "OPENCODE_PURE is set, which switches plugins off", "Unset it.")
