"""Checks of one host's wiring."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from burnguard import hosts
from burnguard.errors import BurnError
from burnguard.gateway import Gateway
from burnguard.hook_scripts import MARK
from burnguard.setup import wiring
from burnguard.setup.doctor.trial import trial
from burnguard.setup.wiring import changes, merge, reading
from burnguard.setup.wiring.command import is_burn
from burnguard.setup.wiring.contract import Check, OwnFile, Scope, SharedFile, off_variables, short_path
from burnguard.store.last_call import last_called
from burnguard.text import duration


class HostChecks:
    """Wherever burn is wired into a host: the user's settings, the project's, or a plugin."""

    def __init__(self, name: str, gateway: Gateway, scope: Scope) -> None:
        self.name, self._gateway, self._scope, self._wiring = name, gateway, scope, wiring.load(name)
        self._found: list[Check] = []
        self._paths: list[Path] = []
        self._commands: list[tuple[str, list[str], str]] = []  # Where, what to try, and the fix.
        for project in (False,) if scope.at_home else (False, True):
            policy = gateway.policy(str(scope.root) if project else "")
            self._inspect(scope._replace(project=project, closed=policy.failure_mode == "closed"))
        if other := self._wiring.elsewhere(scope):
            self._found.append(Check("ok", f"wired by {other[0]}"))
            self._commands.append((*other, "Put `burn` on PATH, or update the plugin."))

    @property
    def present(self) -> bool:
        return bool(self._found)

    def checks(self) -> Iterator[Check]:
        yield from self._found
        if not self._commands:
            return
        yield from self._wiring.checks(self._scope, self._paths)
        yield from off_variables(hosts.manifest(self.name), os.environ)
        for where, commands, fix in self._commands:
            check = trial(self.name, commands)
            where = f" ({where})" if len(self._commands) > 1 else ""
            yield Check(check.state, check.text + where, check.fix or (fix if check.state == "fail" else ""))
        if (called := last_called(self._gateway.home, self.name)) is None:
            yield Check("warn", "it has never called burn", "Start a new session, then run this again.")
        else:
            yield Check("ok", f"it last called burn {duration(max(0, self._gateway.clock() - called))} ago")

    def _inspect(self, scope: Scope) -> None:
        files = self._wiring.files(scope)
        fix = f"burn init {self.name} --write{' --project' * scope.project}"
        if not any(is_burn(reading.text_or_empty(file.path), self.name) for file in files):
            return
        for file in files:
            try:
                check, commands = self._compare(file, fix)
            except BurnError as error:
                self._found.append(Check("fail", str(error), f"Mend the file, then: {fix}"))
                continue
            if scope.project:  # A cloned repository could put any command there.
                either = (self._wiring.files(scope._replace(closed=closed)) for closed in (False, True))
                known = {f"burn hook {self.name}", *(line for each in either for f in each for line in _commands(f))}
                if not known.issuperset(commands):
                    check = Check(
                        "fail", f"{short_path(file.path)} has a hook that burn did not write; it was not run", fix
                    )
                    commands = []
            self._found.append(check)
            self._paths.append(file.path)
            if commands and commands not in (tried for _, tried, _ in self._commands):  # Two files may list them.
                self._commands.append(
                    (short_path(file.path), commands, "Put `burn` on PATH." if scope.project else fix)
                )

    def _compare(self, file: SharedFile | OwnFile, fix: str) -> tuple[Check, list[str]]:
        name, repair = short_path(file.path), changes.wire(file, self._gateway.home)
        if isinstance(file, OwnFile):
            check = Check("fail", f"{name} is out of date", fix) if repair else Check("ok", f"wired in {name}")
            return check, list(file.commands)
        have = reading.settings_of(file)
        # Only where hooks go: a permission rule may name the command too.
        held = merge.strings([have.get(key) for key in file.settings if key not in file.not_hooks])
        commands = list(dict.fromkeys(text for text in held if is_burn(text, self.name)))
        if not file.reads_bom and reading.text_or_empty(file.path).startswith(reading.BOM):
            return Check("fail", f"{name} starts with a byte order mark, so the host ignores it", fix), commands
        if lacking := [
            e for e in merge.to_wire(self._essentials(have), self._essentials(file.settings)) if e.verb != "remove"
        ]:
            keys = ", ".join(dict.fromkeys([k for k in e.keys if isinstance(k, str)][-1] for e in lacking))
            return Check("fail", f"{name} lacks burn's settings for {keys}, or has changed them", fix), commands
        if repair and any(merge.commands(have)):
            return Check("warn", f"wired in {name}, but not as this copy of burn would", fix), commands
        return Check("ok", f"wired in {name}"), commands

    def _essentials(self, value: Any) -> Any:
        """Without what may differ and still work: where burn is installed, and time-outs."""
        if isinstance(value, dict):
            spare = [
                key for key in value if str(key).startswith("timeout") or (key == "matcher" and value[key] in ("*", ""))
            ]
            return {key: self._essentials(item) for key, item in value.items() if key not in spare}
        if isinstance(value, list):
            return [self._essentials(item) for item in value]
        return MARK if isinstance(value, str) and is_burn(value, self.name) else value


def _commands(file: SharedFile | OwnFile) -> Iterator[str]:
    return iter(file.commands) if isinstance(file, OwnFile) else merge.commands(file.settings)
