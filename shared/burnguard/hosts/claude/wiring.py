"""Claude Code's settings."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from shlex import join, quote
from typing import Any

from burnguard import hook_scripts
from burnguard.hosts._shared.common_wiring import grouped_hooks
from burnguard.hosts.claude.manifest import MANIFEST
from burnguard.setup.wiring import merge, reading
from burnguard.setup.wiring.command import still_installed, users_command, wrapping
from burnguard.setup.wiring.contract import (
    Check,
    Scope,
    SharedFile,
    Wiring,
    off_variables,
    short_path,
    system_folders,
    user_folder,
)
from burnguard.setup.wiring.json_text import JsonText

_MANAGED = system_folders(MANIFEST)


def files(scope: Scope) -> list[SharedFile]:
    base = scope.root / ".claude" if scope.project else user_folder(MANIFEST)
    path, settings = base / "settings.json", grouped_hooks(MANIFEST.name, scope)
    have = _table(_read(path), "statusLine")
    if not scope.project and (scope.status_line or any(merge.commands(have))):
        line = status_line_command(users_command(have))
        settings["statusLine"] = {"type": "command", **have, "command": line}
    return [SharedFile(path, settings, JsonText(), not_hooks=("statusLine",))]


def status_line_command(users: str = "") -> str:
    """There is only one status line, so burn's command also runs the user's own.

    The user's line comes first, in the host's own shell, and goes on working if burn is removed.
    """
    argv = hook_scripts.argv("statusline")
    exit_if_gone = f"{still_installed(argv)} || exit 0"
    if not users:
        return f"{hook_scripts.MARK} {exit_if_gone}; exec {join(argv)}"
    feed = "printf '%s\\n' \"$given\" |"
    show_users = f'line=$({feed} eval "$own"); [ -z "$line" ] || printf \'%s\\n\' "$line"'
    return wrapping(users, f"given=$(cat); {show_users}; {exit_if_gone}; {feed} {join(argv)}")


def elsewhere(scope: Scope) -> tuple[str, list[str]] | None:
    enabled = _merged(scope.root, "enabledPlugins")
    for name, installs in _table(_read(user_folder(MANIFEST) / "plugins/installed_plugins.json"), "plugins").items():
        match installs:
            case [{"installPath": str(root)}, *_] if name.startswith("burn@") and enabled.get(name):
                found = set(merge.commands(_read(Path(root, ".claude-plugin/plugin.json"))))
                return f"the plugin {name}", [f"export CLAUDE_PLUGIN_ROOT={quote(root)}; {line}" for line in found]
    return None


def checks(scope: Scope, paths: Sequence[Path]) -> Iterator[Check]:
    layers = list(_layers(scope.root))
    switches = [(path, settings["disableAllHooks"]) for path, settings in layers if "disableAllHooks" in settings]
    if switches and switches[-1][1] is True:
        yield Check("fail", f"disableAllHooks is set in {short_path(switches[-1][0])}", "Remove that key.")
    for path, settings in layers:
        if path.parent in _MANAGED and settings.get("allowManagedHooksOnly") is True:
            yield Check("fail", f"{path} allows only managed hooks", "Have the output of `burn init claude` put there.")
    yield from off_variables(MANIFEST, variables(scope.root))


def variables(root: Path) -> dict[str, Any]:
    """The environment variables that its settings set in a project."""
    return _merged(root, "env")


def _merged(root: Path, key: str) -> dict[str, Any]:
    return {name: value for _, settings in _layers(root) for name, value in _table(settings, key).items()}


def _layers(root: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Each settings file that applies here. A later one overrides an earlier one."""
    names = ("settings.json", "settings.local.json")
    project = [base / ".claude" / name for base in dict.fromkeys((root, Path.cwd())) for name in names]
    for path in (
        user_folder(MANIFEST) / "settings.json",
        *project,
        *(base / "managed-settings.json" for base in _MANAGED),
    ):
        yield path, _read(path)


def _read(path: Path) -> dict[str, Any]:
    return reading.settings_if_valid(path, JsonText())


def _table(settings: dict[str, Any], key: str) -> dict[str, Any]:
    return found if isinstance(found := settings.get(key), dict) else {}


WIRING = Wiring(files, checks, elsewhere)
