"""Find the earlier request that a request continues.

A thread is a line of requests, each of which continues the one before. Many can share a session, and even a prompt, as
the runs of an evaluation do. So a thread is found by its latest response, and by only one successor.

Threads are needed because a client that trims its history shows a loop only over several requests. They hold hashes,
and live only in memory: a request that continues no known thread is judged by the history that it carries.
"""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from burnguard.events import new_id
from burnguard.proxy.conversation.history import History
from burnguard.proxy.conversation.steps import Action, RepeatWatch

MAX_THREADS = 2048
ROUNDS_SEARCHED = 4


class Thread:
    def __init__(self, conversation: str) -> None:
        self.id, self.conversation = new_id(), conversation
        self.number = 0  # Goes up with each request that brings something new.
        self.keys: list[Hashable] = []
        self.watch = RepeatWatch()
        self.reply = 0  # The hash of the latest message beside or in place of a tool's result.
        self.answer = ""  # The digest of the latest answer, if it was read.
        self.answered_alike = False  # The latest request was answered, and no differently from the one before it.
        # What a response that the server keeps has asked for: with tool calls, or else in its text.
        self.awaited: list[Action] = []
        self.said: Action | None = None


class Link(NamedTuple):
    thread: Thread
    new_rounds: int  # 0 if the request has been sent before.


def ends_with_twins(history: History) -> bool:
    """Whether the last two responses cannot be told apart, as in a loop whose calls have no ids."""
    before = history.round(1)
    return before is not None and before.place >= 0 and before.mark == history.latest.mark


class Threads:
    """In every method, `asker` stands for the session and the agent."""

    def __init__(self) -> None:
        self._threads: dict[Thread, None] = {}  # The least recently used first.
        self._by_key: dict[Hashable, dict[Thread, None]] = {}

    def link(self, history: History, asker: Hashable) -> Link | None:
        latest, before, task = history.latest, history.round(1), hash(history.task)
        if history.kept_under:
            if thread := self._find(asker, "answer", history.kept_under):
                return Link(thread, 1)
            thread = self._find(asker, "continued", history.kept_under)
            return Link(thread, 0) if thread else None
        if latest.place < 0:
            return None
        if before and (thread := self._find(asker, task, before.place, before.mark)):
            return Link(thread, 1)
        if thread := self._find(asker, task, latest.place, latest.mark):
            # A window that is full of one step looks the same after each new round. The answers show that it moves.
            return Link(thread, int(thread.answered_alike and thread.number > 1 and ends_with_twins(history)))
        if thread := self._after_trimming(history, asker, task):
            return Link(thread, 1)
        # The client has given the calls new ids, or has added several rounds at once.
        for back in range(1, ROUNDS_SEARCHED):
            if (older := history.round(back)) and (thread := self._find(asker, task, older.place, older.loose_mark)):
                return Link(thread, back)
        return None

    def newest(self, asker: Hashable, *conversation: str) -> Thread | None:
        """The thread of the asker's last request, in any conversation or in the one that is named."""
        return self._find(asker, "newest", *conversation)

    def move(self, thread: Thread, history: History, asker: Hashable) -> None:
        """From now on, the thread is found by this request."""
        self._remove(thread)
        self._threads[thread] = None
        if len(self._threads) > MAX_THREADS:
            self._remove(next(iter(self._threads)))
        self._add(thread, [(asker, "newest"), (asker, "newest", thread.conversation)])
        latest, task = history.latest, hash(history.task)
        if history.kept_under:
            self._add(thread, [(asker, "continued", history.kept_under)])
        else:
            places = [(asker, task, latest.place, mark) for mark in (latest.mark, latest.loose_mark)]
            self._add(thread, [*places, (asker, task, "latest", latest.mark), (asker, "latest", latest.mark)])

    def add_answer(self, thread: Thread, names: Iterable[str], asker: Hashable) -> None:
        """The thread is also found by the ids in its latest answer."""
        if thread in self._threads:
            self._add(thread, [(asker, "answer", name) for name in names])

    def _after_trimming(self, history: History, asker: Hashable, task: int) -> Thread | None:
        latest, before = history.latest, history.round(1)
        if before is None or before.place < 0:  # Only the latest round is left.
            return self._find(asker, "answer", latest.calls[0].id) if latest.calls else None
        if thread := self._find(asker, task, "latest", before.mark):
            return thread
        # The task may have been dropped or rewritten. Without ids, another task's loop could look just like this one.
        has_own_ids = before.mark != latest.mark and any(call.id for call in before.calls)
        return self._find(asker, "latest", before.mark) if has_own_ids or not history.task else None

    def _find(self, *key: Hashable) -> Thread | None:
        return next(reversed(threads)) if (threads := self._by_key.get(key)) else None

    def _add(self, thread: Thread, keys: list[Hashable]) -> None:
        for key in keys:
            threads = self._by_key.setdefault(key, {})
            if thread not in threads:
                threads[thread] = None
                thread.keys.append(key)

    def _remove(self, thread: Thread) -> None:
        self._threads.pop(thread, None)
        for key in thread.keys:
            threads = self._by_key[key]
            del threads[thread]
            if not threads:
                del self._by_key[key]
        thread.keys = []
