"""Write to standard output. It does not load click, so that `burn status` can do without."""

import os
import sys
from collections.abc import Iterable


def print_lines(lines: Iterable[str]) -> None:
    print_bytes("\n".join(lines).encode(sys.stdout.encoding or "utf-8", "replace"))


def print_json(data: object) -> bytes:
    """Returns what it printed, less the last newline."""
    import msgspec  # A saved answer is printed without it.

    text = msgspec.json.format(msgspec.json.encode(data)).decode()
    if not text.isascii() or "\x7f" in text:
        import json

        # JSON itself escapes only the first 32 of the characters that a terminal acts on.
        text = text.translate({ord(c): json.dumps(c)[1:-1] for c in set(text) if c != "\n" and not c.isprintable()})
    print_bytes(printed := text.encode())
    return printed


def print_bytes(data: bytes) -> None:
    try:
        sys.stdout.flush()
        sys.stdout.buffer.write(data + b"\n")
        sys.stdout.buffer.flush()
    except BrokenPipeError:  # A reader such as `head` has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
