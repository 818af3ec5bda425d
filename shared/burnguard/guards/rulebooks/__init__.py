"""Rulebooks are JSON files with further rules for commands. They can add rules, but never switch one off."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import pairwise
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import force_setattr

from burnguard.errors import BurnError
from burnguard.guards.action import Ruling
from burnguard.guards.faults import RULE
from burnguard.guards.review import Review
from burnguard.policy import document, spelling
from burnguard.policy.parse import MAX_BYTES

SHIPPED = os.path.join(os.path.dirname(os.path.dirname(__file__)), "packs")
Words = Annotated[tuple[Annotated[str, Meta(min_length=1, max_length=200)], ...], Meta(max_length=100)]


class CommandRule(Struct, frozen=True, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    id: str
    programs: Words
    reason: str
    way_forward: str
    subcommands: Words = ()  # One must match the first words after the program. Its words may be globs.
    with_options: Words = ()
    unless_options: Words = ()
    answer: Literal["deny", "ask"] = "deny"

    def __post_init__(self) -> None:
        """A stray space or a capital would make a rule that never fires."""
        force_setattr(self, "programs", tuple(name.strip().lower() for name in self.programs))
        force_setattr(self, "with_options", tuple(map(str.strip, self.with_options)))
        force_setattr(self, "unless_options", tuple(map(str.strip, self.unless_options)))

    def matches(self, args: Sequence[str]) -> bool:
        return (
            (not self.subcommands or any(_starts_with(each.split(), args) for each in self.subcommands))
            and (not self.with_options or _has_option(self.with_options, args))
            and not _has_option((*self.unless_options, "--help"), args)
        )


class Rulebook(Struct, frozen=True, forbid_unknown_fields=True):
    description: str
    rules: Annotated[tuple[CommandRule, ...], Meta(max_length=200)]


def own_folder(state: str) -> str:
    return os.path.join(state, "rulebooks")


def available(state: str) -> list[str]:
    found = (name for folder in (SHIPPED, own_folder(state)) if os.path.isdir(folder) for name in os.listdir(folder))
    return sorted({name.removesuffix(".json") for name in found if name.endswith(".json")})


def is_name(name: str) -> bool:
    return re.fullmatch(r"\w[\w-]{0,63}", name) is not None


def load(name: str, state: str) -> Rulebook:
    for folder in (SHIPPED, own_folder(state)) if is_name(name) else ():
        path = os.path.join(folder, name + ".json")
        if (data := read_file(path)) is not None:
            return parse(data, path)
    raise BurnError(f"there is no rulebook named {name!r}; there are {', '.join(available(state))}")


def read_file(path: str) -> bytes | None:
    """None unless it is a regular file that can be read. Opening a pipe would hang."""
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(min(os.fstat(file.fileno()).st_size, MAX_BYTES) + 1)
    return None


@lru_cache(maxsize=64)
def parse(data: bytes, path: str) -> Rulebook:
    if len(data) > MAX_BYTES:
        raise BurnError(f"{path}: a rulebook may have at most {MAX_BYTES:,} bytes")
    try:
        written = document.load(text := document.decode(data))
        book: Rulebook = spelling.checked(written, Rulebook, ())[1]
    except spelling.Invalid as invalid:
        raise BurnError(f"{path}: {invalid.describe(document.lines(text))}") from None
    except ValueError as error:
        raise BurnError(f"{path}: {error}") from None
    return book


def active(review: Review) -> list[CommandRule]:
    """The rules of the policy's rulebooks. A rulebook that cannot be read is flagged."""
    rules: list[CommandRule] = []
    for name in dict.fromkeys(review.settings.guards.rulebooks):
        with review.faults.contain(RULE):
            try:
                rules += load(name, review.workspace.context.state).rules
            except BurnError:
                review.flag("rulebook.unreadable", name[:64])
    return rules


def apply(rules: list[CommandRule], program: str, args: list[str], review: Review) -> None:
    for rule in rules:
        if program.lower() in rule.programs:
            with review.faults.contain(RULE):
                if rule.matches(args):
                    review.add(Ruling(rule.id, rule.answer, program, rule.reason, rule.way_forward))


def _starts_with(globs: list[str], args: Sequence[str]) -> bool:
    """A rulebook does not say which options take a value, so a word after an option is tried both ways."""
    progress = {0}  # How many of the globs have matched so far, under each reading of the arguments.
    for before, arg in pairwise(["", *args[:64]]):
        if not arg.startswith("-"):
            skipping = progress if before.startswith("-") and "=" not in before else set()
            progress = skipping | {done + 1 for done in progress if done < len(globs) and fnmatchcase(arg, globs[done])}
            if len(globs) in progress:
                return True
    return False


def _has_option(globs: Sequence[str], args: Sequence[str]) -> bool:
    return any(fnmatchcase(arg, glob) or arg == f"{glob}=true" for arg in args if arg[:1] == "-" for glob in globs)
