"""The proxy as a process, between a scripted upstream and a client."""

import asyncio
import gzip
import json
import socket
import threading
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from hashlib import sha1
from http.client import IncompleteRead
from select import select
from types import SimpleNamespace

import pytest
from mitmproxy import http
from mitmproxy.addons.proxyserver import Proxyserver
from mitmproxy.proxy.layers.http import HttpResponseHook
from mitmproxy.test import taddons, tflow

from burnguard import Guard
from burnguard.breaker.pieces import PlanWindows
from burnguard.events import Allowance
from burnguard.gateway import Gateway
from burnguard.notices import Notices
from burnguard.proxy.addon import Burn
from burnguard.proxy.script import install
from burnguard.store.lock import locked
from tests.helpers import CAPTURES, burn, burn_json, free_port, logged_errors, wait_until, write_policy
from tests.proxy import rig
from tests.proxy.rig import CHAT, END, SSE_HEAD, TRUTH, answer, chunk, receive, session, settled, sse, text, usage

PROMPT = {"model": "m", "messages": [{"role": "user", "content": "x" * 400}]}


@pytest.fixture
def box(shared, home, monkeypatch, request):
    monkeypatch.setenv("BURN_HOME", str(shared.home))
    write_policy(shared.home)
    shared.server.script, shared.server.requests = lambda _: [answer(usage())], []
    id, release = request.node.name, threading.Event()
    yield SimpleNamespace(
        **vars(shared),
        id=id,
        release=release,
        ask=lambda *args, **options: shared.proxy.ask(*args, **{"session": id, **options}),
        send=lambda: shared.proxy.send(session=id, body=json.dumps(PROMPT).encode()),
    )
    release.set()


def held(box, before, after=()):
    def script(_):
        yield from before
        box.release.wait(20)
        yield from after

    box.server.script = script


@pytest.mark.parametrize("name", TRUTH)
def test_a_capture_passes_byte_for_byte_and_gives_its_truth(box, name):
    truth, (head, chunks) = TRUTH[name], rig.capture(name)
    wire = head + (b"".join(map(chunk, chunks)) + END if truth["chunks"] else chunks[0])
    box.server.script = lambda _: [wire]
    request = truth["request"]
    with box.proxy.send(
        truth["path"], box.id, (request if isinstance(request, str) else json.dumps(request)).encode()
    ) as c:
        assert c.makefile("rb").read(len(wire)) == wire
    if "count_tokens" in name:
        assert not session(box.id).hosts
        return
    found, counts = settled(box.id), truth["usage"]
    assert found.tokens == (counts["input"] + counts["output"] if counts else 0)
    assert bool(found.estimated) == (not counts and truth["status"] == 200 and "load_only" not in name)


def test_each_chunk_arrives_before_the_next_is_sent(box):
    first = chunk(sse(text("one")))
    held(box, [SSE_HEAD, first], [chunk(sse(usage())), END])
    with box.send() as client:
        assert receive(client, first) == SSE_HEAD + first
        box.release.set()
        assert receive(client, END) == chunk(sse(usage())) + END
    assert settled(box.id).tokens == 110


def test_a_connection_is_clean_for_its_next_request(box):
    box.server.script = lambda _: [SSE_HEAD, chunk(sse(usage())), END]
    with box.proxy.connect() as client:
        for _ in range(3):
            client.request("POST", f"/s/{box.id}{CHAT}", b"{}")
            assert client.getresponse().read() == sse(usage())
    assert session(box.id).tokens == 330


def test_a_stalled_reader_holds_the_upstream_back(box):
    sent, piece = [], chunk(sse(text("x" * 1000)) * 1000)

    stalled = threading.Event()

    def endless(handler):
        yield SSE_HEAD + piece
        handler.connection.settimeout(0.5)
        try:
            for _ in range(1000):
                handler.wfile.write(piece)
                sent.append(len(piece))
        except TimeoutError:
            stalled.set()
        box.release.wait(20)

    box.server.script = endless
    with box.send() as client:
        assert len(client.makefile("rb").read(5000)) == 5000
        assert stalled.wait(30)
        assert sum(sent) < 40e6
    assert settled(box.id).estimated > 100


