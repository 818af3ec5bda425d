"""Write to standard output. It does not load click, so that `burn status` can do without."""

import errno
import os
import sys
from collections.abc import Iterable


def print_lines(lines: Iterable[str]) -> None:
    _print_bytes("\n".join(lines).encode(sys.stdout.encoding or "utf-8", "replace"))


def print_json(data: object) -> None:
    import msgspec

    text = msgspec.json.format(msgspec.json.encode(data)).decode()
    if not text.isascii() or "\x7f" in text:
        import json

        # JSON itself escapes only the first 32 of the characters that a terminal acts on.
        text = text.translate({ord(c): json.dumps(c)[1:-1] for c in set(text) if c != "\n" and not c.isprintable()})
    _print_bytes(text.encode())


def _print_bytes(data: bytes) -> None:
    try:
        sys.stdout.flush()
        sys.stdout.buffer.write(data + b"\n")
        sys.stdout.buffer.flush()
    except OSError as error:  # A reader such as `head` may have seen enough, which Windows reports as EINVAL.
        if error.errno not in (errno.EPIPE, errno.EINVAL):
            raise
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
