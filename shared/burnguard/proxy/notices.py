"""What the proxy tells the person at its terminal."""

import os
import queue
import threading
import time
from contextlib import suppress

from burnguard import cards
from burnguard.events import Decision
from burnguard.text import plain

_QUIET_SECONDS = 10


class Notices:
    """A thread does the writing, so that a paused terminal or an unread pipe holds up no stream."""

    def __init__(self) -> None:
        self._texts: queue.Queue[str | None] = queue.Queue(1000)
        self._said_at: dict[object, float] = {}
        self._writer = threading.Thread(target=self._write, daemon=True)
        self._writer.start()

    def say(self, text: str, topic: object = None) -> None:
        """A runaway can be refused a thousand times a second, so a topic comes up once in a while."""
        now = time.monotonic()
        if topic is not None:
            if now < self._said_at.get(topic, -_QUIET_SECONDS) + _QUIET_SECONDS:
                return
            if len(self._said_at) > 1000:
                self._said_at.clear()
            self._said_at[topic] = now
        with suppress(queue.Full):
            self._texts.put_nowait(text)

    def report(self, session: str, decision: Decision) -> None:
        if decision.speak:
            levels = [(finding.limit, finding.verdict, finding.refuses) for finding in decision.findings]
            heading = f"{time.strftime('%H:%M:%S')} {f'session {plain(session)}' if session else ''}".rstrip()
            self.say(f"{heading}\n{cards.card(decision)}", (session, decision.fault, decision.warning, *levels))

    def close(self) -> None:
        with suppress(queue.Full):
            self._texts.put_nowait(None)
        self._writer.join(1)

    def _write(self) -> None:
        while (text := self._texts.get()) is not None:
            with suppress(OSError):  # Not `print`: a thread that is stuck in it would crash the exit.
                os.write(1, f"{text}\n".encode(errors="replace"))
