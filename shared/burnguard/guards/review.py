"""The state of judging one action: where it happens, which settings apply, and what has been found so far."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Concatenate

from burnguard.guards.action import ActionContext, Effect, Ruling
from burnguard.guards.faults import Faults
from burnguard.guards.rules import RULES
from burnguard.guards.settings import GuardSettings
from burnguard.guards.stake_list import StakeList
from burnguard.guards.workspace import Workspace


class Review:
    def __init__(self, context: ActionContext, settings: GuardSettings) -> None:
        self.workspace, self.settings = Workspace(context), settings
        self.rulings: dict[tuple[str, str], Ruling] = {}
        self.stakes = StakeList(self.workspace)
        self.faults = Faults(context.state)
        self.capabilities: set[str] = set()
        self.effect: Effect = "other"
        self.written: dict[str, str] = {}  # The text that this action has written so far, by path.
        self.actor = "the shell"  # The program that is being judged, as a ruling names it.
        self.started = time.monotonic()
        self._ignored_rule = ""

    def flag(self, rule: str, subject: str) -> None:
        """Note that the action breaks a built-in rule.

        The subject goes into the journal, so it must come from one of burn's tables or from the policy. It must never
        be an argument or the content of a file.
        """
        if rule != self._ignored_rule:
            known = RULES[rule]
            self.add(Ruling(rule, known.answer, subject, known.reason.format(subject), known.way_forward))

    def add(self, ruling: Ruling) -> None:
        self.capabilities.add(ruling.rule)
        self.rulings.setdefault((ruling.rule, ruling.subject), ruling)

    @contextmanager
    def ignoring_rule(self, rule: str) -> Iterator[None]:
        """Inside this block, `flag` does nothing for the rule."""
        outer, self._ignored_rule = self._ignored_rule, rule
        try:
            yield
        finally:
            self._ignored_rule = outer


type _Check[**P] = Callable[Concatenate[Review, P], None]


def contained[**P](part: str) -> Callable[[_Check[P]], _Check[P]]:
    """Decorate a check so that its failure becomes a fault of the review, and its caller goes on."""

    def decorate(check: _Check[P]) -> _Check[P]:
        @wraps(check)
        def run(review: Review, /, *args: P.args, **options: P.kwargs) -> None:
            try:
                check(review, *args, **options)
            except BaseException as error:
                review.faults.add(part, error)

        return run

    return decorate
