"""Tell which commands a test for a file leaves out, as in `[ -f .env ] || cp .env.example .env`.

The walker still goes through them. Only the rules on losing a file keep quiet there.
"""

import os

from burnguard.guards.review import Review
from burnguard.guards.shell import syntax
from burnguard.guards.shell.words import Scope


class Branches:
    """The state of one list of commands, or of one `if`."""

    def __init__(self, review: Review, scope: Scope) -> None:
        self._review, self._scope = review, scope
        self._was_left_out, self._was_chosen = review.is_left_out, review.is_chosen
        self._succeeded: bool | None = None  # The outcome of the last command that ran, if it is known.
        self._condition: bool | None = None  # The same for the condition of the `if`.
        self._in_branch: bool | None = None  # Whether this branch of the `if` is taken.
        self._runs: bool | None = None
        self._calls_before = 0

    def enter(self, command: syntax.Command) -> None:
        if "then" in command.follows and self._condition is not True:
            self._in_branch = self._condition = self._succeeded
        elif "else" in command.follows or "elif" in command.follows:
            self._in_branch = None if self._condition is None else not self._condition
        self._runs = self._in_branch
        if self._runs is not False and ("&&" in command.follows or "||" in command.follows):
            self._runs = None if self._succeeded is None else self._succeeded == ("&&" in command.follows)
        review = self._review
        review.is_left_out = self._was_left_out or self._runs is False or self._scope.has_exited
        review.is_chosen = self._runs is True or (self._was_chosen and not command.follows.intersection(("&&", "||")))
        self._calls_before = len(review.calls)

    def leave(self, pipeline: list[syntax.Command]) -> None:
        review = self._review
        if not review.is_left_out:
            is_simple = len(pipeline) == 1 and pipeline[0].block in ("", "test_command")
            self._succeeded = self._outcome() if is_simple and len(review.calls) > self._calls_before else None
            if self._succeeded is not None and "!" in pipeline[0].follows:
                self._succeeded = not self._succeeded
            if self._runs is None and pipeline[0].follows.intersection(("&&", "||")):
                self._succeeded = None
        review.is_left_out, review.is_chosen = self._was_left_out, self._was_chosen

    def _outcome(self) -> bool | None:
        review, call = self._review, self._review.calls[-1]
        if call.name == "exit" and review.is_chosen:
            self._scope.has_exited = True
        if call.name in ("echo", "printf", "true", ":"):
            return True
        # The inside of `[[ ... ]]` comes as one word.
        words = call.args if call.name in ("[", "test", "ls", "stat") else call.word.split(" ", 2)
        words = [word for word in words[:6] if word != "]"]
        is_negated = words[:1] == ["!"]
        *options, name = words[is_negated:] or [""]
        if call.name in ("ls", "stat"):
            is_test = all(option.startswith("-") for option in options)
        else:
            is_test = options in (["-e"], ["-f"], ["-r"], ["-s"])
        return not is_negated if is_test and os.path.isfile(review.workspace.absolute(name, self._scope.cwd)) else None
