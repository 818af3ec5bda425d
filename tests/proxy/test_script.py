"""Start-up and exposure, under `burn proxy` and under the bare mitmdump command."""

import asyncio
import os
import shutil
import socket
import ssl
import subprocess
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from mitmproxy import certs
from mitmproxy.addons.proxyserver import Proxyserver
from mitmproxy.proxy.mode_specs import ProxyMode
from mitmproxy.test import taddons, tflow

from burnguard.gateway import Gateway
from burnguard.notices import Notices
from burnguard.proxy.addon import Burn
from burnguard.proxy.script import Listener
from burnguard.proxy.server import _port_for_each
from tests.helpers import box_env, burn, free_port, wait_until, write_policy
from tests.proxy import rig
from tests.proxy.rig import ADDON, CHAT, END, SSE_HEAD, answer, chunk, receive, session, sse, usage

pytestmark = pytest.mark.slow


def addresses(port):
    rows = [row.split() for name in ("tcp", "tcp6") if (t := Path("/proc/net", name)).exists() for row in t.open()]
    return [row[1].partition(":")[0] for row in rows if row[3] == "0A" and row[1].endswith(f":{port:04X}")]


def test_bare_mitmdump_is_confined_quiet_and_guarded_whatever_its_options(home):
    write_policy(home, budget={"sessionTokens": 100})
    options = ("--set", "stream_large_bodies=1", "--set", "tcp_timeout=1", "--set", "burn_host=ollama")
    with (
        rig.upstream(lambda _: time.sleep(1.3) or [answer(usage())]) as server,  # It is slower than tcp_timeout.
        rig.proxy(server.url, *options, script=ADDON) as proxy,
    ):
        assert addresses(proxy.port) == ["0100007F"]
        assert proxy.ask(f"{CHAT}?key=SECRET", headers={"host": "rebound.invalid"}).status == 200
        assert proxy.ask().status == 429
        assert "Mode: shadow" in proxy.said and "session budget: warns at 80, stops at 100 tokens" in proxy.said
        assert "SECRET" not in proxy.said
    assert [request.headers["host"] for request in server.requests] == ["rebound.invalid"]
    assert list(session().hosts) == ["ollama"]


def test_a_broken_or_deleted_script_leaves_the_guard_in_place(home, tmp_path):
    write_policy(home, budget={"sessionTokens": 100})
    script = Path(shutil.copy(ADDON, tmp_path))
    with rig.upstream() as server, rig.proxy(server.url, "--set", "termlog_verbosity=debug", script=script) as proxy:
        assert proxy.ask().status == 200
        script.write_text("")
        wait_until(lambda: proxy.said.count("Loading script") == 2)
        assert proxy.ask().status == 429
        script.unlink()
        wait_until(lambda: "Un-loading script" in proxy.said)
        assert proxy.ask().status == 429


def refused_start(words, **env):
    done = subprocess.run(list(map(str, words)), env=box_env(**env), capture_output=True, text=True, timeout=30)
    assert done.returncode == 1 and "Traceback" not in done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.mark.parametrize("script", [None, ADDON])
def test_a_remote_upstream_needs_its_option(script):
    assert "--allow-remote" in refused_start(rig.command("http://models.invalid", script=script))


def test_missing_dependencies_are_named(tmp_path):
    (tmp_path / "msgspec.py").write_text("raise ModuleNotFoundError(name='msgspec')")
    assert "has no msgspec" in refused_start(rig.command("http://localhost:1", script=ADDON), PYTHONPATH=str(tmp_path))


def test_start_up_errors_name_their_cause():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for options, cause in (
            (["http://localhost:1/v1"], "no path"),
            (["localhost:1", "--port", taken.getsockname()[1]], "already in use"),
            (["localhost:1", "--port", 1, "--port", 2], "more ports than upstreams"),
            (["localhost:1", "--upstream", "localhost:2", "--port", 3, "--port", 3], "a --port of its own"),
            (["localhost:1", "--listen", "0.0.0.0"], "BURN_PROXY_TOKEN"),
        ):
            done = burn("proxy", "--upstream", *options, check=False)
            assert (done.returncode, done.stderr.count("\n")) == (1, 1) and cause in done.stderr


@pytest.mark.parametrize("script", [None, ADDON])
def test_two_upstreams_are_both_served_and_counted(script):
    with rig.upstream() as one, rig.upstream() as other:
        second = ("--mode", f"reverse:{other.url}@{free_port()}") if script else ("--upstream", other.url)
        with rig.proxy(one.url, *second, script=script) as proxy:
            for port, server in zip(proxy.ports, (one, other), strict=True):
                proxy.port = port
                assert addresses(proxy.port) == ["0100007F"]
                assert f":{proxy.port}, in front of {server.url}" in proxy.said
                assert (proxy.ask().status, len(server.requests)) == (200, 1)
    assert session().tokens == 220


