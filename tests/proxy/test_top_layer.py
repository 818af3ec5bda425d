import asyncio

import pytest
from mitmproxy import connection, options
from mitmproxy.master import Master
from mitmproxy.proxy import commands, events, layer, mode_specs
from mitmproxy.proxy.layers.http import HttpRequestHook, HttpResponseHook
from mitmproxy.proxy.mode_servers import ProxyConnectionHandler
from mitmproxy.proxy.server import ConnectionIO
from mitmproxy.test import tflow

from burnguard.proxy.top_layer import TopLayer

LARGE = b"x" * 300_000


class Writer:
    def __init__(self, name, log):
        self._name, self._log = name, log

    def write(self, data):
        self._log.append((self._name, data))

    def is_closing(self):
        return False

    def get_extra_info(self, name, default=("127.0.0.1", 1)):
        return default


def happenings(*, ours, addon_does, protocol="tcp", hook=HttpRequestHook):
    """Each write and hook, in order, of a layer that sends to both sides before and after a hook."""
    log, server = [], connection.Server(address=("127.0.0.1", 2), transport_protocol=protocol)

    class Sending(layer.Layer):
        def _handle_event(self, event):
            client = self.context.client
            for to, data in ((client, b"a"), (client, b"b"), (server, b"c"), (server, b"d"), (server, LARGE)):
                yield commands.SendData(to, data)
            yield commands.SendData(client, b"e")
            yield commands.Log("A line of the log is no reason to write.")
            yield hook(tflow.tflow())
            yield commands.SendData(client, b"f")
            yield commands.SendData(client, b"g")

    class Addon:
        async def request(self, flow):
            def resume():
                log.append(("hook", b"resumed"))
                flow.resume()

            if addon_does == "wait":
                await asyncio.sleep(0)
            elif addon_does == "intercept":
                flow.intercept()
                asyncio.get_running_loop().call_later(0.001, resume)
            log.append(("hook", b"ran"))

        response = request

    async def run():
        master = Master(options.Options())
        master.addons.add(Addon())
        mode = mode_specs.ProxyMode.parse("regular")
        handler = ProxyConnectionHandler(master, None, Writer("client", log), master.options, mode)
        handler.transports[server] = ConnectionIO(writer=Writer("server", log))
        handler.layer = Sending(handler.layer.context)
        if ours:
            handler.layer = TopLayer(handler)
        await handler.server_event(events.Start())
        async with asyncio.timeout(20):
            while not log[-1][1].endswith(b"g"):
                await asyncio.sleep(0)
        await master.done()

    asyncio.run(run())
    return log


def by_byte(log):
    return [(name, byte) for name, data in log for byte in data]


@pytest.mark.parametrize("addon_does", ["nothing", "wait", "intercept"])
def test_bytes_and_hooks_keep_mitmproxys_order_in_fewer_writes(addon_does):
    ours, theirs = (happenings(ours=ours, addon_does=addon_does) for ours in (True, False))
    assert by_byte(ours) == by_byte(theirs)
    assert [data for name, data in ours if name != "hook"] == [b"ab", b"cd", LARGE, b"e", b"fg"]


@pytest.mark.parametrize(
    ("addon_does", "last"),
    [("nothing", [b"ran", b"efg"]), ("wait", [b"e", b"ran", b"fg"]), ("intercept", [b"ran", b"e", b"resumed", b"fg"])],
)
def test_the_last_piece_of_a_response_waits_only_for_a_hook_that_ends_at_once(addon_does, last):
    log = happenings(ours=True, addon_does=addon_does, hook=HttpResponseHook)
    assert [data for _, data in log] == [b"ab", b"cd", LARGE, *last]


def test_datagrams_are_not_joined():
    log = happenings(ours=True, addon_does="nothing", protocol="udp")
    assert [data for name, data in log if name == "server"] == [b"c", b"d", LARGE]
