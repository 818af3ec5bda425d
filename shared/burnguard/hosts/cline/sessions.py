"""A session's folder: `<id>.json` describes it, and each agent has a `.messages.json`, the root's under that id."""

import os
from contextlib import suppress

import msgspec
from msgspec import Struct, field

from burnguard.usage.lines import decode, read_document

ENDING = ".messages.json"


class Fork(Struct, rename="camel"):
    forked_from_session_id: str
    forked_at: str


class _Metadata(Struct):
    fork: Fork | None = None


class Description(Struct):
    pid: int = 0
    interactive: bool | None = None
    prompt: str | None = None
    cwd: str = ""
    model: str = ""
    provider: str = ""
    metadata: _Metadata = field(default_factory=_Metadata)


_DESCRIPTION = msgspec.json.Decoder(Description)


def root_transcript(folder: str) -> str:
    return os.path.join(folder, os.path.basename(folder) + ENDING)


def description(folder: str) -> Description:
    with suppress(OSError, ValueError):
        return decode(read_document(os.path.join(folder, f"{os.path.basename(folder)}.json")), _DESCRIPTION)
    return Description()
