"""Gemini CLI's settings."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from burnguard.hook.contract import TIMEOUT
from burnguard.hosts.gemini.hook import EVENTS
from burnguard.hosts.gemini.manifest import MANIFEST
from burnguard.setup.wiring import reading
from burnguard.setup.wiring.command import hook_command
from burnguard.setup.wiring.contract import (
    Check,
    Scope,
    SharedFile,
    Wiring,
    settings_folder,
    system_folders,
    user_folder,
)
from burnguard.setup.wiring.json_text import JsonText
from burnguard.setup.wiring.launch import launch_with_arguments
from burnguard.text import short_path

_NAME = "burn"
_MOVES_SYSTEM = "GEMINI_CLI_SYSTEM_SETTINGS_PATH"


def files(scope: Scope) -> list[SharedFile]:
    def hook(event: str) -> dict[str, Any]:
        command = hook_command(launch_with_arguments(MANIFEST.name, event, scope), scope, ["powershell"])
        return {"type": "command", "name": _NAME, "command": command, "timeout": TIMEOUT * 1000}

    path = settings_folder(MANIFEST, scope, ".gemini") / "settings.json"
    hooks = {event: [{"hooks": [hook(event)]}] for event in EVENTS}
    return [SharedFile(path, {"hooks": hooks}, JsonText(comments=True), reads_bom=False)]


def system_files(scope: Scope) -> list[SharedFile]:
    (file,) = files(scope)
    settings = file.settings | {"hooksConfig": {"enabled": True}}
    grants = "This also pins hooksConfig.enabled on, for every user."
    return [file._replace(settings=settings, grants=grants, pins=(("hooksConfig", "enabled"),))]


def checks(scope: Scope, paths: Sequence[Path]) -> Iterator[Check]:
    usual = system_folders(MANIFEST)[0] / "settings.json"
    system = Path(os.environ.get(_MOVES_SYSTEM) or usual)
    if system != usual and list(paths) == [usual]:
        yield Check("fail", f"{_MOVES_SYSTEM} is set, so {usual} is not read", "Unset it.")
    disabled_in = None
    for path in dict.fromkeys((user_folder(MANIFEST) / "settings.json", Path.cwd() / ".gemini/settings.json", system)):
        match settings := _read(path):
            case {"hooksConfig": {"enabled": bool(on)}}:
                disabled_in = None if on else path
        match settings:
            case {"hooksConfig": {"disabled": list(names)}} if _NAME in names:
                yield Check(
                    "fail", f"burn's hooks are disabled in {short_path(path)}", "Run `/hooks enable burn` there."
                )
    if disabled_in:
        yield Check("fail", f"hooksConfig.enabled is false in {short_path(disabled_in)}", "Remove that key.")
    if distrusts_folder():
        yield Check("warn", "this folder is not trusted, so no hook runs in it", "Run `/permissions` in Gemini CLI.")


def distrusts_folder() -> bool:
    trust = _read(user_folder(MANIFEST) / "trustedFolders.json")
    rules = (trust.get(str(each)) for each in (Path.cwd(), *Path.cwd().parents))
    return next(filter(None, rules), None) == "DO_NOT_TRUST"


def _read(path: Path) -> dict[str, Any]:
    return reading.settings_if_valid(path, JsonText(comments=True))


WIRING = Wiring(
    files,
    checks,
    distrusts_folder=distrusts_folder,
    system_files=system_files,
    posix_shell="bash",
    system_gap=f"A user can still switch these hooks off, with hooksConfig.disabled or {_MOVES_SYSTEM}.",
    after_init="Restart the sessions that are open. Hooks run only in folders that you trust.",
)