@pytest.mark.parametrize(
    ("encoding", "body", "tokens"),
    [
        (b"gzip", gzip.compress(json.dumps(usage()).encode()), 110),
        (b"gzip", b"not gzip" * 20_000, 0),
        (b"rot13", b"{}", 0),
    ],
    ids=["gzip", "damaged", "unknown"],
)
def test_an_encoded_body_passes_whether_or_not_it_can_be_read(box, encoding, body, tokens):
    box.server.script = lambda _: [answer(body, headers=b"content-encoding: %s\r\n" % encoding)]
    assert box.ask(body=PROMPT).body == body
    found = settled(box.id)
    assert (found.tokens, found.estimated) == (tokens, 0 if tokens else 100)


def test_trailers_do_not_hang_the_response(box):
    box.server.script = lambda _: [SSE_HEAD, chunk(sse(usage())), b"0\r\nx-checksum: 1\r\n\r\n"]
    assert box.ask().body == sse(usage())
    assert session(box.id).tokens == 110


def test_usage_counts_when_the_client_closes_on_done(box):
    last = chunk(sse(usage(), "[DONE]"))
    held(box, [SSE_HEAD, last])
    with box.send() as client:
        receive(client, last)
    found = settled(box.id)
    assert (found.tokens, found.estimated) == (110, 0)


def test_a_stream_that_the_upstream_drops_keeps_its_estimate_and_the_output_seen(box):
    def drop(handler):
        handler.close_connection = True
        return [SSE_HEAD, chunk(sse(*[text("word")] * 7))]

    box.server.script = drop
    with pytest.raises(IncompleteRead):
        box.ask(body=PROMPT)
    assert settled(box.id).estimated == 107
    row = next(row for row in burn_json("status")["sessions"] if row["id"] == box.id)
    assert (row["tokens"], row["estimatedTokens"], row["coverage"]["usage"]) == (None, 107, "missing")


def test_a_stream_with_no_usage_costs_estimated_dollars_which_count_toward_a_cap(box):
    write_policy(box.home, budget={"sessionUsd": 1}, prices={"m": {"input": 1000, "output": 1000}})
    box.server.script = lambda _: [SSE_HEAD, chunk(sse(*[text("word")] * 300, "[DONE]")), END]
    assert [box.ask(body=PROMPT).status for _ in range(4)] == [200, 200, 200, 429]
    assert (settled(box.id).estimated, settled(box.id).nanos) == (1200, 1_200_000_000)
    assert "~$1.20" in burn("status", box.id).stdout
    assert burn_json("usage")["total"]["estimatedUsd"] >= 1.2 and "tokens (~$" in burn("usage").stdout


@pytest.mark.parametrize("how", [socket.SHUT_RDWR, socket.SHUT_WR])
def test_a_call_that_its_client_leaves_keeps_its_estimate(box, how):
    held(box, [])
    with box.send() as client:
        wait_until(lambda: box.server.requests)
        client.shutdown(how)
        assert settled(box.id).estimated == 100


@pytest.mark.parametrize("last", [sse(usage(2000)), sse(usage(2000), "[DONE]")], ids=["usage", "done"])
def test_a_request_that_overtakes_the_end_of_the_crossing_response_is_refused(box, last):
    write_policy(box.home, budget={"sessionTokens": 1000})
    held(box, [SSE_HEAD, chunk(last)], [END])
    with box.send() as client:
        receive(client, chunk(last))
        assert box.ask().status == 429
        box.release.set()
        receive(client, END)
    assert (settled(box.id).tokens, len(box.server.requests)) == (2010, 1)


def test_a_held_lock_stalls_no_stream_and_loses_no_order(box):
    write_policy(box.home, budget={"sessionTokens": 1000})
    held(box, [SSE_HEAD], [chunk(sse(usage(2000))), END])

    def sent_and_read(request):
        """A list of models needs no lock. When the proxy has passed one on, it has read the earlier request."""
        assert box.ask("/v1/models", b"", method="GET").status == 200
        return request

    with box.send() as client, ExitStack() as sockets:
        receive(client, SSE_HEAD)
        box.server.script = lambda _: [answer(usage())]
        with locked(box.home / "lock"):
            other = sent_and_read(sockets.enter_context(box.proxy.send(session="bystander")))
            box.release.set()
            receive(client, END)
            following = sent_and_read(sockets.enter_context(box.send()))
            assert select([other, following], [], [], 0)[0] == []
        assert (other.recv(12), following.recv(12)) == (b"HTTP/1.1 200", b"HTTP/1.1 429")


