import signal
import threading

import pytest

from tests.helpers import listening, wait_until
from tests.proxy import rig
from tests.proxy.rig import ADDON, CHAT, END, SSE_HEAD, chunk, receive, session, sse, text, usage

pytestmark = pytest.mark.slow
FIRST = chunk(sse(text("word")))


@pytest.mark.parametrize("script", [None, ADDON])
def test_sigterm_lets_a_call_finish_and_counts_it(script):
    release, rest = threading.Event(), chunk(sse(text("x" * 3_000_000), usage())) + END

    def stream(handler):
        yield SSE_HEAD + FIRST
        if handler.command == "POST":
            release.wait(20)
        yield rest

    with (
        rig.upstream(stream) as server,
        rig.proxy(server.url, script=script) as proxy,
        proxy.send() as client,
        proxy.connect() as idle,
    ):
        receive(client, FIRST)
        idle.request("GET", "/v1/models")
        idle.getresponse().read()
        proxy.process.terminate()
        wait_until(lambda: "stopping when 1 call has finished" in proxy.said)
        assert not listening(proxy.port)
        idle.request("POST", CHAT, b"{}")
        late = idle.getresponse()
        assert (late.status, late.headers["x-should-retry"]) == (503, "true")
        release.set()
        assert receive(client, END).count(b"x") == rest.count(b"x")
        assert proxy.process.wait(10) == 0
    assert (session().calls_in_flight, session().tokens, session().estimated) == (0, 110, 0)


@pytest.mark.parametrize("second", [signal.SIGINT, signal.SIGTERM])
def test_a_second_signal_cuts_a_stream_which_keeps_its_estimate(second):
    with rig.upstream(lambda _: [SSE_HEAD, FIRST]) as server, rig.proxy(server.url) as proxy, proxy.send() as client:
        receive(client, FIRST)
        proxy.process.terminate()
        wait_until(lambda: "stopping" in proxy.said)
        proxy.process.send_signal(second)
        assert proxy.process.wait(10) == 0
    assert (session().calls_in_flight, session().estimated) == (0, 1)
