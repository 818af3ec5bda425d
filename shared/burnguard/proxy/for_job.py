"""The proxy of one `burn run --proxy`. Its arguments are the upstreams, and BURN_RUN names the job.

It prints the port for each upstream as one line of JSON, then its notices, and runs until its input closes.
"""

import asyncio
import os
import sys
import threading

import msgspec
from mitmproxy import ctx, http

from burnguard.errors import BurnError
from burnguard.platforms import streams
from burnguard.proxy import exposure
from burnguard.proxy.server import serve
from burnguard.text import plain


class ForJob:
    def __init__(self, upstreams: list[str]) -> None:
        self._upstreams, self._input = upstreams, streams.take_input()

    def running(self) -> None:
        servers = ctx.master.addons.get("proxyserver").servers
        ports = {server.mode.data: server.listen_addrs[0][1] for server in servers}
        os.write(1, msgspec.json.encode({upstream: ports[upstream] for upstream in self._upstreams}) + b"\n")
        threading.Thread(target=self._wait_for_end, args=(asyncio.get_running_loop(),), daemon=True).start()

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        # Vercel's AI SDK reads ANTHROPIC_BASE_URL too, but expects it to end in /v1.
        if flow.request.path.partition("?")[0] == "/messages" and "anthropic-version" in flow.request.headers:
            flow.request.path = f"/v1{flow.request.path}"

    def _wait_for_end(self, loop: asyncio.AbstractEventLoop) -> None:
        os.read(self._input, 1)
        loop.call_soon_threadsafe(ctx.master.shutdown)


def main(upstreams: list[str]) -> None:
    os.environ.pop(exposure.TOKEN_VARIABLE, None)  # That is for a proxy which other machines can reach.
    try:
        serve(upstreams, "127.0.0.1", [0], [ForJob(upstreams)], burn_allow_remote=True, banner=False)
    except (BurnError, OSError) as error:
        sys.exit(f"burn: {plain(str(error))}")


if __name__ == "__main__":
    main(sys.argv[1:])
