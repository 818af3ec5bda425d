"""Read Kilo CLI's sessions, which are in a database with the tables of OpenCode 1."""

import os
from collections.abc import Mapping
from functools import partial

from burnguard.hosts.kilo.manifest import MANIFEST
from burnguard.hosts.opencode import history as opencode
from burnguard.usage.records import Recognition
from burnguard.usage.unread import Unread

stamp, name, thread, root, find_agent = (
    opencode.stamp,
    opencode.name,
    opencode.thread,
    opencode.root,
    opencode.find_agent,
)
possible_children, is_child = opencode.possible_children, opencode.is_child
possible_originals = opencode.possible_originals
read = partial(opencode.read, own_service=MANIFEST.name)


def transcripts(folder: str, env: Mapping[str, str], unread: list[Unread]) -> list[str]:
    """Its builds other than releases have a database each, and the older of those have OpenCode's name."""
    return opencode.sessions_in(folder, r"(kilo|opencode).*\.db", env.get("KILO_DB", ""), unread)


def recognises(path: str, first_line: bytes) -> Recognition:
    return opencode.recognises(path, first_line) if os.path.basename(path).startswith("kilo") else "no"
