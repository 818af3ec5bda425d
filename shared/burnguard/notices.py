"""What a long-running command (`proxy`, `serve`, `mcp`) tells the person at its terminal."""

import atexit
import os
import queue
import threading
import time
from collections.abc import Hashable
from contextlib import suppress
from functools import cache

from burnguard import cards
from burnguard.events import Decision
from burnguard.text import plain

STDOUT, STDERR = 1, 2
QUIET_SECONDS = 10
MAX_WAITING = 1000
_MAX_KEYS = 1000


class Notices:
    """A thread does the writing, so a paused terminal or an unread pipe delays nothing. A long backlog is dropped."""

    def __init__(self, descriptor: int = STDOUT) -> None:
        self._descriptor = descriptor
        self._waiting: queue.Queue[str | None] = queue.Queue(MAX_WAITING)
        self._last_said: dict[Hashable, float] = {}
        self._writer = threading.Thread(target=self._write, daemon=True)
        self._writer.start()

    def say(self, text: str, key: Hashable = None) -> None:
        """Notices with one key appear at most once in QUIET_SECONDS: a runaway can be refused 1,000 times a second."""
        if text and (key is None or self._is_due(key)):
            with suppress(queue.Full):
                self._waiting.put_nowait(text)

    def report(self, session: str, decision: Decision) -> None:
        if decision.speak:
            levels = [(finding.limit, finding.verdict, finding.refuses) for finding in decision.findings]
            heading = f"{time.strftime('%H:%M:%S')} {f'session {plain(session)}' if session else ''}".rstrip()
            self.say(
                f"{heading}\n{cards.card(decision)}",
                (session, decision.fault, decision.warning, decision.notes, *levels),
            )

    def close(self) -> None:
        """Wait up to a second for what is still to be written."""
        with suppress(queue.Full):
            self._waiting.put_nowait(None)
        self._writer.join(1)

    def _is_due(self, key: Hashable) -> bool:
        now = time.monotonic()
        if key in self._last_said and now < self._last_said[key] + QUIET_SECONDS:
            return False
        if len(self._last_said) > _MAX_KEYS:
            self._last_said.clear()
        self._last_said[key] = now
        return True

    def _write(self) -> None:
        while (text := self._waiting.get()) is not None:
            with suppress(OSError):  # Not `print`: Python aborts at exit if a thread is stuck in it.
                os.write(self._descriptor, f"{text}\n".encode(errors="replace"))


def say_on_stderr(text: str) -> None:
    if text:
        _on_stderr().say(text)


@cache
def _on_stderr() -> Notices:
    notices = Notices(STDERR)
    atexit.register(notices.close)
    return notices
