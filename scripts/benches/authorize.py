"""Intents in process and over HTTP, and what the MCP proxy adds to a call."""

import json
import os
import selectors
import socket
import time
from collections.abc import Callable, Iterator
from itertools import cycle
from pathlib import Path

from burnguard import Guard
from scripts.benches.measure import Row
from tests.authorize.serving import REQUESTS, serving
from tests.helpers import write_policy
from tests.real import test_mcp

SECONDS = 2
RULES = [
    *({"action": "http", "host": f"*.site{number}.test", "decision": "deny"} for number in range(20)),
    {"action": "mcp", "server": "files", "tool": "delete", "decision": "deny"},
    {"action": "wallet.transfer", "recipient": "0xab", "maxAmount": "10", "decision": "allow"},
]
INTENTS: dict[str, Callable[[int], dict[str, object]]] = {
    "bash": lambda n: {"action": "bash", "command": f"git log -n {n}"},
    "file_write": lambda n: {"action": "file_write", "path": f"notes/{n}.txt", "content": "text"},
    "http": lambda n: {"action": "http", "method": "GET", "url": f"https://example.com/{n}"},
    "wallet.transfer": lambda n: {"action": "wallet.transfer", "recipient": "0xab", "amount": "1", "arguments": n},
    "model.inference": lambda _: {"action": "model.inference"},
}


def run() -> Iterator[Row]:
    write_policy(Path(os.environ["BURN_HOME"]), guards={"actions": RULES})
    for name, intent in INTENTS.items():
        guard, done, start = Guard(name), 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < SECONDS:
            done += 1
            assert guard.check_intent(**intent(done))
        yield Row(f"`check_intent`, {name}", done / elapsed, "a second", at_least=3000)
    with serving() as server:
        spawns = [body for body in REQUESTS.values() if "spawn" in body["intent"]["action"]]
        others = [body for body in REQUESTS.values() if body not in spawns]
        for clients in (1, 8):
            what = f"`burn serve`, the captured actions, {clients} at a time"
            yield Row(what, _rate(*server, others, clients), "a second", at_least=1000)
        yield Row("`burn serve`, spawns, each synced to disk", _rate(*server, spawns, 1), "a second")
    direct = test_mcp.python(), test_mcp.SCENES, "server"
    for size, (proxied, bare) in test_mcp.play("latency", "auto", os.environ["HOME"], *direct).items():
        what = f"`burn mcp`, added to a call that echoes {int(size):,} bytes"
        yield Row(what, proxied - bare, "ms", beside=f"the call alone {bare:.2f} ms", at_most=2)


def _rate(port: int, key: str, bodies: list[object], clients: int) -> float:
    head = f"POST /v1/authorize HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {key}\r\nContent-Length: "
    requests = cycle(f"{head}{len(body)}\r\n\r\n{body}".encode() for body in map(json.dumps, bodies))
    with selectors.DefaultSelector() as selector:
        for _ in range(clients):
            connection = socket.create_connection(("127.0.0.1", port))
            connection.sendall(next(requests))
            selector.register(connection, selectors.EVENT_READ, connection)
        done, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < SECONDS:
            for ready, _ in selector.select():
                if (reply := ready.data.recv(4096)).endswith(b"}"):
                    assert b'"APPROVED"' in reply
                    done += 1
                    ready.data.sendall(next(requests))
        for each in selector.get_map().values():
            each.data.close()
    return done / elapsed