@pytest.mark.parametrize(("given", "ports"), [([18080], [18080, 18081, 18082]), ([9, 5], [9, 5, 6])])
def test_an_upstream_with_no_port_takes_the_next(given, ports):
    assert _port_for_each(["a", "b", "c"], given) == ports


@pytest.mark.parametrize("script", [None, ADDON])
def test_the_policy_of_the_project_that_it_starts_in_applies(script, tmp_path):
    project = tmp_path / "project"
    write_policy(project, budget={"sessionTokens": 100})
    subprocess.run(["git", "init", "-q", project], env=box_env(), check=True)
    (project / "src").mkdir()
    with rig.upstream() as server, rig.proxy(server.url, script=script, cwd=project / "src") as proxy:
        assert f"policy applies too: {project}/burn-policy.json" in proxy.said and "stops at 100 tokens" in proxy.said
        assert [proxy.ask().status for _ in range(2)] == [200, 429]
        write_policy(project, budget={"sessionTokens": 1000})
        assert proxy.ask().status == 200


def test_a_policy_that_the_project_gets_later_applies_at_once(tmp_path):
    with rig.upstream() as server, rig.proxy(server.url, cwd=tmp_path) as proxy:
        assert proxy.ask().status == 200
        write_policy(tmp_path, budget={"sessionTokens": 100})
        assert proxy.ask().status == 429


def test_150_streams_pass_under_the_descriptor_limit_of_macos():
    release = threading.Event()

    def stream(_):
        yield SSE_HEAD
        release.wait(60)
        yield chunk(sse(usage())) + END

    limited = ("sh", "-c", 'ulimit -Sn 256 && exec "$@"', "sh")
    with rig.upstream(stream) as server, rig.proxy(server.url, before=limited) as proxy, ExitStack() as stack:
        clients = [stack.enter_context(proxy.send()) for _ in range(150)]
        assert {receive(client, SSE_HEAD) for client in clients} == {SSE_HEAD}
        release.set()
        assert rig.settled().tokens == 150 * 110


def test_with_a_token_every_client_needs_it_and_the_upstream_never_sees_it():
    with rig.upstream() as server, rig.proxy(server.url, BURN_PROXY_TOKEN="SECRET") as proxy:
        for path, headers in ((CHAT, {}), ("/v1/models", {"x-burn-token": "wrong"}), (f"/t/wrong{CHAT}", {})):
            assert proxy.ask(path, headers=headers).status == 401
        with socket.create_connection(("127.0.0.1", proxy.port), timeout=10) as stranger:
            stranger.sendall(b"POST /api/chat HTTP/1.1\r\ncontent-length: 9000000000\r\n\r\n")
            assert stranger.recv(100) == b""  # At once, not after its upload.
        assert not server.requests
        for path, headers in (
            (CHAT, {"x-burn-token": "SECRET", "host": "burn"}),
            (CHAT, {"authorization": "Bearer SECRET"}),
            (CHAT, {"authorization": "Bearer SECRET", "x-api-key": "SECRET", "x-burn-token": "SECRET"}),
            (f"/t/SECRET{CHAT}", {}),
        ):
            assert proxy.ask(path, headers=headers).status == 200
    assert {request.headers["host"] for request in server.requests} == {server.url.removeprefix("http://")}
    assert "SECRET" not in str([(request.path, request.headers.items()) for request in server.requests])


def test_an_https_upstream_is_verified_and_gets_its_own_name(tmp_path):
    store = certs.CertStore.from_store(tmp_path, "ca", 2048)
    (tmp_path / "leaf.pem").write_bytes(store.get_cert("localhost", [certs.x509.DNSName("localhost")]).cert.to_pem())
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "leaf.pem", tmp_path / "ca-ca.pem")
    with rig.upstream(tls=tls) as server:
        name = f"localhost:{server.server_port}"
        with rig.proxy(f"https://{name}") as proxy:
            assert proxy.ask().status == 502
        with rig.proxy(f"https://{name}", SSL_CERT_FILE=str(tmp_path / "ca-ca-cert.pem")) as proxy:
            assert proxy.ask().status == 200
            assert proxy.ask(headers={"host": "rebound.invalid"}).status == 403
    assert [request.headers["host"] for request in server.requests] == [name]
    assert (session().tokens, session().estimated) == (110, 0)
    assert os.listdir(os.environ["HOME"]) == [".burn"]


@pytest.mark.parametrize(
    ("address", "let_in"), [("::ffff:127.0.0.1", True), ("192.168.1.9", False), ("100.64.0.1", False)]
)
def test_other_machines_are_turned_away_while_mitmdump_still_listens_wide(address, let_in):
    async def connect():
        with taddons.context(Proxyserver(), Burn(Gateway(), Notices())) as context:
            context.options.update(mode=["reverse:http://localhost:1"], server=False)
            listener, client = Listener(None, None), tflow.tclient_conn()
            listener.confine()
            client.proxy_mode, client.peername = ProxyMode.parse("reverse:http://localhost:1"), (address, 1)
            listener.client_connected(client)
            return client.error is None

    assert asyncio.run(connect()) == let_in
