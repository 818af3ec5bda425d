"""Follow output that breaks a rule only if it ends up in a certain place.

`gh auth token` does no harm until its output reaches the agent, nor `pgrep node` until its output reaches `kill`. Such
output gets a mark, which travels through pipes, variables and files like any placeholder. A program that burn does not
follow drops it, so `gh auth token | docker login --password-stdin` passes.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from msgspec import Struct

from burnguard.guards.action import Ruling
from burnguard.guards.placeholders import UNKNOWN
from burnguard.guards.review import Review

if TYPE_CHECKING:
    from burnguard.guards.targets import Call

_FIRST_MARK = 0x10F000  # A private-use character, like the placeholders.
_MAX_MARKS = 256


class Marked(Struct):
    ruling: Ruling
    call: Call | None = None  # The program that made the output.
    receivers: tuple[str, ...] = ()  # The programs that it must not reach. With none, it must not reach the agent.
    is_listing: bool = False  # It is the whole environment, of which a filter may leave only harmless lines.


class Marks:
    def __init__(self, review: Review) -> None:
        self._review = review
        self.made: dict[str, Marked] = {}

    def output(self, marked: Marked) -> str:
        """Unknown text with a mark in it."""
        mark = next((mark for mark, each in self.made.items() if each == marked), "")
        if not mark:
            mark = chr(_FIRST_MARK + min(len(self.made), _MAX_MARKS))
            self.made[mark] = marked
        return UNKNOWN + mark

    def found_in(self, text: str) -> dict[str, Marked]:
        return {mark: marked for mark, marked in self.made.items() if mark in text}

    def arrive(self, text: str, receiver: str = "") -> None:
        """The text is given to a program, or else shown to the agent."""
        review = self._review
        for marked in self.found_in(text).values():
            if receiver in (marked.receivers or ("",)):
                outer, review.call = review.call, marked.call or next(iter(review.calls[-1:]), None)
                review.add(marked.ruling)
                review.call = outer
