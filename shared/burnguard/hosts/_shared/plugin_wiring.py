"""A JavaScript plugin of burn's own: `relay.js`, which runs the hook, and the host's `plugin.js`."""

import json
from collections.abc import Sequence
from pathlib import Path

from burnguard.hook.contract import load_host
from burnguard.setup.wiring.command import TIMEOUT, hook_command
from burnguard.setup.wiring.contract import OwnFile, Scope

_HERE = Path(__file__).parent


def plugin(name: str, scope: Scope, path: Path, timeout: float = TIMEOUT, scripts: Sequence[str] = ()) -> OwnFile:
    """`timeout` is in seconds, and must be below the host's own. `scripts`, in `hosts/`, replace its `plugin.js`."""
    host = load_host(name)
    commands = {event: hook_command(name, event, scope) for event in host.EVENTS}
    wiring = {"closed": scope.closed, "timeoutMs": round(timeout * 1000), "gates": host.GATES, "commands": commands}
    parts = (
        f"// Written by `burn init {name}`, which replaces any edit. It only relays: the policy is burn's.\n",
        f"const WIRING = {json.dumps(wiring, indent=2)};\n",
        (_HERE / "relay.js").read_text(),
        *((_HERE.parent / script).read_text() for script in scripts or [f"{name}/plugin.js"]),
    )
    return OwnFile(path, "\n".join(parts), tuple(dict.fromkeys(commands[event] for event in host.GATES)))
