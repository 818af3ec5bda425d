"""The settings for hooks in the common format: each event has a list of groups, and each group a list of hooks."""

from collections.abc import Callable, Mapping
from typing import Any

from burnguard.hook.contract import TIMEOUT, load_host
from burnguard.setup.wiring.contract import Scope, Settings
from burnguard.setup.wiring.launch import Launch, launch

_SESSION_END_TIMEOUT = 3  # Seconds. A host waits this long before it exits, and may warn of a longer time-out.


def grouped_hooks(
    name: str, scope: Scope, commands: Callable[[Launch], Settings], own_keys: Mapping[str, Settings] = {}
) -> Settings:
    """One group for each event. It has no matcher, so it is for every tool.

    `commands` gives the keys that hold a hook's command. `own_keys` has more keys, by event.
    """
    host = load_host(name)

    def hook(event: str) -> dict[str, Any]:
        switch = {"onFailure": "block"} if scope.closed and event in host.GATES else {}
        timeout = _SESSION_END_TIMEOUT if event == "SessionEnd" else TIMEOUT
        command = commands(launch(name, event, scope))
        return {"type": "command", **command, "timeout": timeout, **switch, **own_keys.get(event, {})}

    return {"hooks": {event: [{"hooks": [hook(event)]}] for event in host.EVENTS}}
