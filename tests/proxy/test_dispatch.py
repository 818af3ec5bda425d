import asyncio
from dataclasses import fields

import pytest
from mitmproxy import exceptions, hooks, options
from mitmproxy.master import Master
from mitmproxy.proxy.layers.http import HttpRequestHook
from mitmproxy.test import tflow

from burnguard.proxy.dispatch import Dispatcher


class Addon:
    def __init__(self, name, called, error=None, addons=()):
        self.name, self._called, self._error, self.addons = name, called, error, addons

    async def request(self, flow):
        self._called.append(self.name)
        if self._error:
            raise self._error


@pytest.mark.parametrize("ours", [True, False])
def test_handlers_run_as_mitmproxy_would_run_them(ours, caplog):
    called = []

    async def run():
        master = Master(options.Options())
        addons = master.addons
        trigger = (Dispatcher(addons) if ours else addons).trigger_event
        first, halting = Addon("first", called), Addon("halting", called, exceptions.AddonHalt())
        addons.add(first, Addon("parent", called, addons=[Addon("child", called)]), Addon("bad", called, OSError("x")))
        await trigger(HttpRequestHook(tflow.tflow()))
        addons.remove(first)
        addons.add(halting, Addon("last", called))
        await trigger(HttpRequestHook(tflow.tflow()))
        await master.done()

    asyncio.run(run())
    assert called == ["first", "parent", "child", "bad", "parent", "child", "bad", "halting"]
    assert caplog.text.count("Addon error: x") == 2


def test_every_hooks_arguments_are_its_positional_fields():
    assert len(hooks.all_hooks) > 30
    for hook in hooks.all_hooks.values():
        assert hook.__match_args__ == tuple(field.name for field in fields(hook))
