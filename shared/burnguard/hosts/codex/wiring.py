"""Codex's settings. It runs only the hooks that the user has trusted, and `codex exec` skips the rest in silence."""

import tomllib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from shlex import quote
from typing import Any

from burnguard.hook.contract import PAUSE_TIMEOUT
from burnguard.hosts._shared.common_wiring import grouped_hooks
from burnguard.hosts.codex.hook import EVENTS, PAUSE_HOOK
from burnguard.hosts.codex.manifest import MANIFEST
from burnguard.setup.wiring import reading, scripts, shells
from burnguard.setup.wiring.command import is_burn, windows_setting
from burnguard.setup.wiring.contract import (
    Additions,
    Check,
    Scope,
    Settings,
    SharedFile,
    Wiring,
    is_managed,
    settings_folder,
    system_folders,
    user_folder,
)
from burnguard.setup.wiring.json_text import JsonText
from burnguard.setup.wiring.launch import Launch
from burnguard.setup.wiring.toml_text import TomlText
from burnguard.store.last_call import last_called
from burnguard.text import short_path

_WINDOWS_KEY = "commandWindows"
_TRUST = "Start `codex` here, trust the folder and burn's hooks, and leave them on under /hooks."
_CANNOT_PAUSE = "A Codex agent that ignores a STOP cannot be paused"
_OWN_KEYS: dict[str, Settings] = {
    # Codex's own screen shows this message while a hook is slow to answer.
    "PreModelRequest": {"timeout": PAUSE_TIMEOUT, "statusMessage": "burn: if this stays, see `burn status`"},
    "Interrupt": {"timeout": 3},  # The most that Codex allows.
}
_ADDITIONS = Additions(
    ("PreModelRequest", "PostModelRequest", "Interrupt"),
    "PreModelRequest, PostModelRequest and Interrupt, to pause an agent that ignores a STOP and to count `--ephemeral`",
)


def files(scope: Scope) -> list[SharedFile]:
    return [_hook_file(settings_folder(MANIFEST, scope, ".codex") / "hooks.json", scope)]


def system_files(scope: Scope) -> list[SharedFile]:
    """Without the pin, any user's `features.hooks = false` would switch managed hooks off."""
    settings, grants = {"features": {"hooks": True}}, "This pins the hooks feature on, for every user."
    pin = SharedFile(_requirements(), settings, TomlText(), grants=grants, pins=(("features", "hooks"),))
    hooks = _hook_file(pin.path.with_name("hooks.json"), scope)
    if is_burn(reading.text_or_empty(pin.path), MANIFEST.name):  # The administrator has put the hooks there.
        return [pin._replace(settings=pin.settings | hooks.settings)]
    return [hooks, pin]


def _hook_file(path: Path, scope: Scope) -> SharedFile:
    def commands(launch: Launch) -> Settings:
        line = scripts.sh(launch)
        if scope.project:  # Codex runs it in the user's own shell, which may be fish.
            line = f"exec sh -c {quote(line)}"
        return {"command": line, **windows_setting(_WINDOWS_KEY, launch, scope, ["powershell", "cmd"])}

    settings = grouped_hooks(MANIFEST.name, scope, commands, _OWN_KEYS)
    return SharedFile(path, settings, JsonText(), reads_bom=False, only_keys=("description", "hooks"))


def _requirements() -> Path:
    return system_folders(MANIFEST)[0] / "requirements.toml"


def checks(scope: Scope, paths: Sequence[Path]) -> Iterator[Check]:
    from burnguard.hosts.codex.app_server import listed_hooks  # It loads asyncio, which `burn status` can do without.

    configs, required, managed = {}, _requirements(), is_managed(MANIFEST, paths)
    users, wire_system = user_folder(MANIFEST) / "config.toml", scope._replace(system=True).init_line(MANIFEST.name)
    is_pinned = False
    for path in (required, required.with_name("config.toml"), users, scope.root / ".codex/config.toml"):
        try:
            configs[path] = tomllib.loads((reading.read(path) or "").removeprefix(reading.BOM))
        except (OSError, ValueError) as error:
            yield Check("fail", f"{short_path(path)}: {error}", "Mend the file.")
            return
        match configs[path]:
            case {"features": {"hooks": True}} if path == required:
                is_pinned = True
            case {"features": {"hooks": False} | {"codex_hooks": False}} if not is_pinned:
                yield Check("fail", f"hooks are switched off in {short_path(path)}", "Remove `features.hooks = false`.")
                return
    if configs[required].get("allow_managed_hooks_only") is True and not managed:
        text = f"{required} allows only managed hooks, so burn's do not run"
        yield Check("fail", text, f"Ask your administrator to run: {wire_system}")
        return
    if managed and not is_pinned:
        yield Check("warn", f"any user can switch the hooks off, since {required} does not pin them", wire_system)
    match None if scope.files_only else listed_hooks(scope.root):
        case {"hooks": list(hooks), "warnings": list(warnings)}:
            yield _trust([hook for hook in hooks if is_burn(hook.get("command") or "", "codex")], warnings)
        case _ if not managed:  # Managed hooks need no trust.
            yield _recorded_trust(configs[users], paths)


