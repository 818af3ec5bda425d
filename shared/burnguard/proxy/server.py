"""`burn proxy`: the addon in a master that has only what a reverse proxy needs."""

import asyncio
import logging
import os
import signal
from contextlib import suppress

from mitmproxy import options, tls
from mitmproxy.addons import core, disable_h2c, next_layer, proxyserver, tlsconfig
from mitmproxy.master import Master
from mitmproxy.net import server_spec

from burnguard.errors import BurnError
from burnguard.proxy.script import install


class UpstreamTlsConfig(tlsconfig.TlsConfig):
    """Uses TLS only toward the upstream, so that mitmproxy creates no certificate authority in the user's home."""

    def configure(self, updated: object) -> None:
        pass

    def tls_start_client(self, tls_start: tls.TlsData) -> None:
        pass

    def request(self, flow: object) -> None:
        pass


def serve(upstream: str, listen: str, port: int, **settings: object) -> None:
    """Run until interrupted. `settings` are the addon's options."""
    origin = upstream if "://" in upstream else f"http://{upstream}"
    try:
        if server_spec.parse(origin, "http")[0] not in ("http", "https"):
            raise ValueError
    except ValueError:
        raise BurnError(
            "--upstream takes a server's address with no path, such as http://127.0.0.1:11434."
            " A path such as /v1 belongs in the client's base URL"
        ) from None
    with suppress(KeyboardInterrupt):
        asyncio.run(_serve(origin, listen, port, settings))


async def _serve(origin: str, listen: str, port: int, settings: dict[str, object]) -> None:
    master = Master(options.Options(mode=[f"reverse:{origin}"], listen_host=listen, listen_port=port))
    server = proxyserver.Proxyserver()
    master.addons.add(core.Core(), disable_h2c.DisableH2C(), server, next_layer.NextLayer(), UpstreamTlsConfig())
    install(**settings, ssl_verify_upstream_trusted_ca=os.environ.get("SSL_CERT_FILE"))
    # mitmproxy's own error for a port in use names options that `burn proxy` does not have, so it is silenced.
    logging.disable(logging.ERROR)
    if not await server.setup_servers():
        failure = next(instance.last_exception for instance in server.servers)
        reason = os.strerror(code) if (code := getattr(failure, "errno", 0) or 0) > 0 else "no such address"
        raise BurnError(f"cannot listen on {listen} port {port}: {reason}. See --port and --listen")
    logging.disable(logging.INFO)
    logging.basicConfig(format="burn: %(message)s", force=True)
    with suppress(NotImplementedError):  # Windows
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, master.shutdown)
    await master.run()
    logging.disable()  # Early releases of Python 3.12 log a traceback for each connection that the exit cancels.
