"""Who can reach the proxy, and what the proxy can reach. Loopback only, unless the user says otherwise."""

import hmac
from collections.abc import Mapping
from functools import lru_cache
from urllib.parse import urlsplit

from mitmproxy.net.http.url import hostport
from mitmproxy.proxy.mode_specs import ProxyMode, ReverseMode

from burnguard.errors import BurnError
from burnguard.usage.addresses import address_of

TOKEN_VARIABLE = "BURN_PROXY_TOKEN"
_TOKEN_HEADERS = ("x-burn-token", "authorization", "x-api-key", "x-goog-api-key")


@lru_cache(256)
def is_loopback(host: str) -> bool:
    address = address_of(host)
    return address.is_loopback if address else host.lower().rstrip(".") == "localhost"


def is_this_machine(upstream: str) -> bool:
    return is_loopback(upstream) or upstream == "0.0.0.0"  # People copy that address from OLLAMA_HOST.


def names_loopback(host_header: str) -> bool:
    """Whether a Host header names this machine. It does not for a web page that points its own name at 127.0.0.1."""
    try:
        return is_this_machine(urlsplit(f"//{host_header}").hostname or "localhost")
    except ValueError:
        return False


def host_and_port(scheme: str, host: str, port: int) -> str:
    """As a URL or a Host header has them."""
    return hostport(scheme, f"[{host}]" if ":" in host else host, port)


def token_headers(headers: Mapping[str, str], token: str) -> list[str]:
    """The headers that hold the token."""
    return [name for name in _TOKEN_HEADERS if same(headers.get(name, "").removeprefix("Bearer "), token)]


def same(given: str, token: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), token.encode(errors="replace"))


def confine(spec: str, listen_host: str, listen_port: int | None, *, remote: bool, token: str) -> str:
    """Check that a mitmproxy mode is safe to serve, and return it. If it names no address, it is put on loopback."""
    mode = ProxyMode.parse(spec)
    if not isinstance(mode, ReverseMode) or mode.scheme not in ("http", "https"):
        raise BurnError("burn stands in front of one HTTP server: add --mode reverse:http://127.0.0.1:11434")
    if not (remote or is_this_machine(mode.address[0])):
        raise BurnError(
            f"{mode.address[0]} is not this machine. To send requests there, add --allow-remote"
            " (with mitmdump: --set burn_allow_remote=true)"
        )
    host = mode.listen_host(listen_host)
    if not host:
        return f"reverse:{mode.data}@127.0.0.1:{mode.listen_port(listen_port)}"
    if not (token or is_loopback(host)):
        raise BurnError(f"other machines can reach {host}, so set {TOKEN_VARIABLE} to a secret that clients must send")
    return spec
