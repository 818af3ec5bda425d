"""Words for the person, on stderr. A pipe that nobody reads must not stall a door, so a backlog is dropped."""

import os
import threading
from contextlib import suppress
from functools import cache
from queue import Full, Queue


def say(text: str) -> None:
    if text:
        with suppress(Full):
            _backlog().put_nowait(f"{text}\n".encode(errors="replace"))


@cache
def _backlog() -> Queue[bytes]:
    backlog = Queue[bytes](1000)

    def write() -> None:
        with suppress(OSError):
            while True:
                os.write(2, backlog.get())

    threading.Thread(target=write, daemon=True).start()
    return backlog
