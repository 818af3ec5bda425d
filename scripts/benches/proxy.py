"""The proxy beside bare streaming mitmdump and LiteLLM. CPU times come from Linux's clock for each process."""

import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from itertools import count
from pathlib import Path

from burnguard import events
from scripts.benches.measure import Row
from tests.helpers import BIN, box_env, free_port, listening, running, wait_until
from tests.proxy import rig
from tests.proxy.rig import END, SSE_HEAD, chunk, sse
from tests.real.network import loopback_only
from tests.real.programs import pip

LITELLM = "litellm[proxy]==1.108.22"
BARE = "bare mitmdump"
STREAMING = "def responseheaders(flow):\n    flow.response.stream = True\n"
EVENT = {"id": "chatcmpl-1", "object": "chat.completion.chunk", "created": 1, "model": "m"}
WORD = EVENT | {"choices": [{"index": 0, "delta": {"content": " word"}, "finish_reason": None}]}
COUNTED = chunk(sse(EVENT | rig.usage(), "[DONE]"))
KEY = f"sk-{os.urandom(32).hex()}"  # LiteLLM does not start without one.
HEADERS = {"content-type": "application/json", "x-burn-session": "bench", "authorization": f"Bearer {KEY}"}
CHUNKS = 3000
REPLIES = {
    "short": [SSE_HEAD + chunk(sse(WORD)) + COUNTED + END],
    "long": [SSE_HEAD, chunk(sse(WORD)) * CHUNKS, COUNTED, END],
    "silent": [SSE_HEAD, chunk(sse(WORD)) * CHUNKS, END],
    "totals": [SSE_HEAD, chunk(sse(rig.usage() | WORD)) * CHUNKS, COUNTED, END],
    "gigabyte": [SSE_HEAD, *[chunk(sse(WORD) * (10**6 // len(sse(WORD)) + 1))] * 1000, COUNTED, END],
}
SOURCE = Path(events.__file__).read_text()
_turns, _rounds = count(), count()


class Server:
    def __init__(self, stack: ExitStack, port: int, *words: object, **env: str) -> None:
        self.process = stack.enter_context(
            running(
                words, env=box_env(**env), cwd=os.environ["HOME"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
            )
        )
        self.port = port
        wait_until(lambda: listening(port) or self.process.poll() is not None, 120)

    def cpu(self) -> float:
        return time.clock_gettime(~self.process.pid << 3 | 2)


def short_prompt() -> list[dict]:
    return [{"role": "user", "content": f"Say a word for the number {next(_turns)}."}]


def long_prompt() -> list[dict]:
    return [{"role": "user", "content": f"{next(_turns)} {'x' * 1000}"[:1000]}] * 200


def round_of(number: int) -> list[dict]:
    """A command and 1.8 KB of its output, both new."""
    function = {"name": "bash", "arguments": json.dumps({"command": f"grep -n Step src/part{number}.py | head -40"})}
    call, start = {"id": f"call_{number}", "type": "function", "function": function}, number * 997 % 9000
    return [
        {"role": "assistant", "content": "Let me look at the next part.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": f"{number}: {SOURCE[start : start + 1700]}"},
    ]


def conversation(task: int, last: int) -> list[dict]:
    """200 KB: a task, and the 100 rounds up to this one."""
    rounds = (message for number in range(last - 99, last + 1) for message in round_of(number))
    return [{"role": "user", "content": f"Fix bug {task}."}, *rounds]


def continued() -> list[dict]:
    return conversation(0, next(_rounds))


def never_seen() -> list[dict]:
    return conversation(number := next(_turns), number * 200)


def ask(port: int, times: int, prompt: Callable[[], list[dict]] = short_prompt) -> float:
    """Return the median seconds to the first event."""
    waits = []
    with closing(HTTPConnection("127.0.0.1", port, timeout=120)) as client:
        for _ in range(times):
            body = json.dumps({"model": "m", "stream": True, "messages": prompt()}).encode()
            start = time.perf_counter()
            client.request("POST", rig.CHAT, body, HEADERS)
            response = client.getresponse()
            assert response.status == 200 and response.read(5) == b"data:"
            waits.append(time.perf_counter() - start)
            while response.read(1 << 20):
                pass
    return statistics.median(waits)


def in_turns[T](servers: list[T], measure: Callable[[T], float], rounds: int = 9) -> list[float]:
    results = [[measure(server) for server in servers] for _ in range(rounds + 1)][1:]
    return [statistics.median(column) for column in zip(*results, strict=True)]


def cpu_of(times: int, prompt: Callable[[], list[dict]] = short_prompt) -> Callable[[Server], float]:
    def measure(server: Server) -> float:
        before = server.cpu()
        ask(server.port, times, prompt)
        return (server.cpu() - before) / times

    return measure


def run() -> Iterator[Row]:
    litellm, scratch = pip(LITELLM) / "litellm", Path(os.environ["HOME"])
    with loopback_only(), rig.upstream() as upstream, ExitStack() as stack:

        def reply(name: str) -> None:
            upstream.script = lambda _: REPLIES[name]

        def mitmdump(script: Path) -> Server:
            port = free_port()
            return Server(
                stack, port, BIN / "mitmdump", "-q", "-s", script, "--mode", f"reverse:{upstream.url}@127.0.0.1:{port}"
            )

        (scratch / "streaming.py").write_text(STREAMING)
        bare, addon, port = mitmdump(scratch / "streaming.py"), mitmdump(rig.ADDON), free_port()
        words = (BIN / "burn", "proxy", "--upstream", upstream.url, "--port", port)
        own = Server(stack, port, *words, BURN_HOME=str(scratch / "own"))  # Or each would fold the other's records.
        ours = ("addon", "burn proxy")

        reply("short")
        for what, times, prompt, bounds in (
            ("request", 40, short_prompt, (2, 2)),
            ("prompt of 200 KB", 20, long_prompt, (1.8, 1.5)),
            ("turn of a 200 KB conversation", 20, continued, (1.8, 1.5)),
            ("200 KB conversation not seen before", 20, never_seen, (1.8, 1.5)),
        ):
            floor, *costs = in_turns([bare, addon, own], cpu_of(times, prompt), 41)
            for name, cost, bound in zip(ours, costs, bounds, strict=True):
                yield Row(f"CPU per {what}, {name}", cost * 1e3, "ms", BARE, floor * 1e3, at_most=bound)
        direct, floor, *waits = in_turns(
            [upstream.server_port, bare.port, addon.port, own.port], lambda port: ask(port, 30)
        )
        for name, wait in zip(ours, waits, strict=True):
            beside = f"{BARE} adds {(floor - direct) * 1e3:.2f} ms"
            yield Row(f"Added to the first event, {name}", (wait - direct) * 1e3, "ms", beside, at_most=3)

        for name, what in (("long", "usage at the end"), ("silent", "no usage"), ("totals", "usage in every event")):
            reply(name)
            floor, cost = (seconds / CHUNKS * 1e6 for seconds in in_turns([bare, addon], cpu_of(1), 15))
            yield Row(f"CPU per chunk, {what}", cost, "µs", BARE, floor, at_most=1.25)

        reply("short")
        with ExitStack() as peers:
            model = {"model": "openai/m", "api_base": f"{upstream.url}/v1", "api_key": "dummy"}
            config, port = scratch / "litellm.yaml", free_port()
            config.write_text(json.dumps({"model_list": [{"model_name": "m", "litellm_params": model}]}))
            words = (litellm, "--config", config, "--host", "127.0.0.1", "--port", port)
            peer = Server(peers, port, *words, LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_MASTER_KEY=KEY)
            theirs, cost = in_turns([peer, addon], cpu_of(30), 5)
        yield Row("LiteLLM's CPU per request", theirs * 1e3, "ms", "the addon", cost * 1e3, at_least=6)

        ask(own.port, 2000)
        before = rig.memory_mb(own.process)
        ask(own.port, 20_000)
        after = rig.memory_mb(own.process)
        yield Row("Memory after 20,000 more requests", after, "MB", "before", before, at_most=1.1)
        reply("gigabyte")
        ask(own.port, 1)
        yield Row(
            "Peak memory after a 1 GB stream", rig.memory_mb(own.process, "VmHWM"), "MB", "before", after, at_most=1.1
        )
