"""Cline CLI's hooks: one script for each event. It runs every file of that name, so burn's take a rare ending."""

from shlex import quote

from burnguard.hook.contract import Answer
from burnguard.hosts.cline.hook import GATES, reply
from burnguard.hosts.cline.manifest import HOOK_FILES, MANIFEST
from burnguard.setup.wiring.command import hook_command
from burnguard.setup.wiring.contract import OwnFile, Scope, Wiring, settings_folder

_COULD_NOT_RUN = Answer(refuse=True, person="burn could not run, and failureMode is closed. To see why: burn doctor")


def files(scope: Scope) -> list[OwnFile]:
    folder = settings_folder(MANIFEST, scope, ".cline") / "hooks"

    def script(event: str) -> OwnFile:
        command = hook_command(MANIFEST.name, event, scope)
        if scope.closed and event in GATES:  # The host takes no notice of an exit code.
            refusal = quote(reply(event, _COULD_NOT_RUN).stdout.decode())
            command = "exec sh -c " + quote(f"({command}) || echo {refusal}")
        text = f"#!/bin/sh\n# Written by `burn init {MANIFEST.name}`, which replaces any edit.\n{command}\n"
        return OwnFile(folder / HOOK_FILES[event], text, (command,) if event in GATES else (), executable=True)

    return [*map(script, HOOK_FILES)]


WIRING = Wiring(
    files,
    after_init="Restart the sessions that are open. A refusal ends a run with no message: `burn blocks` says why.",
)
