import asyncio
from dataclasses import fields

import pytest
from mitmproxy import exceptions, hooks, http, options
from mitmproxy.coretypes.multidict import MultiDict
from mitmproxy.master import Master
from mitmproxy.proxy.context import Context
from mitmproxy.proxy.layers.http import HttpRequestHook
from mitmproxy.test import tflow

from burnguard.proxy import dispatch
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


def test_an_addon_that_is_added_later_hears_of_changed_flows():
    updated = []

    class Watching:
        def update(self, flows):
            updated.extend(flows)

    async def run():
        master = Master(options.Options())
        dispatcher, flow = Dispatcher(master.addons), tflow.tflow()
        await dispatcher.handle_lifecycle(HttpRequestHook(tflow.tflow()))
        master.addons.add(Watching())
        await dispatcher.handle_lifecycle(HttpRequestHook(flow))
        await master.done()
        return flow

    assert [asyncio.run(run())] == updated


@pytest.mark.parametrize("name", ["accept", "ACCEPT", b"Accept", "x-\udcff", "missing"])
def test_a_header_has_the_values_that_mitmproxy_would_find(name):
    headers = http.Headers([(b"Accept", b"a"), (b"X-\xff", b"\xfe"), (b"accept", "é".encode())])
    expected = [*map(http._native, MultiDict.get_all(headers, http._always_bytes(name)))]
    assert dispatch._header_values(headers, name) == expected
    assert dispatch._header_value(headers, name, "none") == (headers[name] if expected else "none")
    assert dispatch._has_header(headers, name) == bool(expected)


def test_an_option_has_its_value_and_a_list_is_still_copied():
    known = options.Options(listen_port=1, mode=["regular"])._options
    dispatch._option_value(known["mode"]).append("other")
    values = [dispatch._option_value(known[name]) for name in ("listen_port", "mode", "http2", "cert_passphrase")]
    assert values == [1, ["regular"], True, None]


def test_a_forked_context_shares_all_but_its_list_of_layers():
    original = Context(tflow.tclient_conn(), options.Options())
    fork = dispatch._fork(original)
    assert vars(fork) == vars(original) and fork.layers is not original.layers
