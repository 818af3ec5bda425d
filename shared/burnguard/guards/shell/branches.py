"""Tell which commands a test leaves out. The walker still goes through them.

After a test for a file, as in `[ -f .env ] || cp .env.example .env`, the rules on losing a file keep quiet there.
After a test of an empty variable, as in `[ -n "$OUT" ] && rm -rf "$OUT"/*`, they are judged as if it had some value.
"""

import os
import re

from burnguard.guards.placeholders import UNSET
from burnguard.guards.review import Review
from burnguard.guards.shell import syntax
from burnguard.guards.shell.words import Scope

_ALWAYS_SUCCEED = ("echo", "printf", "true", ":")
# An unquoted variable that is empty leaves `[ -n ]`, which is true. Only `[[` and -z do without the quotes.
_VARIABLE_TEST = (
    r"""(?:(?P<single>\[|test) )?(?P<negated>! )?(?P<operator>-[nzde] )?"""
    r"""(?P<quote>"?)\$(?:(?P<name>\w+)|\{(?P<braced>\w+)(?::?-)?\})(?P=quote)(?: \])?"""
)
_MAX_VARIABLES = 16


class _Course:
    """Which commands of one list, or of one `if`, run. Each field is None if it is not known."""

    def __init__(self) -> None:
        self.runs: bool | None = None
        self._succeeded: bool | None = None  # The outcome of the last command that ran.
        self._condition: bool | None = None  # The same for the condition of the `if`.
        self._in_branch: bool | None = None  # Whether this branch of the `if` is taken.

    def enter(self, follows: frozenset[str]) -> None:
        if "then" in follows and self._condition is not True:
            self._in_branch = self._condition = self._succeeded
        elif "else" in follows or "elif" in follows:
            self._in_branch = None if self._condition is None else not self._condition
        self.runs = self._in_branch
        if self.runs is not False and ("&&" in follows or "||" in follows):
            self.runs = None if self._succeeded is None else self._succeeded == ("&&" in follows)

    def leave(self, follows: frozenset[str], succeeded: bool | None) -> None:
        if self.runs is False:
            return
        if succeeded is not None and "!" in follows:
            succeeded = not succeeded
        # `a || b` succeeds if b would, and `a && b` fails if b would, whatever a does.
        if self.runs is None and ("&&" if succeeded else "||") in follows:
            succeeded = None
        self._succeeded = succeeded


class Branches:
    """The state of one list of commands, or of one `if`."""

    def __init__(self, review: Review, scope: Scope) -> None:
        self._review, self._scope = review, scope
        self._was_left_out, self._was_chosen = review.is_left_out, review.is_chosen
        self._course = _Course()
        self._while_empty: dict[
            str, _Course
        ] = {}  # For each tested variable, the course if it is as empty as it seems.
        self._assumed: set[str] = set()  # Those that must have a value for the current command to run.
        self._calls_before = 0

    def enter(self, command: syntax.Command) -> None:
        review, follows = self._review, command.follows
        self._course.enter(follows)
        review.is_left_out = self._was_left_out or self._course.runs is False or self._scope.has_exited
        review.is_chosen = self._course.runs is True or (self._was_chosen and not follows.intersection(("&&", "||")))
        self._calls_before = len(review.calls)
        name, _ = _tested_variable(command)
        if name and self._is_empty(name) and len(self._while_empty) < _MAX_VARIABLES:
            self._while_empty.setdefault(name, _Course())
        for name, course in self._while_empty.items():
            course.enter(follows)
            if course.runs is False and self._is_empty(name):
                self._assumed.add(name)
        self._scope.not_empty |= self._assumed

    def leave(self, pipeline: list[syntax.Command]) -> None:
        review, command = self._review, pipeline[0]
        program = review.calls[-1].name if len(pipeline) == 1 and len(review.calls) > self._calls_before else ""
        is_simple = bool(program) and command.block in ("", "test_command")
        if not review.is_left_out:
            self._course.leave(command.follows, self._outcome() if is_simple else None)
        review.is_left_out, review.is_chosen = self._was_left_out, self._was_chosen
        self._scope.not_empty -= self._assumed
        self._assumed.clear()
        tested, if_empty = _tested_variable(command) if self._while_empty and is_simple else ("", False)
        for name, course in self._while_empty.items():
            is_empty = self._is_empty(name)
            if course.runs and is_empty and program == "exit" and _ends_without_condition(command):
                self._scope.not_empty |= {name}  # What follows runs only if it has a value.
            succeeded = True if is_simple and program in _ALWAYS_SUCCEED else None
            course.leave(command.follows, if_empty if name == tested and is_empty else succeeded)

    def _is_empty(self, name: str) -> bool:
        return self._scope.get(name) in ("", UNSET)

    def _outcome(self) -> bool | None:
        review, call = self._review, self._review.calls[-1]
        if call.name == "exit" and review.is_chosen:
            self._scope.has_exited = True
        if call.name in _ALWAYS_SUCCEED:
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


def _tested_variable(command: syntax.Command) -> tuple[str, bool]:
    """The variable that the command tests for a value, and whether the test succeeds if it has none."""
    is_double = command.block == "test_command" and len(command.body) == 1
    words = command.body[0][0].words if is_double else command.words
    if not (0 < len(words) <= 5 and (is_double or words[0].text in ("[", "test"))):
        return "", False
    found = re.fullmatch(_VARIABLE_TEST, " ".join(word.text for word in words))
    if found is None or (found["single"] and not found["quote"] and found["operator"] not in (None, "-z ")):
        return "", False
    return found["name"] or found["braced"], (found["operator"] == "-z ") != bool(found["negated"])


def _ends_without_condition(command: syntax.Command) -> bool:
    """Whether its last program runs whenever it does, and in the same shell."""
    if command.block != "compound_statement" or not command.body:
        return not command.block
    last, *piped = command.body[-1]
    return not piped and not last.follows.intersection(("&&", "||")) and _ends_without_condition(last)
