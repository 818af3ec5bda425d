"""Whether a model server is the user's own, by its name or address. A remote one is taken to cost money."""

from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from urllib.parse import urlsplit

_PRIVATE_NAMES = (".local", ".internal", ".lan", ".home.arpa", ".ts.net", ".localhost")


def address_of(host: str) -> IPv4Address | IPv6Address | None:
    with suppress(ValueError):
        address = ip_address(host)
        return getattr(address, "ipv4_mapped", None) or address
    return None


def is_own_server(host: str) -> bool:
    """Whether an upstream is the user's own hardware, and not a cloud API."""
    address = address_of(host)
    return not address.is_global if address else "." not in host or host.lower().endswith(_PRIVATE_NAMES)


def provider_at(url: str) -> str:
    """The host name of a remote server, for `Terms.provider`. Empty for the user's own."""
    with suppress(ValueError):
        host = urlsplit(url).hostname or ""
        return "" if is_own_server(host) else host
    return ""
