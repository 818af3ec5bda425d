"""Rulebooks are JSON files of rules. Those in packs/default are always on, and a policy names any others.

`schema` is their language. `commands`, `changes` and `variables` each apply one kind of rule, and know nothing of any
shell's syntax. This module only finds the rules, so that an action which no rule concerns loads nothing else.
"""

from __future__ import annotations

import os
import re
from contextlib import suppress
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

import msgspec

from burnguard.errors import BurnError
from burnguard.guards.faults import RULE
from burnguard.guards.review import Review
from burnguard.policy.parse import MAX_BYTES

if TYPE_CHECKING:
    from burnguard.guards.rulebooks.schema import Rule, Rulebook

SHIPPED = os.path.join(os.path.dirname(os.path.dirname(__file__)), "packs")
DEFAULTS = ("database", "volume", "cloud", "secrets", "machine")
_Written = dict[str, Any]  # A rule or a case, as its file has it.


def own_folder(state: str) -> str:
    return os.path.join(state, "rulebooks")


def _folders(state: str) -> tuple[str, ...]:
    """The administrator's come before the user's, so that a user cannot replace one."""
    from burnguard.policy import location

    return SHIPPED, own_folder(str(location.SYSTEM_FOLDER)), own_folder(state)


def available(state: str) -> list[str]:
    found = (name for folder in _folders(state) if os.path.isdir(folder) for name in os.listdir(folder))
    return sorted({name.removesuffix(".json") for name in found if name.endswith(".json")})


def is_name(name: str) -> bool:
    return re.fullmatch(r"\w[\w-]{0,63}", name) is not None


def load(name: str, state: str) -> Rulebook:
    for folder in _folders(state) if is_name(name) else ():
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
    from burnguard.guards.rulebooks.schema import Rulebook
    from burnguard.policy import document, spelling

    if len(data) > MAX_BYTES:
        raise BurnError(f"{path}: a rulebook may have at most {MAX_BYTES:,} bytes")
    try:
        written = document.load(text := document.decode(data))
        book: Rulebook = spelling.checked(written, Rulebook, ())[1]
        for index, rule in enumerate(book.rules):
            if problem := next(filter(None, map(_problem, rule.each_case())), None):
                raise spelling.Invalid(("rules", index), problem)
    except spelling.Invalid as invalid:
        raise BurnError(f"{path}: {invalid.describe(document.lines(text))}") from None
    except ValueError as error:
        raise BurnError(f"{path}: {error}") from None
    return book


def _problem(rule: Rule) -> str:
    """Why the rule could never fire as it is written, if so."""
    from burnguard.policy.patterns import compile_pattern

    if sum(map(bool, (rule.programs, rule.changes, rule.variables))) != 1:
        return "it needs exactly one of the keys programs, changes and variables"
    try:
        for pattern in (*rule.with_patterns, *rule.with_statements, *rule.unless_statements):
            compile_pattern(pattern, ignore_case=True)
    except BurnError as error:
        return str(error)
    return ""


def chosen(review: Review) -> list[Rule]:
    """The cases of the rulebooks that the policy names. A rulebook that cannot be read is flagged."""
    if review.chosen_rules is None:
        review.chosen_rules = []
        for name in dict.fromkeys(review.settings.guards.rulebooks):
            with review.faults.contain(RULE):
                try:
                    for rule in load(name, review.workspace.context.state).rules:
                        review.chosen_rules += rule.each_case()
                except BurnError:
                    review.flag("rulebook.unreadable", name[:64])
    return review.chosen_rules


def for_command(review: Review, program: str, args: list[str]) -> list[Rule]:
    """The cases that may match a command. Those that the policy has chosen come first."""
    rules = [rule for rule in chosen(review) if program in rule.programs] if review.settings.guards.rulebooks else []
    if cases := _default_cases_of(program[:64]):
        line = " ".join(args).lower()
        for place, clues in cases:
            if _has_clues(line, clues):
                rules.append(_default_case(*place))
    return rules


def for_changes(review: Review) -> list[Rule]:
    return [*(rule for rule in chosen(review) if rule.changes), *_default_cases_with("changes")]


def for_variables(review: Review) -> list[Rule]:
    return [*(rule for rule in chosen(review) if rule.variables), *_default_cases_with("variables")]


def may_concern_variable(review: Review, name: str) -> bool:
    """A quick look. An address with a password in it is a secret under any name."""
    value = review.workspace.context.env.get(name, "")
    return "@" in value or bool(chosen(review)) or any(_has_clues(name.lower(), each) for each in _variable_clues())


@cache
def _variable_clues() -> list[list[set[str]]]:
    return [_clues(case) for _, case in _find_default_cases("variables", "variables")]


def defaults() -> dict[str, Rulebook]:
    return {name: parse(_default_file(name), name) for name in DEFAULTS}


@cache
def _default_file(name: str) -> bytes:
    with open(f"{SHIPPED}{os.sep}default{os.sep}{name}.json", "rb", buffering=0) as file:
        return file.read()


@cache
def _default_rules(name: str) -> list[_Written]:
    rules: list[_Written] = msgspec.json.decode(_default_file(name))["rules"]
    return rules


@cache
def _default_case(name: str, rule: int, case: int) -> Rule:
    from burnguard.guards.rulebooks.schema import Rule

    written = _default_rules(name)[rule]
    return msgspec.convert(written | {"cases": written.get("cases", [])[case : case + 1]}, Rule).each_case()[0]


def _find_default_cases(key: str, word: str) -> list[tuple[tuple[str, int, int], _Written]]:
    """Where the cases are that have the key. Only a file that has the word in quotes is decoded."""
    quoted = f'"{word}"'.encode(errors="replace")
    return [
        ((name, rule_number, case_number), rule | case)
        for name in DEFAULTS
        if quoted in _default_file(name)
        for rule_number, rule in enumerate(_default_rules(name))
        for case_number, case in enumerate(rule.get("cases", [{}]))
        if (found := case.get(key) or rule.get(key)) and (word == key or word in found)
    ]


@cache
def _default_cases_with(key: str) -> list[Rule]:
    return [_default_case(*place) for place, _ in _find_default_cases(key, key)]


@lru_cache(maxsize=512)
def _default_cases_of(program: str) -> list[tuple[tuple[str, int, int], list[set[str]]]]:
    return [(place, _clues(case)) for place, case in _find_default_cases("programs", program)]


def _clues(case: _Written) -> list[set[str]]:
    """Sets of pieces of text. To match the case, a text must have a piece from each. The empty one is in any text."""

    def pieces(word: str) -> list[str]:
        plain = (each.partition("[")[0].partition("<")[0].replace("?", "*") for each in word.lower().split("|"))
        return [max(each.split("*"), key=len) for each in plain]

    lists = filter(None, map(case.get, ("subcommands", "withArguments", "withOptions", "variables")))
    return [{piece for entry in entries for piece in pieces(entry.split()[-1])} for entries in lists]


def _has_clues(text: str, clues: list[set[str]]) -> bool:
    for pieces in clues:
        for piece in pieces:
            if piece in text:
                break
        else:
            return False
    return True
