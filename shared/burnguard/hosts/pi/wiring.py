"""Pi's extension file."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path

from burnguard.hosts._shared.plugin_wiring import plugin
from burnguard.hosts.pi.manifest import MANIFEST
from burnguard.setup.wiring import reading
from burnguard.setup.wiring.contract import Check, OwnFile, Scope, Wiring, settings_folder
from burnguard.setup.wiring.json_text import JsonText
from burnguard.text import short_path

_FILE = "extensions/burn.js"


def files(scope: Scope) -> list[OwnFile]:
    return [plugin(MANIFEST.name, scope, settings_folder(MANIFEST, scope, ".pi") / _FILE)]


def checks(scope: Scope, paths: Sequence[Path]) -> Iterator[Check]:
    """`pi config` switches an extension off by an entry that starts with `-`. One with `!` is a pattern."""
    for path in paths:
        settings = path.parents[1] / "settings.json"
        listed = reading.settings_if_valid(settings, JsonText(comments=True)).get("extensions")
        for entry in map(str, listed if isinstance(listed, list) else ()):
            pattern = entry[1:].removeprefix("./")
            if entry.startswith(("-", "!")) and any(fnmatch(each, pattern) for each in (_FILE, path.name, str(path))):
                yield Check("fail", f"{short_path(settings)} switches burn's extension off", f"Remove {entry!r} there.")


WIRING = Wiring(
    files,
    checks,
    windows_shell=lambda command: "none",
    after_init="Restart the sessions that are open, or type /reload. A project's extension needs a trusted project.",
)
