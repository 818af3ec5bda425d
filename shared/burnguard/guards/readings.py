"""What an intent may touch, in the normal form that rules are matched against.

An intent has several readings when it has several targets, or when programs would disagree about its one target.
The strictest answer for any reading counts. A reading holds only the fields that its action has, and None
for one that cannot be told.
"""

import posixpath
import re
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from burnguard.guards.intents import Intent
from burnguard.guards.site import Site

Reading = dict[str, Any]
_ADDRESS = re.compile(r"[^\s@\"%!]+@[^\s@]+")
_AUTHORITY = re.compile(r"(?i)\s*(?:[a-z][a-z0-9+.-]*:)?//([^/?#]*)")
_MAX_SPELLINGS = 64


def readings(intent: Intent, site: Site) -> list[Reading]:
    if intent.kind == "mcp":
        return _spellings(intent) if intent.spelled else [{"server": intent.server or None, "tool": intent.tool}]
    if intent.moves_money:
        known = {"amount": intent.amount, "asset": intent.asset or None, "chain": chain_id(intent.chain) or None}
        return [{"recipient": each.strip() or None, **known} for each in intent.recipients or ("",)]
    if intent.kind == "email.send":
        return [{"recipient": address} for address in addresses(intent.recipients)]
    if intent.url:
        method = {"method": intent.method} if intent.method and intent.kind != "web_fetch" else {}
        return [place | method for place in places(intent.url)]
    files = map(site.named, intent.paths)
    return [{"file": site.real(file), "alias": posixpath.normpath(file), "site": site} for file in files] or [{}]


def chain_id(chain: str) -> str:
    """One spelling for 1, 0x1 and eip155:1."""
    chain = chain.strip().lower().removeprefix("eip155:")
    with suppress(ValueError):
        return str(int(chain, 16 if chain.startswith("0x") else 10))
    return chain


def addresses(recipients: tuple[str, ...]) -> list[str | None]:
    """`Name <a@b>, c@d` is two addresses, and a name never passes for one."""
    from email.utils import getaddresses

    found = [address for each in recipients or ("",) for _, address in getaddresses([each]) or [("", "")]]
    return [address.rstrip(".") if _ADDRESS.fullmatch(address) else None for address in found]


def places(url: str) -> list[Reading]:
    from pydantic_core import Url  # The WHATWG parser: it knows international names and every form of an address.

    authority = _AUTHORITY.match(url)
    try:
        parsed = Url(url if authority and not url.lstrip().startswith("/") else f"https://{url.lstrip(' /')}")
    except ValueError:
        return [{"host": None, "path": None}]
    # Browsers read a backslash as a slash, and most other clients as part of a user name.
    if not parsed.host or "\\" in (authority[1] if authority else url.partition("/")[0]):
        return [{"host": None, "path": None}]
    host, path = parsed.host.lower().rstrip("."), parsed.path or "/"
    decoded = "/" + posixpath.normpath(unquote(path).replace("\\", "/")).lstrip("/")
    decoded += "/" * (path.endswith("/") and decoded != "/")
    # Some servers decode a path before they route it, and some after.
    return [{"host": host, "port": parsed.port, "path": each} for each in dict.fromkeys((decoded, unquote(path)))]


def _spellings(intent: Intent) -> list[Reading]:
    """Every server and tool that a host could have joined into this name."""
    name = intent.spelled
    joint = "__" if "__" in name else "_"
    cuts = [found.start() for found in re.finditer(f"(?={joint})", name[: 4 * 1024])]
    if not 0 < len(cuts) <= _MAX_SPELLINGS:
        return [{"server": None, "tool": None}]
    return [{"server": name[:cut], "tool": name[cut + len(joint) :], "spelled": True} for cut in cuts]
