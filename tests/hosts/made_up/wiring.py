import shutil

from burnguard.hosts.acme2.manifest import MANIFEST

from burnguard.setup.wiring.command import hook_command
from burnguard.setup.wiring.contract import OwnFile, Wiring, user_folder
from burnguard.setup.wiring.launch import launch


def files(scope):
    command = hook_command(launch(MANIFEST.name, "BeforeTool", scope), scope, ["sh"])
    folder = scope.root / ".acme" if scope.project else user_folder(MANIFEST)
    return [OwnFile(folder / "hooks/BeforeTool", f"#!/bin/sh\n{command}\n", (command,), executable=True)]


WIRING = Wiring(files, is_this_host=lambda: not shutil.which("acme-version-1"))
