"""Web pages on loopback, for the hosts' tools that fetch one. Those insist on HTTPS."""

import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address

from cryptography.x509 import IPAddress
from mitmproxy.certs import CertStore

MAY_FETCH = ("--allowedTools", "WebFetch", "--settings", '{"skipWebFetchPreflight": true}')  # For Claude Code.
PARAGRAPH = "<p>A circuit breaker opens when too much current flows, and can be closed again by hand.</p>\n"


class _Page(BaseHTTPRequestHandler):
    """`/5000` is a page of about 5,000 bytes."""

    def do_GET(self):
        size = int(self.path[1:])
        body = f"<html><body>{PARAGRAPH * (size // len(PARAGRAPH))}</body></html>".encode()
        self.send_response(200)
        self.send_header("content-type", "text/html")
        self.send_header("content-length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serving_pages(folder):
    """Yields the address, and the file of the authority that a client must trust."""
    store = CertStore.from_store(folder, "pages", 2048)
    own = store.get_cert("127.0.0.1", [IPAddress(ip_address("127.0.0.1"))])
    (folder / "page.pem").write_bytes(own.cert.to_pem() + (folder / "pages-ca.pem").read_bytes())
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "page.pem")
    with ThreadingHTTPServer(("127.0.0.1", 0), _Page) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"https://127.0.0.1:{server.server_port}", str(folder / "pages-ca-cert.pem")
        finally:
            server.shutdown()
