"""For a host that keeps a session as one JSON document, with a list of `messages`."""

import msgspec
from msgspec import Raw, Struct

from burnguard.usage.lines import decode
from burnguard.usage.unread import UNKNOWN_FORMAT


class _Document(Struct):
    messages: list[Raw]


_DOCUMENT = msgspec.json.Decoder(_Document)


def messages_in(text: bytes, path: str) -> list[Raw]:
    """An empty file has none. Raises OSError, which names the path, if the text is no such document."""
    try:
        return decode(text, _DOCUMENT).messages if text else []
    except ValueError as error:
        reason = UNKNOWN_FORMAT if isinstance(error, msgspec.ValidationError) else "it is not valid JSON"
        raise OSError(f"{path}: {reason}") from None
