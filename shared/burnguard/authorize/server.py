"""`burn serve`: the wire protocol on loopback, as an ASGI application under uvicorn.

Older clients take any reply as permission unless it is a 401, or a 200 or 403 with a status that they know. They take
a reset connection or a time-out as permission too. So every refusal is a DENIED with 401 or 403, and is sent at once.
"""

import asyncio
import hmac
import json
import re
import secrets
import socket
import ssl
import sys
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from burnguard.authorize import monitoring, wire
from burnguard.authorize.answers import Authorization
from burnguard.errors import BurnError
from burnguard.gateway import holds
from burnguard.notices import say_on_stderr
from burnguard.store import error_log
from burnguard.store.home import write_atomic
from burnguard.tool_calls.call import Caller, WouldWait

KEY_FILE = "serve.key"
PATH = "/v1/authorize"
MAX_BODY = 4 << 20
DEADLINE = 8.0  # Seconds. Clients give up after 10.
_SMALL_BODY = 4096
_THREADS = 64  # So many, because they all wait while another process holds the lock.
_LOOPBACK = re.compile(rb"(?i)(?:127\.0\.0\.1|localhost\.?|\[::1\])(?::\d{1,5})?")

Receive = Callable[[], Awaitable[Mapping[str, Any]]]
Send = Callable[[Any], Awaitable[None]]


class _Refused(Exception):
    def __init__(self, code: str, message: str, status: int = 403) -> None:
        self.status, self.reply = status, wire.denial(code, message)


