"""Claude Code's settings."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from shlex import quote
from typing import Any

from burnguard.setup.wiring import merge, reading, status_line
from burnguard.setup.wiring.command import grouped_hooks
from burnguard.setup.wiring.contract import Check, Profile, Scope, Shared, settings_folder, short
from burnguard.setup.wiring.json_text import JsonText

PROFILE = Profile(
    kind="best-effort callback",
    sees="Every tool call, spawn, prompt and compaction. Usage comes from transcripts, which omit compaction "
    "and title calls.",
    on_fault='The call runs. With `failureMode: "closed"`, `onFailure: "block"` refuses it.',
    gets_round="`--bare`, `--safe-mode`, and `disableAllHooks` in any settings file, a project's too. A Workflow's "
    "agents start unasked; past a limit, their tool calls are refused.",
    verified="2.1.358",
)
PROGRAMS = ("claude",)
AFTER_INIT = "Restart the sessions that are open."
AFTER_UNINSTALL = ""

_MANAGED = (Path("/etc/claude-code"), Path("/Library/Application Support/ClaudeCode"))


def folder(scope: Scope) -> Path:
    return settings_folder("CLAUDE_CONFIG_DIR", "~/.claude")


def files(scope: Scope) -> list[Shared]:
    base = scope.root / ".claude" if scope.project else folder(scope)
    path, settings = base / "settings.json", grouped_hooks("claude", scope)
    have = _table(_read(path), "statusLine")
    if not scope.project and (scope.status_line or any(merge.commands(have))):
        line = status_line.command(status_line.own_command(have))
        settings["statusLine"] = {"type": "command", **have, "command": line}
    return [Shared(path, settings, JsonText())]


def elsewhere(scope: Scope) -> tuple[str, list[str]] | None:
    enabled = {name: on for _, settings in _layers(scope) for name, on in _table(settings, "enabledPlugins").items()}
    for name, installs in _table(_read(folder(scope) / "plugins/installed_plugins.json"), "plugins").items():
        match installs:
            case [{"installPath": str(root)}, *_] if name.startswith("burn@") and enabled.get(name):
                found = set(merge.commands(_read(Path(root, ".claude-plugin/plugin.json"))))
                return f"the plugin {name}", [f"export CLAUDE_PLUGIN_ROOT={quote(root)}; {line}" for line in found]
    return None


def checks(scope: Scope, paths: Sequence[Path]) -> Iterator[Check]:
    layers = list(_layers(scope))
    switches = [(path, settings["disableAllHooks"]) for path, settings in layers if "disableAllHooks" in settings]
    if switches and switches[-1][1] is True:
        yield Check("fail", f"disableAllHooks is set in {short(switches[-1][0])}", "Remove that key.")
    for path, settings in layers:
        if path.parent in _MANAGED and settings.get("allowManagedHooksOnly") is True:
            yield Check("fail", f"{path} allows only managed hooks", "Have the output of `burn init claude` put there.")
    variables = os.environ | {name: value for _, s in layers for name, value in _table(s, "env").items()}
    for name in ("CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE"):  # What --bare and --safe-mode set.
        if str(variables.get(name)).lower() in ("1", "true"):
            yield Check("fail", f"{name} is set, which switches hooks off", "Unset it.")


def _layers(scope: Scope) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Weakest first."""
    names = ("settings.json", "settings.local.json")
    project = [base / ".claude" / name for base in dict.fromkeys((scope.root, Path.cwd())) for name in names]
    for path in (folder(scope) / "settings.json", *project, *(base / "managed-settings.json" for base in _MANAGED)):
        yield path, _read(path)


def _read(path: Path) -> dict[str, Any]:
    return reading.if_valid(path, JsonText())


def _table(settings: dict[str, Any], key: str) -> dict[str, Any]:
    return found if isinstance(found := settings.get(key), dict) else {}
