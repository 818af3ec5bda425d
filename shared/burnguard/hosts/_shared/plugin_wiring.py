"""A JavaScript plugin of burn's own: `relay.js`, which runs the hook, and the host's `plugin.js`."""

import json
from collections.abc import Sequence
from pathlib import Path
from shlex import join

from burnguard.hook.contract import TIMEOUT, load_host
from burnguard.hook_scripts import MARK, QUICK_START
from burnguard.setup.wiring.contract import OwnFile, Scope
from burnguard.setup.wiring.launch import Launch, launch
from burnguard.setup.wiring.scripts import sh

_HERE = Path(__file__).parent


def plugin(name: str, scope: Scope, path: Path, timeout: float = TIMEOUT, scripts: Sequence[str] = ()) -> OwnFile:
    """`timeout` is in seconds, and must be below the host's own. `scripts`, in `hosts/`, replace its `plugin.js`."""
    host = load_host(name)
    hooks = {event: launch(name, event, scope) for event in host.EVENTS}
    wiring = {
        "host": name,
        "closed": scope.closed,
        "timeoutMs": round(timeout * 1000),
        "gates": host.GATES,
        **({"quickStart": QUICK_START} if scope.project else {"argv": hooks[host.GATES[0]].argv}),
        "args": {event: hook.args for event, hook in hooks.items() if hook.args},
        "ifMissing": {event: _reply_if_missing(hook) for event, hook in hooks.items() if hook.if_missing},
    }
    parts = (
        f"// Written by `burn init {name}`, which replaces any edit. It only relays: the policy is burn's. {MARK}\n",
        f"const WIRING = {json.dumps(wiring, indent=2)};\n",
        (_HERE / "relay.js").read_text("utf-8"),
        *((_HERE.parent / script).read_text("utf-8") for script in scripts or [f"{name}/plugin.js"]),
    )
    commands = (_without_shell(hooks[event]) if scope.windows else sh(hooks[event]) for event in host.GATES)
    return OwnFile(path, "\n".join(parts), tuple(dict.fromkeys(commands)))


def _reply_if_missing(hook: Launch) -> object:
    if hook.refuses_if_missing:
        return {"refuse": True, "person": hook.if_missing, "model": hook.if_missing}
    return json.loads(hook.if_missing)


def _without_shell(hook: Launch) -> str:
    return join([*(hook.argv or ["burn", "hook", hook.host]), *hook.args])