@pytest.mark.slow
def test_a_stop_holds_while_the_lock_is_stuck(box):
    write_policy(box.home, budget={"sessionTokens": 100})
    box.ask()
    with locked(box.home / "lock"), ThreadPoolExecutor() as pool:
        stopped, other = pool.submit(box.ask), pool.submit(box.ask, session="unchecked")
        assert (stopped.result().status, other.result().status) == (429, 200)
    wait_until(lambda: session("unchecked").tokens == 110 and "went unchecked" in box.proxy.said)


def test_a_stop_refuses_model_calls_only_until_it_is_lifted(box):
    write_policy(box.home, budget={"sessionTokens": 100})
    assert box.ask().status == 200
    refused = box.ask(body={"model": "m", "prompt": "x" * (3 << 20)})
    assert (refused.status, refused.headers["x-should-retry"], refused.headers["retry-after"]) == (429, "false", None)
    assert len(box.server.requests) == 1
    for method, path in (("GET", "/v1/models"), ("HEAD", "/"), ("GET", "/health"), ("POST", "/api/show")):
        assert box.ask(path, method=method).status == 200
    assert box.ask("/api/generate", {"model": "m", "keep_alive": 0}).status == 200
    assert session(box.id).tokens == 110
    way_out = json.loads(refused.body)["error"]["message"].rpartition("burn ")[2]
    wait_until(lambda: way_out in box.proxy.said)
    burn(*way_out.split())
    assert box.ask().status == 200


def test_shadow_mode_refuses_nothing(box):
    write_policy(box.home, thresholds={"sustained": {"warnTokens": 10, "stopTokens": 50}})
    assert [box.ask().status for _ in range(3)] == [200] * 3
    wait_until(lambda: "STOP (shadow): sustained" in box.proxy.said)


def test_identical_requests_warn_and_never_stop(box):
    write_policy(box.home, mode="enforce")
    for n in range(6):
        box.ask(body={"model": "m", "prompt": str(n)})
    assert "repeat" not in session(box.id).announced
    assert {box.ask().status for _ in range(12)} == {200}
    wait_until(lambda: f"{box.id}\nburn WARN: repeated call (model request): 5 identical" in box.proxy.said)


@pytest.mark.slow
def test_5000_responses_with_colliding_ids_count_as_5000(box):
    box.server.script = lambda _: [answer(usage(2, 1, id=f"chatcmpl-{len(box.server.requests) % 999}"))]
    with box.proxy.connect() as client:
        for _ in range(5000):
            client.request("POST", CHAT, b"{}", {"x-burn-session": box.id, "x-burn-call": "retried"})
            client.getresponse().read()
    assert settled(box.id).tokens == 15_000


def test_a_lease_and_the_proxy_count_one_call_once(box):
    box.server.script = lambda _: [answer(usage(80_000, 7000))]
    with Guard("naïve lease").before_call(120_000, call_id="ça va") as lease:
        box.ask(headers=lease.headers, session="")
    found = settled("naïve lease")
    assert (found.tokens, found.estimated) == (87_000, 0)


def test_burns_own_marks_do_not_reach_the_upstream(box):
    box.ask(f"/s/by%20path{CHAT}?a=1", headers={"x-burn-call": "c", "authorization": "Bearer k"}, session="")
    box.ask(headers={"x-agentguard-session": "by header"}, session="")
    first, second = box.server.requests
    assert (first.path, first.headers["authorization"], first.body) == (f"{CHAT}?a=1", "Bearer k", b'{"model": "m"}')
    assert not [name for name in (*first.headers, *second.headers) if name.startswith("x-")]
    assert settled("by path").tokens == settled("by header").tokens == 110


def test_traffic_that_names_no_session_is_unattributed(box):
    box.ask(session="")
    found = settled(f"127.0.0.1:{box.server.server_port}-1")
    assert (found.unattributed, found.tokens) == (True, 110)


