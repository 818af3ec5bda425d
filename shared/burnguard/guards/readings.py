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
from burnguard.guards.workspace import Workspace
from burnguard.policy.actions import CONDITIONS, FIELDS

Reading = dict[str, Any]
_ADDRESS = re.compile(r"[^\s@\"%!]+@[^\s@]+")
_AUTHORITY = re.compile(r"(?i)\s*(?:[a-z][a-z0-9+.-]*:)?//([^/?#]*)")
_BROKEN_SCHEME = re.compile(r"[^/?#]*:/")  # As in `https:/host`, which browsers accept.
_PARAMETERS = re.compile(r";[^/]*")
_ON_FILES, _ON_URLS = ("file_read", "file_write"), ("http", "web_fetch")
_MAX_SPLITS = 64


def readings(intent: Intent, workspace: Workspace) -> list[Reading]:
    if intent.kind == "mcp" and intent.joined_name:
        return _servers_and_tools(intent)
    if intent.kind == "mcp":
        return [{"server": intent.server or None, "tool": intent.tool}]
    return [target | payee for target in _targets(intent, workspace) for payee in _payees(intent)]


def _targets(intent: Intent, workspace: Workspace) -> list[Reading]:
    """The URLs and files that an intent names. A tool of the user's own may name both."""
    if "path" not in FIELDS.get(intent.kind, CONDITIONS):
        return [{}]
    method = {"method": intent.method} if intent.method and intent.kind != "web_fetch" else {}
    urls = [place | method for place in url_readings(intent.url)] if intent.url and intent.kind not in _ON_FILES else []
    files = map(workspace.given_path, intent.paths if intent.kind not in _ON_URLS else ())
    shared = urls[0] if urls else method
    on_disk = [
        shared | {"path": workspace.real(file), "unresolved_path": posixpath.normpath(file), "workspace": workspace}
        for file in files
    ]
    return urls + on_disk or [method]


def _payees(intent: Intent) -> list[Reading]:
    """A reading for each recipient, with the amount, the asset and the chain."""
    given = {"amount": intent.amount, "asset": intent.asset or None, "chain": chain_id(intent.chain) or None}
    if intent.moves_money:
        return [{"recipient": each.strip() or None, **given} for each in intent.recipients or ("",)]
    if intent.kind == "email.send":
        return [{"recipient": address} for address in addresses(intent.recipients)]
    if intent.kind in FIELDS:
        return [{}]
    given = {field: value for field, value in given.items() if value is not None}
    if intent.amount is not None and intent.amount.is_nan():
        given["amount"] = None
    named = (one for each in intent.recipients for one in (addresses((each,)) if "@" in each[1:] else [each.strip()]))
    return [{"recipient": one, **given} for one in named] or [given]


def chain_id(chain: str) -> str:
    """One spelling for 1, 0x1 and eip155:1."""
    chain = chain.strip().lower().removeprefix("eip155:")
    with suppress(ValueError):
        return str(int(chain, 16 if chain.startswith("0x") else 10))
    return chain


def addresses(recipients: tuple[str, ...]) -> list[str | None]:
    """The mail addresses, with None for an unclear one. `Name <a@b>, c@d` is two, and a name is never one."""
    from email.utils import getaddresses

    found = [address for each in recipients or ("",) for _, address in getaddresses([each]) or [("", "")]]
    return [address.rstrip(".") if _ADDRESS.fullmatch(address) else None for address in found]


def url_readings(url: str) -> list[Reading]:
    """The host, the port and each path that a server could take this URL for."""
    from pydantic_core import Url  # The WHATWG parser: it knows international names and every form of an address.

    authority = _AUTHORITY.match(url)
    try:
        parsed = Url(url if authority and not url.lstrip().startswith("/") else f"https://{url.lstrip(' /')}")
    except ValueError:
        return [{"host": None, "path": None}]
    # Browsers read a backslash as a slash, and most other clients as part of a user name.
    unclear = "\\" in authority[1] if authority else "\\" in url.partition("/")[0] or _BROKEN_SCHEME.match(url)
    if unclear or not parsed.host:
        return [{"host": None, "path": None}]
    host, path = parsed.host.lower().rstrip("."), unquote(parsed.path or "/")
    if host.startswith("[::ffff:"):
        from ipaddress import IPv6Address

        host = str(IPv6Address(host[1:-1]).ipv4_mapped or host)
    # Some servers decode a path before they route it, some after, and some twice or without its `;parameters`.
    paths = dict.fromkeys((_normal(path), path, _normal(_PARAMETERS.sub("", unquote(path)))))
    return [{"host": host, "port": parsed.port, "path": each} for each in paths]


def _normal(path: str) -> str:
    normal = "/" + posixpath.normpath(path.replace("\\", "/")).lstrip("/")
    return normal + "/" * (path.endswith("/") and normal != "/")


def _servers_and_tools(intent: Intent) -> list[Reading]:
    """Every server and tool that a host could have joined into this name."""
    name = intent.joined_name
    joint = "__" if "__" in name else "_"
    cuts = [found.start() for found in re.finditer(f"(?={joint})", name[: 4 * 1024])]
    if not 0 < len(cuts) <= _MAX_SPLITS:
        return [{"server": None, "tool": None}]
    return [{"server": name[:cut], "tool": name[cut + len(joint) :], "joined_name": True} for cut in cuts]
