"""What a rulebook can say. docs/rulebooks.md explains each key."""

from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import asdict, force_setattr, replace

from burnguard.guards.action import Ruling

Words = Annotated[tuple[Annotated[str, Meta(min_length=1, max_length=200)], ...], Meta(max_length=100)]
Change = Literal["delete", "deleteMany", "overwrite", "permissions"]
Place = Literal["secret", "project", "home", "system", "elsewhere"]


class Case(Struct, frozen=True, kw_only=True, rename="camel", forbid_unknown_fields=True, omit_defaults=True):
    """Conditions that must all hold. They are about a command, a change to a file, or a variable."""

    programs: Words = ()
    subcommands: Words = ()
    with_options: Words = ()
    unless_options: Words = ()
    with_arguments: Words = ()
    unless_arguments: Words = ()
    with_patterns: Words = ()
    with_statements: Words = ()
    unless_statements: Words = ()
    unless_disposable: Literal["target", "operands"] | None = None
    unless_in_container: bool = False
    when_printed: bool = False
    when_passed_to: Words = ()

    changes: tuple[Change, ...] = ()
    places: tuple[Place, ...] = ()
    paths: Words = ()
    unless_paths: Words = ()

    variables: Words = ()
    unless_variables: Words = ()

    def __post_init__(self) -> None:
        """A stray space or a capital would make a rule that never fires."""
        for key in ("programs", "when_passed_to"):
            force_setattr(self, key, tuple(name.strip().lower() for name in getattr(self, key)))
        for key in ("with_options", "unless_options"):
            force_setattr(self, key, tuple(map(str.strip, getattr(self, key))))


class Rule(Case, frozen=True):
    id: str
    reason: str
    way_forward: str
    answer: Literal["deny", "ask"] = "deny"
    cases: Annotated[tuple[Case, ...], Meta(max_length=200)] = ()

    def each_case(self) -> "list[Rule]":
        """A rule for each case. A case's keys replace the rule's, except that its exceptions are added to them."""
        rules = []
        for case in self.cases:
            given = {key: value for key, value in asdict(case).items() if value}
            for key, value in given.items():
                if key.startswith("unless") and isinstance(value, tuple):
                    given[key] = getattr(self, key) + value
            rules.append(replace(self, cases=(), **given))
        return rules or [self]

    def ruling(self, subject: str) -> Ruling:
        return Ruling(self.id, self.answer, subject, self.reason, self.way_forward)


class Rulebook(Struct, frozen=True, forbid_unknown_fields=True):
    description: str
    rules: Annotated[tuple[Rule, ...], Meta(max_length=200)]
