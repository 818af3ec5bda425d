"""Checks of one host's wiring."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from burnguard import hosts
from burnguard.errors import BurnError
from burnguard.gateway import Gateway
from burnguard.hook_scripts import MARK
from burnguard.setup import wiring
from burnguard.setup.doctor.trial import trial
from burnguard.setup.wiring import changes, merge, reading, system
from burnguard.setup.wiring.command import is_burn, is_posix_only
from burnguard.setup.wiring.contract import Check, OwnFile, Scope, SharedFile, is_managed, off_variables
from burnguard.store.last_call import last_called
from burnguard.text import duration, short_path


class _Installed(NamedTuple):
    """Hook commands that were found in one place, and how to mend them if they fail."""

    where: str
    commands: list[str]
    fix: str


class HostChecks:
    """Finds and checks each place where burn is wired into a host: the settings at each level, or a plugin."""

    def __init__(self, name: str, gateway: Gateway, scope: Scope) -> None:
        self.name, self._gateway, self._scope, self._wiring = name, gateway, scope, wiring.load(name)
        self._found: list[Check] = []
        self._paths: list[Path] = []
        self._installed: list[_Installed] = []
        self.is_from_earlier_release = False
        for level in scope.levels():
            self._inspect(wiring.with_failure_mode(level, gateway))
        if other := self._wiring.elsewhere(scope):
            self._found.append(Check("ok", f"wired by {other[0]}"))
            self._installed.append(_Installed(*other, "Put `burn` on PATH, or update the plugin."))

    @property
    def is_wired(self) -> bool:
        return bool(self._found)

    def checks_of_settings(self) -> Iterator[Check]:
        yield from self._found
        yield from self._checks_of_switches()

    def is_switched_off(self) -> bool:
        """Whether a setting, a variable or a lack of trust keeps the hooks from running here."""
        return self._wiring.distrusts_folder() or any(check.state == "fail" for check in self._checks_of_switches())

    def _checks_of_switches(self) -> Iterator[Check]:
        if self._installed:
            yield from self._wiring.checks(self._scope, self._paths)
            host = hosts.manifest(self.name)
            if self._wiring.system_gap or not is_managed(host, self._paths):
                yield from off_variables(host, os.environ)

    def checks(self) -> Iterator[Check]:
        yield from self.checks_of_settings()
        if not self._installed:
            return
        if is_managed(hosts.manifest(self.name), self._paths):
            yield from system.checks_of_install()
        for where, commands, fix in self._installed:
            check = trial(self.name, commands)
            where = f" ({where})" if len(self._installed) > 1 else ""
            yield Check(check.state, check.text + where, check.fix or (fix if check.state == "fail" else ""))
        if (called := last_called(self._gateway.home, self.name)) is None:
            yield Check("warn", "it has never called burn", "Start a new session, then run this again.")
        else:
            yield Check("ok", f"it last called burn {duration(max(0, self._gateway.clock() - called))} ago")

    def _inspect(self, scope: Scope) -> None:
        files, fix = self._wiring.files_for(scope), scope.init_line(self.name)
        if not any(is_burn(reading.text_or_empty(file.path), self.name) for file in files):
            return
        for file in filter(None, map(_without_pins, files)):
            try:
                check, commands = self._compare(file, fix, scope)
            except BurnError as error:
                self._found.append(Check("fail", str(error), f"Mend the file, then: {fix}"))
                continue
            where = short_path(file.path)
            # A cloned repository could put any command there, so only burn's own are run.
            if scope.project and not all(map(is_posix_only, set(commands) - self._project_commands(scope))):
                check, commands = Check("fail", f"{where} has a hook that burn did not write; it was not run", fix), []
            if check not in self._found:  # Several files may lack the same additions.
                self._found.append(check)
            self._paths.append(file.path)
            if commands and all(commands != each.commands for each in self._installed):  # Two files may list them.
                self._installed.append(_Installed(where, commands, "Put `burn` on PATH." if scope.project else fix))

    def _project_commands(self, scope: Scope) -> set[str]:
        """Every command that `burn init --project` could have written, and the one for wiring by hand."""
        files = (file for closed in (False, True) for file in self._wiring.files(scope._replace(closed=closed)))
        return {f"burn hook {self.name}", *(command for file in files for command in _commands(file))}

    def _compare(self, file: SharedFile | OwnFile, fix: str, scope: Scope) -> tuple[Check, list[str]]:
        name, repair = short_path(file.path), changes.wire(file, self._gateway.home)
        if isinstance(file, OwnFile):
            if self._is_earlier_plugin(file, scope):
                return self._from_earlier_release(file, scope, for_windows=True), list(file.commands)
            check = Check("fail", f"{name} is out of date", fix) if repair else Check("ok", f"wired in {name}")
            return check, list(file.commands)
        have = reading.settings_of(file)
        # Look only under the keys where hooks go, since a permission rule may name the command too.
        texts = merge.strings([self._run_here(have.get(key)) for key in file.settings if key not in file.not_hooks])
        commands = list(dict.fromkeys(text for text in texts if is_burn(text, self.name)))
        if not file.reads_bom and reading.text_or_empty(file.path).startswith(reading.BOM):
            return Check("fail", f"{name} starts with a byte order mark, so the host ignores it", fix), commands
        edits = list(merge.to_wire(self._essentials(have), self._essentials(file.settings)))
        if lacking := [edit.keys for edit in edits if edit.verb != "remove" and not self._is_new(edit)]:
            keys = ", ".join(dict.fromkeys([key for key in path if isinstance(key, str)][-1] for path in lacking))
            return Check("fail", f"{name} lacks burn's settings for {keys}, or has changed them", fix), commands
        for_windows = any(map(is_posix_only, commands))
        if for_windows or self._lacks_additions(file) or any(map(self._is_new, edits)):
            tried = [] if for_windows and scope.windows else commands  # To cmd, the text of a notice could be code.
            return self._from_earlier_release(file, scope, for_windows=for_windows), tried
        if repair and any(merge.commands(have)) and not (scope.system and self._are_users(commands, scope)):
            return Check("warn", f"wired in {name}, but not as this copy of burn would", fix), commands
        return Check("ok", f"wired in {name}"), commands

    def _are_users(self, commands: list[str], scope: Scope) -> bool:
        """An administrator may have pasted in what `burn init` prints for a user, which works as well."""
        files = self._wiring.files(scope._replace(system=False))
        return {command for file in files for command in _commands(file)}.issuperset(commands)

    def _lacks_additions(self, file: SharedFile | OwnFile) -> bool:
        have = reading.text_or_empty(file.path)
        want = file.text if isinstance(file, OwnFile) else json.dumps(file.settings)
        return any(word in want and word not in have for word in self._wiring.additions.words)

    def _is_new(self, edit: merge.Edit) -> bool:
        return any(word in edit.keys for word in self._wiring.additions.words)

    def _is_earlier_plugin(self, file: OwnFile, scope: Scope) -> bool:
        """Such a plugin holds a command for each event, and runs it through /bin/sh."""
        literals = re.findall(rf'"{MARK}(?:[^"\\\n]|\\["\\u])*"', reading.text_or_empty(file.path))
        if scope.project:
            return bool(literals) and all(is_posix_only(text[1:-1].replace('\\"', '"')) for text in literals)
        return bool(file.commands) and all(json.dumps(command) in literals for command in file.commands)

    def _from_earlier_release(self, file: SharedFile | OwnFile, scope: Scope, *, for_windows: bool) -> Check:
        """`for_windows` says that its commands need a POSIX shell."""
        fix, lacks_more = scope.init_line(self.name), self._lacks_additions(file) or not for_windows
        self.is_from_earlier_release |= lacks_more
        if for_windows and scope.windows:
            return Check("fail", "wired by an earlier burn, with commands that are not made for Windows", fix)
        purposes = [self._wiring.additions.purpose] * lacks_more + ["support for Windows"] * for_windows
        added = ", and ".join(purposes)
        return Check("warn", f"wired by an earlier burn, and still guarded. Wiring again would add {added}", fix)

    def _run_here(self, value: Any) -> Any:
        """The settings without the commands that are for another platform."""
        if isinstance(value, list):
            return [self._run_here(item) for item in value]
        if not isinstance(value, dict):
            return value
        if self._scope.windows and self._wiring.windows_key in value:
            return value[self._wiring.windows_key]
        return {key: self._run_here(item) for key, item in value.items() if key != self._wiring.windows_key}

    def _essentials(self, value: Any) -> Any:
        """The settings without what may differ and still work, such as burn's path and the time-outs."""
        if isinstance(value, dict):
            ignored = [key for key in value if str(key).startswith("timeout") or key == self._wiring.windows_key]
            ignored += ["matcher"] * (value.get("matcher") in ("*", ""))
            return {key: self._essentials(item) for key, item in value.items() if key not in ignored}
        if isinstance(value, list):
            return [self._essentials(item) for item in value]
        return MARK if isinstance(value, str) and is_burn(value, self.name) else value


def _without_pins(file: SharedFile | OwnFile) -> SharedFile | OwnFile | None:
    """Hooks work without their pins, so a missing one is left to the host's own checks."""
    if isinstance(file, OwnFile) or not file.pins:
        return file
    settings = {key: value for key, value in file.settings.items() if all(key != keys[0] for keys in file.pins)}
    return file._replace(settings=settings, pins=()) if settings else None


def _commands(file: SharedFile | OwnFile) -> Iterator[str]:
    return iter(file.commands) if isinstance(file, OwnFile) else merge.commands(file.settings)
