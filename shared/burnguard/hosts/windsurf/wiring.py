"""Windsurf's settings. An entry has no matcher, time-out or fail-closed switch."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from burnguard.hosts.windsurf.hook import EVENTS
from burnguard.setup.wiring.command import told_command
from burnguard.setup.wiring.contract import Check, Profile, Scope, Shared
from burnguard.setup.wiring.json_text import JsonText

PROFILE = Profile(
    kind="best-effort callback",
    sees="Cascade's commands, file reads and writes, MCP calls and prompts. No spawns or usage, so those limits "
    "cannot fire. Only an MCP call shows its result, so loops only warn and only MCP output is scanned.",
    on_fault='The call runs. With `failureMode: "closed"` a crash refuses it. No time-out is documented.',
    gets_round="Web fetches, Tab completions and agents other than Cascade. The JetBrains plugin reads only the "
    "project's hooks (`--project`).",
)
PROGRAMS = ("windsurf",)
AFTER_INIT = "Restart Windsurf. This wiring is unverified: it follows Windsurf's documentation."
AFTER_UNINSTALL = ""

elsewhere = None


def folder(scope: Scope) -> Path:
    return Path.home() / ".codeium" / "windsurf"


def files(scope: Scope) -> list[Shared]:
    hooks = {event: [{"command": told_command("windsurf", event, scope), "show_output": True}] for event in EVENTS}
    # `.devin` is the newer name of a project's folder.
    project = scope.root / (".devin" if (scope.root / ".devin/hooks.json").exists() else ".windsurf")
    path = (project if scope.project else folder(scope)) / "hooks.json"
    return [Shared(path, {"hooks": hooks}, JsonText(), reads_bom=False)]


def checks(scope: Scope, paths: Sequence[Path]) -> Iterator[Check]:
    yield from ()
