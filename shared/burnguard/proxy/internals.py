"""What burn needs of mitmproxy beyond its interface for addons. The tests in tests/proxy check it all."""

from asyncio import StreamReader, StreamWriter
from typing import Any

import h11
from h11._readers import ChunkedReader
from mitmproxy import connection, ctx, http
from mitmproxy.proxy.layer import CommandGenerator
from mitmproxy.proxy.layers.http import HttpStream, _http1
from wsproto.frame_protocol import CloseReason, FrameProtocol

from burnguard.proxy.top_layer import TopLayer

MAX_REQUEST = 256 << 20
_READ_BYTES = 512 << 10
TOO_LARGE = "burn_too_large"  # The key in a flow's metadata that says why it was dropped.


def patch_mitmproxy() -> None:
    _http1.ChunkedReader = WithoutTrailers  # type: ignore[attr-defined]
    HttpStream.check_body_size = drop_if_too_large  # type: ignore[assignment,method-assign]


class WithoutTrailers(ChunkedReader):
    """mitmproxy hangs on a body that ends with HTTP/1.1 trailers, so they are dropped."""

    def __call__(self, buf: Any) -> h11.Data | h11.EndOfMessage | None:
        event = super().__call__(buf)
        return h11.EndOfMessage() if type(event) is h11.EndOfMessage else event


def drop_if_too_large(stream: HttpStream, request: bool) -> CommandGenerator[bool]:
    """Cap the part of a request that is held in memory. mitmproxy's own limit would also cut what it streams."""
    if len(stream.request_body_buf) <= MAX_REQUEST:
        return False
    stream.request_body_buf.clear()
    stream.flow.metadata[TOO_LARGE] = True
    drop(stream.flow)
    return (yield from stream.check_killed(True))


def drop(flow: http.HTTPFlow) -> None:
    """End a request with no answer. `kill` alone can leave the socket open if the client is still sending."""
    flow.kill()
    if writer := _client_writers().get(flow.client_conn.id):
        writer.transport.abort()


def close_websocket(flow: http.HTTPFlow, last_message: str, reason: str) -> None:
    """Ask the client to close, which an addon has no way to do. mitmproxy passes its answer on to the server."""
    frames = FrameProtocol(client=False, extensions=[])
    if writer := _client_writers().get(flow.client_conn.id):
        writer.write(frames.send_data(last_message) if last_message else b"")
        writer.write(frames.close(CloseReason.POLICY_VIOLATION, reason))


def speed_up_connection(client: connection.Client) -> None:
    handler = ctx.master.addons.get("proxyserver").connections.get(client.id)
    reader: Any = handler and handler.transports[client].reader
    if isinstance(reader, StreamReader):
        handler.layer = TopLayer(handler)
        # mitmproxy reads 64 KB at a time and takes each piece through all its layers. A long conversation is many.
        read = reader.read
        vars(reader).update(_limit=_READ_BYTES, read=lambda _: read(_READ_BYTES))


def has_unsent_bytes() -> bool:
    """Whether a slow client has yet to receive the end of a response."""
    return any(writer.transport.get_write_buffer_size() for writer in _client_writers().values())


def _client_writers() -> dict[str, StreamWriter]:
    handlers = ctx.master.addons.get("proxyserver").connections
    return {id: io.writer for id, each in handlers.items() if (io := each.transports.get(each.client)) and io.writer}
