"""What `proxy/internals.py`, `script.py` and `server.py` assume about mitmproxy beyond its documented addon interface.

When one of these fails after an upgrade, the code that its name describes must change.
"""

import asyncio
import gc
import socket
import tomllib
import weakref
from importlib.metadata import version

import h11
import pytest
from h11._readers import ChunkedReader
from h11._receivebuffer import ReceiveBuffer
from mitmproxy import ctx, exceptions, http, options
from mitmproxy.addons import core, next_layer, proxyserver, tlsconfig
from mitmproxy.master import Master
from mitmproxy.proxy.layers.http import _http1
from mitmproxy.tools.dump import DumpMaster

from burnguard.proxy import internals, script
from burnguard.proxy.server import UpstreamTlsConfig
from tests.helpers import ROOT, listening

MODE = "reverse:http://127.0.0.1:1@127.0.0.1:0"
WITH_TRAILERS = b"2\r\nhi\r\n0\r\nx-checksum: 1\r\n\r\n"


def with_master(check, mode=MODE):
    """Run `check(master, server)` in a master that has no addon of burn's."""

    async def run():
        master, server = Master(options.Options(mode=[mode])), proxyserver.Proxyserver()
        master.addons.add(core.Core(), server, next_layer.NextLayer())
        try:
            return await check(master, server)
        finally:
            await server.servers.update([])
            await master.done()

    return asyncio.run(run())


def test_the_version_cap_is_just_above_the_major_version_that_is_tested_here():
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (requirement,) = [each for each in dependencies if each.startswith("mitmproxy")]
    assert requirement.endswith(f",<{int(version('mitmproxy').partition('.')[0]) + 1}")


def test_every_option_that_burn_sets_exists_and_takes_its_value(tmp_path):
    async def check():
        master = DumpMaster(options.Options(confdir=str(tmp_path)))
        wanted = script._REQUIRED_OPTIONS | script._QUIET_OPTIONS
        try:
            assert not any(map(master.options.has_changed, script._QUIET_OPTIONS))
            master.options.update(**wanted)
            assert all(map(master.options.has_changed, script._QUIET_OPTIONS))
            assert {name: getattr(master.options, name) for name in wanted} == wanted
            with pytest.raises(KeyError):  # So an option that is renamed cannot go unnoticed.
                master.options.update(no_such_option=1)
        finally:
            await master.done()

    asyncio.run(check())


def test_a_chunked_body_is_read_by_the_class_that_burn_replaces(monkeypatch):
    assert issubclass(_http1.ChunkedReader, ChunkedReader)
    monkeypatch.setattr(_http1, "ChunkedReader", internals.WithoutTrailers)
    assert type(_http1.make_body_reader(None)) is internals.WithoutTrailers


@pytest.mark.parametrize(("reader", "trailers"), [(ChunkedReader, 1), (internals.WithoutTrailers, 0)])
def test_trailers_arrive_in_the_last_event_and_burns_reader_drops_only_them(reader, trailers):
    read, buffer = reader(), ReceiveBuffer()
    buffer += WITH_TRAILERS + b"next"
    data, end = read(buffer), read(buffer)
    assert (data.data, type(end), len(end.headers), bytes(buffer)) == (b"hi", h11.EndOfMessage, trailers, b"next")


def test_mitmproxy_still_cannot_read_trailers_itself():
    """When it can, delete `WithoutTrailers`."""
    client, flow = _http1.Http1Client.__new__(_http1.Http1Client), http.Request.make("GET", "http://localhost")
    client.stream_id, client.request, client.body_reader, client.buf = 1, flow, ChunkedReader(), ReceiveBuffer()
    client.buf += WITH_TRAILERS
    with pytest.raises(NotImplementedError, match="trailers"):
        list(client.read_body(_http1.events.DataReceived(None, WITH_TRAILERS)))


def test_addons_are_found_under_their_lower_case_class_name():
    class Burn:
        pass

    async def check(master, server):
        master.addons.add(burn := Burn())
        assert (master.addons.get("proxyserver"), master.addons.get("burn")) == (server, burn)
        with pytest.raises(exceptions.AddonManagerError):  # Why `install` looks first, when the script is reloaded.
            master.addons.add(Burn())

    with_master(check)


