"""OpenCode's plugin file."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from burnguard.hosts._shared.plugin_wiring import plugin
from burnguard.hosts.opencode.manifest import MANIFEST
from burnguard.hosts.schema import Manifest
from burnguard.setup import versions
from burnguard.setup.wiring import merge, reading
from burnguard.setup.wiring.contract import (
    Additions,
    Check,
    OwnFile,
    Scope,
    SharedFile,
    Wiring,
    is_managed,
    settings_folder,
    system_folders,
    user_folder,
)
from burnguard.setup.wiring.json_text import JsonText
from burnguard.text import short_path

_VERSION_2 = "export default"  # It loads only a plugin that has this.
_SCRIPTS = ("opencode/plugin.js", "opencode/version2.js")  # The two versions load plugins from the same folders.


def files(scope: Scope) -> list[OwnFile]:
    base = settings_folder(MANIFEST, scope, ".opencode")
    return [plugin(MANIFEST.name, scope, base / "plugins" / "burn.js", scripts=_SCRIPTS)]


def system_files(scope: Scope) -> list[SharedFile | OwnFile]:
    return named_in_settings(MANIFEST, scope, _SCRIPTS)


def named_in_settings(host: Manifest, scope: Scope, scripts: Sequence[str]) -> list[SharedFile | OwnFile]:
    """It looks for no plugins in the administrator's folder, so the settings there name burn's.

    Version 2 ignores a plugin that is named as a file, so this one has a folder.
    """
    folder = system_folders(host)[0]
    own = plugin(host.name, scope, folder / "burn" / "index.js", scripts=scripts)
    settings = next(filter(Path.exists, [folder / f"{host.name}.jsonc"]), folder / f"{host.name}.json")
    return [own, SharedFile(settings, {"plugin": [own.path.parent.as_uri()]}, JsonText(comments=True))]


def checks(scope: Scope, paths: Sequence[Path]) -> Iterator[Check]:
    if not is_managed(MANIFEST, paths):
        folders = user_folder(MANIFEST), scope.root, scope.root / ".opencode"
        for path in (folder / name for folder in folders for name in MANIFEST.files):
            settings = reading.settings_if_valid(path, JsonText(comments=True))
            if "-burn" in merge.strings([settings.get("plugin"), settings.get("plugins")]):
                yield Check("fail", f"burn's plugin is switched off in {short_path(path)}", 'Remove "-burn" there.')
    is_too_old = not any(_VERSION_2 in reading.text_or_empty(path) for path in paths)
    if is_too_old and not scope.files_only and versions.major(versions.ask(MANIFEST.programs[0])) >= 2:
        yield Check("fail", "OpenCode 2 does not load the plugin of an earlier burn", scope.init_line(MANIFEST.name))


WIRING = Wiring(
    files,
    checks,
    windows_shell=lambda command: "none",
    system_files=system_files,
    system_gap="A user can still start it without plugins, with --pure.",
    additions=Additions((_VERSION_2,), "support for OpenCode 2"),
)