class _Body:
    def __init__(self, receive: Receive) -> None:
        self._receive, self.ended = receive, False

    async def _next_piece(self) -> bytes:
        message = await self._receive()
        self.ended = not message.get("more_body")
        return bytes(message.get("body", b""))

    async def read(self) -> bytes:
        body = bytearray()
        while not self.ended:
            body += await self._next_piece()
            _check_size(len(body))
        return bytes(body)

    async def discard(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(DEADLINE):
                while not self.ended:
                    await self._next_piece()


class Application:
    def __init__(self, caller: Caller, key: str) -> None:
        self._caller, self._caller_without_waiting, self._key = caller, replace(caller, hurried=True), key.encode()
        self._threads = ThreadPoolExecutor(_THREADS)

    async def __call__(self, scope: Any, receive: Receive, send: Send) -> None:
        body, status, headers = _Body(receive), 200, [(b"content-type", b"application/json")]
        try:
            given = _headers_by_name(scope)
            self._check_sender(given, scope["scheme"])
            if scope["method"] in monitoring.METHODS and scope["path"].startswith(monitoring.PREFIX):
                return await self._send_page(scope, body, send)
            _check_route(scope, given)
            async with asyncio.timeout(DEADLINE):
                reply, result = await self._authorize(await body.read())
            headers += [(b"x-burn-fail-open", b"true")] * result.fail_open
            say_on_stderr(result.message)
        except _Refused as refusal:
            status, reply = refusal.status, refusal.reply
        except wire.Malformed as error:
            status, reply = 403, wire.denial("MALFORMED_REQUEST", str(error))
        except Exception as error:  # This denies, because the action is not known here and it may move money.
            error_log.record(self._caller.gateway.home, error, "burn serve")
            say_on_stderr(f"burn could not answer a request: {type(error).__name__}")
            reply = wire.denial("UNREACHABLE", "burn was unreachable. No rule was broken. Retry in a moment.")
        return await _respond(send, body, status, headers, json.dumps(reply).encode())

    async def _send_page(self, scope: Any, body: _Body, send: Send) -> None:
        gateway, root = self._caller.gateway, self._caller.root
        page = await asyncio.to_thread(monitoring.answer, gateway, root, scope["method"], scope["path"])
        await _respond(send, body, page.status, [(b"content-type", page.content_type.encode())], page.body)

    async def _authorize(self, data: bytes) -> tuple[dict[str, str], Authorization]:
        """Handing over to a thread takes longer than a decision, so only a large request or one that must wait does."""
        if len(data) <= _SMALL_BODY:
            with suppress(WouldWait):
                return wire.authorize(self._caller_without_waiting, data)
        return await asyncio.get_running_loop().run_in_executor(self._threads, wire.authorize, self._caller, data)

    def _check_sender(self, headers: dict[bytes, bytes], url_scheme: str) -> None:
        host = headers.get(b"host", b"")
        if not _LOOPBACK.fullmatch(host):
            raise _Refused("FOREIGN_HOST", "the Host header must be 127.0.0.1 or localhost")
        if headers.get(b"origin") not in (None, b"%s://%s" % (url_scheme.encode(), host)):
            raise _Refused("FOREIGN_ORIGIN", "web pages may not call burn")
        scheme, _, key = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer" or not hmac.compare_digest(key.strip(), self._key):
            raise _Refused("AUTH_FAILURE", "the bearer key is missing or wrong; the user has it from burn serve", 401)


def _headers_by_name(scope: Any) -> dict[bytes, bytes]:
    headers: dict[bytes, bytes] = {}
    for name, value in scope["headers"]:
        headers[name] = headers[name] + b"," + value if name in headers else value
    return headers


def _check_route(scope: Any, headers: dict[bytes, bytes]) -> None:
    if (scope["method"], scope["path"].strip("/")) != ("POST", PATH[1:]):
        raise _Refused("NOT_FOUND", f"burn answers only POST {PATH}; set apiUrl to the bare origin")
    _check_size(int(headers.get(b"content-length", 0)))


async def _respond(send: Send, body: _Body, status: int, headers: list[tuple[bytes, bytes]], data: bytes) -> None:
    headers.append((b"content-length", b"%d" % len(data)))
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": data, "more_body": not body.ended})
    if not body.ended:  # Closing on a client that is still sending would reset the connection.
        await body.discard()
        await send({"type": "http.response.body"})


def bearer_key(home: Path) -> str:
    """The key is made on first use, and kept until its file is deleted."""
    path = home / KEY_FILE
    if not path.exists():
        write_atomic(path, f"burn_{secrets.token_urlsafe(32)}\n".encode(), replace=False)
    key = path.read_text("utf-8-sig", "replace").strip()
    if len(key) < 16 or not key.isascii() or not key.isprintable():
        raise BurnError(f"{path} must hold a key of at least 16 ASCII characters; delete it to get a new one")
    return key


def serve(caller: Caller, port: int, cert: str | None, key: str | None, ready: Callable[[str], None]) -> None:
    import uvicorn

    config = uvicorn.Config(
        Application(caller, bearer_key(caller.gateway.home)),
        interface="asgi3",
        http="h11",  # mitmproxy needs it too. Left to choose, uvicorn would take httptools wherever that is installed.
        ws="none",
        lifespan="off",
        log_level="error",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        date_header=False,
        timeout_keep_alive=600,  # Clients must close first, because a request on a closing connection is lost.
        timeout_graceful_shutdown=2,
        ssl_certfile=cert,
        ssl_keyfile=key,
        timeout_notify=holds.SWEEP_MS // 1000,
        callback_notify=lambda: asyncio.to_thread(holds.tidy, caller.gateway),
    )
    try:
        config.load()
    except ssl.SSLError as error:
        raise BurnError(f"{cert} and {key} are not a PEM certificate and its key ({error.reason})") from None
    # Without IPPROTO_TCP, asyncio leaves Nagle's algorithm on, and each reply takes 40 ms.
    with socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, sys.platform != "win32")
        try:
            listener.bind(("127.0.0.1", port))
        except OSError as error:
            raise BurnError(f"cannot listen on port {port}: {error.strerror}; choose another with --port") from None
        listener.listen(config.backlog)
        ready(f"{'https' if cert else 'http'}://127.0.0.1:{listener.getsockname()[1]}")
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def _check_size(size: int) -> None:
    if size > MAX_BODY:
        raise _Refused("BODY_TOO_LARGE", f"a request may have at most {MAX_BODY >> 20} MB")