def test_a_listener_gives_its_state_its_address_and_its_upstream():
    async def check(_, server):
        assert await server.setup_servers()
        (listener,) = server.servers
        host, port, *_ = listener.listen_addrs[0]
        assert (listener.is_running, host, listener.mode.data) == (True, "127.0.0.1", "http://127.0.0.1:1")
        assert listening(port)

    with_master(check)


def test_a_listener_that_cannot_bind_keeps_the_error():
    async def check(_, server):
        assert not await server.setup_servers()
        (listener,) = server.servers
        assert not listener.is_running and listener.last_exception.errno > 0

    with socket.create_server(("127.0.0.1", 0)) as taken:
        with_master(check, MODE.removesuffix("0") + str(taken.getsockname()[1]))


def test_a_second_setup_waits_for_the_first_and_replaces_its_listener():
    other = "reverse:http://127.0.0.1:2@127.0.0.1:0"

    async def check(master, server):
        first = asyncio.create_task(server.setup_servers())
        await asyncio.sleep(0)  # It has begun to bind, as under mitmdump when the script loads.
        (replaced,) = server.servers
        master.options.update(mode=[other])
        assert await asyncio.gather(first, server.setup_servers()) == [True, True]
        assert [(each.mode.full_spec, each.is_running) for each in server.servers] == [(other, True)]
        assert not replaced.is_running

    with_master(check)


def test_a_client_names_its_listeners_mode_and_is_dropped_when_given_an_error():
    modes = []

    class Doorman:
        def client_connected(self, client):
            modes.append(client.proxy_mode.full_spec)
            client.error = "not here"

    async def check(master, server):
        master.addons.add(Doorman())
        await server.setup_servers()
        await master.running()
        reader, writer = await asyncio.open_connection(*server.listen_addrs()[0])
        assert await asyncio.wait_for(reader.read(), 20) == b""
        writer.close()

    with_master(check)
    assert modes == [MODE]


def test_the_tls_hooks_that_burn_switches_off_exist():
    overridden = {name for name, value in vars(UpstreamTlsConfig).items() if callable(value)}
    assert overridden and overridden <= set(vars(tlsconfig.TlsConfig))


def test_a_clients_reader_can_be_made_to_take_large_pieces():
    class Watching:
        def client_connected(self, client):
            internals.speed_up_connection(client)
            self.reader = ctx.master.addons.get("proxyserver").connections[client.id].transports[client].reader
            connected.set()

    async def check(master, server):
        master.addons.add(watching := Watching())
        await server.setup_servers()
        with socket.create_connection(server.listen_addrs()[0][:2]):
            await connected.wait()
            watching.reader.feed_data(b"x" * 300_000)
            return len(await watching.reader.read(65535)), watching.reader._paused

    connected = asyncio.Event()
    assert with_master(check) == (300_000, False)


def test_a_finished_flow_is_freed_without_the_garbage_collector(monkeypatch):
    class Watching:
        def client_connected(self, client):
            internals.speed_up_connection(client)

        def request(self, flow):
            flow.response = response
            flows.append(weakref.ref(flow))

    async def check(master, server):
        master.addons.add(Watching())
        master.options.update(connection_strategy="lazy")
        await server.setup_servers()
        reader, writer = await asyncio.open_connection(*server.listen_addrs()[0][:2])
        async with asyncio.timeout(20):
            for _ in range(2):
                writer.write(b"GET / HTTP/1.1\r\nhost: localhost\r\n\r\n")
                await reader.readuntil(b"done")
        writer.close()
        return [flow() for flow in flows]

    flows, response = [], http.Response.make(200, b"done")
    monkeypatch.setattr(http.MessageData, "__post_init__", lambda self: None)  # As `dispatch.speed_up` does.
    gc.disable()
    try:
        assert with_master(check) == [None, None]
    finally:
        gc.enable()