def recorded(name):
    found = json.loads((CAPTURES / "model-requests" / f"{name}.json").read_text())
    for request in [found] if "path" in found else found.values():
        yield request["path"], {k: v for k, v in request["headers"].items() if k.lower() != "content-length"}


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize(
    ("host", "id", "files", "status"),
    [
        ("claude", "17804c43-461b-46c2-9c2c-16ff5c7f5caf", "claude-code", 429),
        ("codex", "01a2cfa6-3993-76a3-a2d4-008736e91755", "codex", 429),
        ("opencode", "ses_d305b0961ffe1Kfa8WIpTYkNG9", None, 402),
    ],
)
def test_a_hosts_own_headers_give_its_tree(box, host, id, files, status, named):
    names = [f"{files}-{part}" for part in ("root", "subagent-depth1", "subagent-depth2")] if files else [host]
    requests = [request for name in names for request in recorded(name)][-3:]
    name, id = (box.id, box.id) if named else ("", id)
    write_policy(box.home, mode="enforce", thresholds={"depth": {"stop": 2}})
    responses = [box.ask(path, headers=headers, session=name) for path, headers in requests]
    assert [response.status for response in responses] == [200, 200, status]
    assert b"burn resume" not in responses[-1].body  # It goes to the parent model.
    write_policy(box.home, mode="enforce")
    assert [box.ask(path, headers=headers, session=name).status for path, headers in requests] == [200] * 3
    found = settled(id)
    assert (found.tokens, found.spawns, max(found.depths), list(found.hosts)) == (550, 2, 2, [f"{host}-proxy"])


def test_codexs_plan_headers_pass_and_are_recorded(box):
    plan = b"x-codex-primary-used-percent: 12.5\r\nx-codex-primary-window-minutes: 300\r\n"
    plan += b"x-codex-primary-reset-at: 4000000000\r\nx-codex-secondary-used-percent: nan\r\n"
    box.server.script = lambda _: [answer(usage(), headers=plan)]
    assert box.ask().headers["x-codex-primary-used-percent"] == "12.5"
    windows = wait_until(lambda: Gateway().read(lambda state: state.get(PlanWindows, "", "proxy"))).windows
    assert {name: (w.readings[0][1], w.resets_at) for name, w in windows.items()} == {"five_hour": (12.5, 4 * 10**12)}


@pytest.mark.parametrize(
    ("asked", "served", "nanos"),
    [("llama3", "llama3", 0), ("mine", "mine.gguf", 120_000), ("alias", "gpt-4o-2024-08-06", 350_000)],
)
def test_prices(box, asked, served, nanos):
    write_policy(box.home, prices={"mine": {"input": 1, "output": 2}})
    box.server.script = lambda _: [answer(usage(model=served))]
    box.ask(body={"model": asked})
    found = settled(box.id)
    assert (found.nanos, found.unpriced) == (nanos, 0 if nanos else 110)


@pytest.mark.parametrize("name", ["m" * 5000, "\ud83d"], ids=["long", "half a character"])
def test_an_odd_name_does_not_get_a_call_past_the_limits(box, name):
    write_policy(box.home, budget={"sessionTokens": 100})
    box.server.script = lambda _: [answer(usage(model=name, id=name))]
    assert [box.ask(body={"model": name}).status for _ in range(2)] == [200, 429]
    assert box.ask(session="s" * 5000).status == 400


def test_no_content_or_credential_is_stored_or_shown(box):
    box.server.script = lambda _: [SSE_HEAD, chunk(sse(text("SECRET"), usage())), END]
    box.ask("/v1beta/models/m:generateContent?key=SECRET", {"contents": "SECRET"}, {"authorization": "Bearer SECRET"})
    assert settled(box.id).tokens == 110
    assert not [path for path in box.home.rglob("*") if path.is_file() and b"SECRET" in path.read_bytes()]
    assert "SECRET" not in box.proxy.said


@pytest.mark.slow
@pytest.mark.parametrize("reply", [b"SECRET", b"SECRET\r\n\r\n", b"HTTP/1.1 200 OK\r\nSECRET\r\n\r\n"])
def test_an_answer_that_is_not_http_is_reported_without_its_content(reply):
    def script(handler):
        handler.close_connection = True
        return [reply]

    with rig.upstream(script) as server, rig.proxy(server.url) as proxy:
        assert proxy.ask().status == 502
        wait_until(lambda: "no answer from" in proxy.said)
        assert "SECRET" not in proxy.said


def test_an_upload_is_not_held_in_memory(box):
    before = rig.memory_mb(box.proxy.process)
    assert box.ask("/api/blobs/sha256:0", bytes(80 << 20)).status == 200
    assert len(box.server.requests.pop().body) == 80 << 20
    assert rig.memory_mb(box.proxy.process) < before + 30


