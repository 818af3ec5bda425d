"""Make mitmproxy call its addons with less work, which pays for much of burn's own.

For each of a request's events, mitmdump searches some forty addons for handlers, and inspects the event's class
again for each that it finds. The same handlers run here in the same order. tests/proxy/test_dispatch.py checks that.
"""

import inspect
from copy import deepcopy
from typing import Any

from mitmproxy import exceptions, flow, hooks, http, optmanager
from mitmproxy.addonmanager import AddonManager, safecall
from mitmproxy.proxy import context


def speed_up(addons: AddonManager) -> None:
    dispatcher = Dispatcher(addons)
    vars(addons).update(trigger_event=dispatcher.trigger_event, handle_lifecycle=dispatcher.handle_lifecycle)
    hooks.Hook.args = _arguments  # type: ignore[method-assign,assignment]
    # It only checks the types that mitmproxy's own parser has produced, and `python -O` leaves it out too.
    http.MessageData.__post_init__ = lambda self: None  # type: ignore[method-assign]
    context.Context.fork = _fork  # type: ignore[method-assign,assignment]
    http.Headers.get_all = _header_values  # type: ignore[method-assign,assignment]
    http.Headers.get = _header_value  # type: ignore[method-assign,assignment]
    http.Headers.__contains__ = _has_header  # type: ignore[method-assign,assignment]
    optmanager._Option.current = _option_value  # type: ignore[method-assign,assignment]


class Dispatcher:
    def __init__(self, addons: AddonManager) -> None:
        self._addons = addons
        self._registered: dict[str, object] = {}
        self._handlers: dict[str, list[Any]] = {}

    async def handle_lifecycle(self, event: hooks.Hook) -> None:
        await self.trigger_event(event)
        if self._handlers.get(hooks.UpdateHook.name, True) and isinstance(subject := event.args()[0], flow.Flow):
            await self.trigger_event(hooks.UpdateHook([subject]))

    async def trigger_event(self, event: hooks.Hook) -> None:
        arguments = event.args()
        if self._addons.lookup != self._registered:  # A script was loaded, changed or removed.
            self._registered, self._handlers = dict(self._addons.lookup), {}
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


def _fork(original: context.Context) -> context.Context:
    """For each request, mitmproxy would make a server connection with a random id, only to throw it away."""
    fork = object.__new__(context.Context)
    vars(fork).update(vars(original), layers=original.layers.copy())
    return fork


def _header_values(headers: http.Headers, name: str | bytes) -> list[str]:
    """mitmproxy asks some twenty times for each request, and would make a call for each header every time."""
    wanted = (name.encode(errors="surrogateescape") if isinstance(name, str) else name).lower()
    return [value.decode(errors="surrogateescape") for each, value in headers.fields if each.lower() == wanted]


def _header_value(headers: http.Headers, name: str | bytes, default: object = None) -> object:
    """For a header that is missing, mitmproxy would raise an exception and catch it. So it would in `_has_header`."""
    values = _header_values(headers, name)
    return ", ".join(values) if values else default


def _has_header(headers: http.Headers, name: str | bytes) -> bool:
    return bool(_header_values(headers, name))


def _option_value(option: optmanager._Option) -> Any:
    """Only a value that can be changed needs to be copied."""
    value = option._default if option.value is optmanager.unset else option.value
    return value if value is None or isinstance(value, (str, int)) else deepcopy(value)
