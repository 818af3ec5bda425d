"""Requests that wait for the calls in flight, through real proxies."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from mitmproxy import http
from mitmproxy.test import taddons, tflow

from burnguard.breaker.pieces import WaitingCalls
from burnguard.gateway import Gateway
from burnguard.notices import Notices
from burnguard.proxy.addon import Burn
from tests.helpers import burn, burn_json, wait_until, write_policy
from tests.proxy import rig
from tests.proxy.rig import CHAT, answer, usage

ONE_AT_A_TIME = {"mode": "enforce", "thresholds": {"localCompute": {"warnConcurrent": None, "stopConcurrent": 2}}}
DOLLAR_CAP = {"budget": {"dayUsd": 1}, "prices": {"m": {"input": 0, "output": 10}}}


def waiting():
    return len(Gateway().read(lambda state: state.get(WaitingCalls) or WaitingCalls()).places)


def answers_after(release, value=None):
    return lambda _: release.wait(60) and [answer(value or usage())]


@pytest.mark.slow
def test_requests_take_turns_in_order_across_two_proxies_and_one_that_leaves_is_skipped(home):
    write_policy(home, **ONE_AT_A_TIME)
    release = threading.Event()
    with (
        rig.upstream(answers_after(release)) as server,
        rig.proxy(server.url) as one,
        rig.proxy(server.url) as two,
        ExitStack() as stack,
    ):
        clients = []
        for n, proxy in enumerate([one, two, two, one, two, one, one, two]):
            clients.append(stack.enter_context(proxy.send(body=b'{"place":%d}' % n)))
            wait_until(lambda n=n: server.requests and waiting() == n)
        clients.pop(3).close()
        wait_until(lambda: waiting() == 6)
        release.set()
        assert {client.recv(12) for client in clients} == {b"HTTP/1.1 200"}
        assert "requests are waiting" in one.said and "STOP" not in one.said + two.said
    assert [json.loads(request.body)["place"] for request in server.requests] == [0, 1, 2, 4, 5, 6, 7]
    assert (rig.session().tokens, rig.session().estimated) == (770, 0)


@pytest.mark.slow
@pytest.mark.parametrize(("cap", "admitted"), [({"max_tokens": 16_000}, 7), ({}, 4)])
def test_forty_calls_at_once_pass_a_dollar_by_one_response(home, cap, admitted):
    write_policy(home, **DOLLAR_CAP)
    release = threading.Event()
    with (
        rig.upstream(answers_after(release, usage(1, 16_000))) as server,
        rig.proxy(server.url) as proxy,
        ThreadPoolExecutor(40) as pool,
    ):
        asked = [pool.submit(proxy.ask, body={"model": "m", **cap}) for _ in range(40)]
        try:
            wait_until(lambda: waiting() == 40 - admitted)
            [row], each = burn_json("status")["sessions"], cap.get("max_tokens", 32_000)
            assert (row["usd"], row["reservedTokens"], row["callsWaiting"]) == (0, admitted * each, 40 - admitted)
            assert f"(${admitted * each / 100_000:.2f}) reserved by calls in flight" in burn("status").stdout
        finally:
            release.set()
        refused = [each.result() for each in asked if each.result().status != 200]
    assert len(server.requests) == 40 - len(refused) == 7 and rig.session().nanos == 1_120_000_000
    assert all(b"day budget: $1.12" in each.body and each.headers["x-should-retry"] == "false" for each in refused)


@pytest.mark.slow
def test_sigterm_sends_those_who_wait_away(home):
    write_policy(home, **ONE_AT_A_TIME)
    release = threading.Event()
    with rig.upstream(answers_after(release)) as server, rig.proxy(server.url) as proxy, proxy.send() as first:
        wait_until(lambda: server.requests)
        with proxy.send() as second:
            wait_until(waiting)
            proxy.process.terminate()
            assert (second.recv(12), waiting()) == (b"HTTP/1.1 503", 0)
        release.set()
        assert (first.recv(12), proxy.process.wait(10)) == (b"HTTP/1.1 200", 0)


@pytest.mark.parametrize(
    ("policy", "words"),
    [(ONE_AT_A_TIME, "2 calls in flight"), (DOLLAR_CAP, "may still use the rest of the day budget")],
)
def test_when_the_wait_runs_out_the_client_is_asked_to_retry(home, monkeypatch, policy, words):
    write_policy(home, **policy)
    monkeypatch.setattr("burnguard.proxy.waiting_room.WAIT_SECONDS", 0.1)
    addon, body = Burn(Gateway(), Notices()), b'{"model": "m", "max_tokens": 100000}'
    flows = [tflow.tflow(req=http.Request.make("POST", f"http://localhost{CHAT}", body)) for _ in range(3)]

    async def ask():
        with taddons.context(addon):
            for flow in flows:
                addon.requestheaders(flow)
            await asyncio.gather(*map(addon.request, flows))
            addon.done()

    asyncio.run(ask())
    assert flows[0].response is None and waiting() == 0
    for response in (flow.response for flow in flows[1:]):
        assert (response.status_code, response.headers["x-should-retry"], response.headers["retry-after"]) == (
            429,
            "true",
            "1",
        )
        assert words in response.text