@pytest.mark.slow
@pytest.mark.parametrize("chunked", [False, True])
def test_a_model_request_past_the_limit_is_dropped_however_it_is_sent(chunked):
    framing = b"transfer-encoding: chunked" if chunked else b"content-length: %d" % (400 << 20)
    with (
        rig.upstream() as server,
        rig.proxy(server.url) as proxy,
        socket.create_connection(("127.0.0.1", proxy.port), timeout=20) as client,
    ):
        client.sendall(b"POST %s HTTP/1.1\r\nhost: localhost\r\n%s\r\n\r\n" % (CHAT.encode(), framing))
        with pytest.raises(ConnectionError):
            for _ in range(400):
                client.sendall(chunk(bytes(1 << 20)))
        wait_until(lambda: "over 256 MB was dropped" in proxy.said)
        assert not server.requests
        with proxy.connect() as small:
            small.request("POST", f"/s/s{CHAT}", iter([b"{", b"}"]))
            assert small.getresponse().status == 200


UPGRADE = {"upgrade": "websocket", "connection": "upgrade", "sec-websocket-version": "13", "sec-websocket-key": "a2V5"}


def test_a_model_call_cannot_move_to_a_websocket(box):
    assert box.ask("/v1/responses", b"", UPGRADE, "GET").status == 426


def test_other_websockets_pass_and_are_not_held_in_memory(box):
    accept = b64encode(sha1(b"a2V5258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest())
    head = b"HTTP/1.1 101 X\r\nupgrade: websocket\r\nconnection: upgrade\r\nsec-websocket-accept: %s\r\n\r\n" % accept
    box.server.script = lambda _: [head, *[b"\x82\x7e\xea\x60" + bytes(60_000)] * 1000, b"\x81\x03bye"]
    before = rig.memory_mb(box.proxy.process)
    with socket.create_connection(("127.0.0.1", box.proxy.port), timeout=20) as client:
        client.sendall(
            "".join(["GET /ws HTTP/1.1\r\n", *(f"{k}: {v}\r\n" for k, v in UPGRADE.items()), "\r\n"]).encode()
        )
        while not (part := client.recv(1 << 20)).endswith(b"bye"):
            assert part
        assert rig.memory_mb(box.proxy.process) < before + 30


def test_an_upstream_that_is_down_gives_502_and_costs_nothing(home):
    with rig.proxy(f"http://127.0.0.1:{free_port()}") as proxy:
        assert proxy.ask(body=PROMPT).status == 502
        assert settled().estimated == 0
        wait_until(lambda: "no answer from 127.0.0.1" in proxy.said)
        write_policy(home, budget={"sessionTokens": 10})
        assert proxy.ask(body=PROMPT).status == 429


def test_options_ask_for_usage_name_the_row_and_join_a_job(home):
    Gateway().record(Allowance(id="job", tokens=100))
    with (
        rig.upstream() as server,
        rig.proxy(server.url, "--request-usage", "--host", "vllm", BURN_RUN="job") as proxy,
    ):
        assert proxy.ask(body={"stream": True}).status == 200
        assert proxy.ask(session="another").status == 429
    assert json.loads(server.requests[0].body) == {"stream": True, "stream_options": {"include_usage": True}}
    assert list(session().hosts) == ["vllm"]


@pytest.mark.parametrize(("mode", "status"), [("open", None), ("closed", 429)])
def test_a_fault_in_the_proxy_follows_the_failure_mode_and_is_shown(home, monkeypatch, capfd, mode, status):
    write_policy(home, failureMode=mode)
    monkeypatch.setattr("burnguard.proxy.addon.read_request", lambda *_, **__: int("SECRET"))
    addon, flow = Burn(Gateway(), Notices()), tflow.tflow(req=http.Request.make("POST", f"http://localhost{CHAT}"))

    async def ask():
        with taddons.context(addon):
            addon.requestheaders(flow)
            await addon.request(flow)
            addon.done()

    asyncio.run(ask())
    shown = capfd.readouterr().out
    assert (flow.response and flow.response.status_code) == status
    assert "ValueError in the proxy" in shown and "SECRET" not in shown
    [entry] = logged_errors(home)
    assert "ValueError" in entry and "in _read" in entry and "SECRET" not in entry


def test_an_error_that_mitmproxy_catches_is_logged(home):
    class Broken:
        def response(self, flow):
            raise KeyError

    async def respond():
        with taddons.context(Broken(), Proxyserver()) as context:
            context.options.mode = ["reverse:http://127.0.0.1:1@127.0.0.1:2"]
            install()
            await context.master.addons.trigger_event(HttpResponseHook(tflow.tflow(resp=True)))
            context.master.addons.get("burn").done()

    asyncio.run(respond())
    assert ["Broken.response" in entry for entry in logged_errors(home)] == [True]
