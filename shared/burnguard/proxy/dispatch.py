"""Make mitmproxy call its addons with less work, which pays for much of burn's own.

For each of a request's eight events, mitmdump searches some forty addons for handlers, and inspects the event's class
again for each that it finds. The same handlers run here in the same order. tests/proxy/test_dispatch.py checks that.
"""

import inspect
from typing import Any

from mitmproxy import exceptions, hooks, http
from mitmproxy.addonmanager import AddonManager, safecall


def speed_up(addons: AddonManager) -> None:
    addons.trigger_event = Dispatcher(addons).trigger_event  # type: ignore[method-assign]
    hooks.Hook.args = _arguments  # type: ignore[method-assign,assignment]
    # It only checks the types that mitmproxy's own parser has produced, and `python -O` leaves it out too.
    http.MessageData.__post_init__ = lambda self: None  # type: ignore[method-assign]


class Dispatcher:
    def __init__(self, addons: AddonManager) -> None:
        self._addons = addons
        self._registered: list[object] = []
        self._handlers: dict[str, list[Any]] = {}

    async def trigger_event(self, event: hooks.Hook) -> None:
        addons, arguments = self._addons, event.args()
        if (registered := [*addons.lookup.values()]) != self._registered:  # A script was loaded, changed or removed.
            self._registered, self._handlers = registered, {}
        if (handlers := self._handlers.get(event.name)) is None:
            handlers = self._handlers[event.name] = self._find(event)
        for handler in handlers:
            try:
                if (result := handler(*arguments)) is not None and inspect.isawaitable(result):
                    await result
            except exceptions.AddonHalt:
                return
            except Exception:
                with safecall():
                    raise

    def _find(self, event: hooks.Hook) -> list[Any]:
        handlers = []
        for addon in self._addons.chain:
            with safecall():
                handlers += [handler for _, handler in self._addons._iter_hooks(addon, event)]
        return handlers


def _arguments(hook: Any) -> list[Any]:
    return [getattr(hook, name) for name in hook.__match_args__]