def warnings(scope: Scope, home: Path) -> Iterator[str]:
    """From the files alone, since asking Codex takes a second."""
    if is_burn(reading.text_or_empty(system_files(scope._replace(system=True))[0].path), MANIFEST.name):
        return
    for wired in (scope._replace(project=project) for project in ((False,) if scope.at_home else (False, True))):
        (file,) = files(wired)
        if not is_burn(reading.text_or_empty(file.path), MANIFEST.name):
            continue
        if (place := _place_of_pause_hook(file)) is None:
            fix = wired.init_line(MANIFEST.name)
            yield f"{_CANNOT_PAUSE}, since its hooks are from an earlier burn. To add the new ones: {fix}"
        elif (
            not _is_trusted(file.path, place)
            and (last_called(home, PAUSE_HOOK) or 0) < file.path.stat().st_mtime * 1000
        ):
            yield f"Codex has not yet trusted burn's new hooks, so it skips them. {_CANNOT_PAUSE}. {_TRUST}"
        return


def _place_of_pause_hook(file: SharedFile) -> str | None:
    """Its group and its index there, by which Codex records its trust."""
    with suppress(LookupError, TypeError, AttributeError):
        for number, group in enumerate(reading.settings_if_valid(file.path, file.syntax)["hooks"]["PreModelRequest"]):
            for index, hook in enumerate(group["hooks"]):
                if is_burn(hook.get("command") or "", MANIFEST.name):
                    return f"{number}:{index}"
    return None


def _is_trusted(path: Path, place: str) -> bool:
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        config = reading.text_or_empty(user_folder(MANIFEST) / "config.toml").removeprefix(reading.BOM)
        state = tomllib.loads(config)["hooks"]["state"]
        records = (state.get(f"{name}:pre_model_request:{place}", {}) for name in (path, path.resolve()))
        return any("trusted_hash" in record and record.get("enabled", True) for record in records)
    return False


def _trust(hooks: list[dict[str, Any]], warnings: list[str]) -> Check:
    if not hooks:
        return Check("fail", "; ".join(["Codex does not load burn's hooks", *warnings]), _TRUST)
    running = {hook["eventName"] for hook in hooks if hook["enabled"] and hook["trustStatus"] in ("trusted", "managed")}
    skipped = {hook["eventName"] for hook in hooks} - running
    if skipped and all(name[:1].upper() + name[1:] in _ADDITIONS.words for name in skipped):
        return Check("warn", f"Codex has not yet trusted burn's new hooks. {_CANNOT_PAUSE}", _TRUST)
    if skipped:
        return Check("fail", f"Codex skips {len(skipped)} of burn's hooks: not trusted, or switched off", _TRUST)
    return Check("ok", "Codex trusts burn's hooks")


def _recorded_trust(config: dict[str, Any], paths: Sequence[Path]) -> Check:
    """Without Codex to ask, its records can show that trust is missing, but not that it still holds."""
    match config:
        case {"hooks": {"state": dict(state)}}:
            own = [key for key in state if any(key.startswith((f"{p}:", f"{p.resolve()}:")) for p in paths)]
            if len(own) >= len(EVENTS) - len(_ADDITIONS.words):
                return Check("warn", "trust is unverified: `codex` could not be asked", "Put `codex` on PATH.")
    return Check("fail", "Codex has not been told to trust burn's hooks", _TRUST)


WIRING = Wiring(
    files,
    checks,
    system_files=system_files,
    additions=_ADDITIONS,
    warnings=warnings,
    posix_shell="login",
    windows_shell=lambda command: "powershell" if shells.powershell() else "cmd",
    windows_key=_WINDOWS_KEY,
    after_init="Start `codex` and trust burn's hooks when it asks. Until then it skips them without a word.",
    after_uninstall="Hooks that came after burn's have moved up, so Codex will ask you to trust them again.",
)
