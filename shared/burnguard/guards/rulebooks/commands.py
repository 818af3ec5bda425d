"""Match rules against a command."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise

from burnguard import hosts
from burnguard.guards.rulebooks.schema import Rule
from burnguard.guards.rulebooks.words import any_matches, matching
from burnguard.guards.workspace import Workspace
from burnguard.policy.patterns import compile_pattern

_ANY_WORDS = "..."
_AGENTS = "<agents>"
_MAX_LEADING_WORDS = 64


class Invocation:
    """A program and its arguments, with what a shell knows about how it is run."""

    def __init__(self, program: str, args: list[str], workspace: Workspace, folder: str) -> None:
        self.program, self.args, self.workspace, self.folder = program, args, workspace, folder
        self.in_container = False
        self.variables: dict[str, str] = {}  # Those that the command itself sets.
        self.hints: list[str] = []  # Other words that tell what it acts on: its wrappers', and variables' names.
        self.inputs: Callable[[], list[str]] = list  # The texts that it is sent, such as its standard input.
        self.read: Callable[[str], str] = lambda name: ""  # The text of a file that it names.

    @cached_property
    def statements(self) -> list[str]:
        from burnguard.guards.rulebooks import statements

        return statements.sent(self.args, self.inputs(), self.read)


def subject(rule: Rule, command: Invocation) -> str | None:
    """If the rule matches, the program and the subcommand in the rule's own words, which the journal may keep."""
    args = command.args
    if rule.with_statements:
        from burnguard.guards.rulebooks import statements

        args = statements.other_arguments(args)
    named, operands = _subcommand(rule.subcommands, args)
    if (
        named is None
        or (rule.with_options and not _has_option(rule.with_options, args))
        or _has_option((*rule.unless_options, "--help"), args)
        or (rule.with_arguments and not _has_argument(rule.with_arguments, args))
        or _has_argument(rule.unless_arguments, args)
        or (rule.unless_in_container and command.in_container)
        or (rule.with_patterns and not _has_pattern(rule.with_patterns, " ".join(args)))
        or (rule.with_statements and not any(_is_meant(rule, each) for each in command.statements))
    ):
        return None
    if rule.unless_disposable:
        from burnguard.guards.rulebooks import disposable

        if rule.unless_disposable == "operands" and operands and all(map(disposable.is_named_so, operands)):
            return None
        if rule.unless_disposable == "target" and disposable.is_target(
            [*args, *command.hints], command.variables, command.workspace, command.folder
        ):
            return None
    return " ".join([command.program, *named])


def _subcommand(entries: Sequence[str], args: Sequence[str]) -> tuple[list[str] | None, list[str]]:
    """The globs of the first entry that matches, or None if none does; and the operands that follow."""
    for entry in entries or ("",):
        if found := _starts_with(entry.split(), args):
            named, length = found
            return [glob for glob in named if glob != "*"], [arg for arg in args[length:] if not arg.startswith("-")]
    return None, []


def _starts_with(words: list[str], args: Sequence[str]) -> tuple[list[str], int] | None:
    """A rulebook does not say which options take a value, so a word after an option is tried both ways."""
    if not words:
        return [], 0
    progress: dict[int, list[str]] = {0: []}  # By how many words have matched, under some reading: their globs.
    for length, (before, arg) in enumerate(pairwise(["", *args[:_MAX_LEADING_WORDS]]), 1):
        if arg.startswith("-"):
            continue
        following = dict(progress) if before.startswith("-") and "=" not in before else {}
        for done, named in progress.items():
            if words[done] == _ANY_WORDS and done + 1 < len(words):
                following[done] = named
                done += 1
            if glob := matching(arg, words[done]):
                following[done + 1] = [*named, glob]
        if len(words) in following:
            return following[len(words)], length
        progress = following
    return None


def _has_option(entries: Sequence[str], args: Sequence[str]) -> bool:
    options = [arg for arg in args if arg.startswith("-")]
    for entry in entries if options else ():
        name, _, value = entry.partition(" ")
        if value:
            if any(matching(given, name) and matching(text, value) for given, text in _with_values(args)):
                return True
        elif any(matching(arg, name) or matching(arg.removesuffix("=true"), name) for arg in options):
            return True
    return False


def _with_values(args: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each option with what may be its value, as in `-o yaml`, `-o=yaml` and `-oyaml`."""
    for arg, following in pairwise([*args, ""]):
        if arg.startswith("-"):
            name, equals, value = arg.partition("=")
            yield name, value if equals else following
            yield arg[:2], arg[2:]


def _has_argument(entries: Sequence[str], args: Sequence[str]) -> bool:
    globs = [entry.lower() for entry in entries]
    if _AGENTS in globs:
        globs += (name for host in hosts.manifests() for name in (*host.programs, *host.commands))
    return any_matches((arg.lower() for arg in args), globs)


def _has_pattern(patterns: Sequence[str], text: str) -> bool:
    return any(compile_pattern(pattern, ignore_case=True).search(text) for pattern in patterns)


def _is_meant(rule: Rule, statement: str) -> bool:
    return _has_pattern(rule.with_statements, statement) and not _has_pattern(rule.unless_statements, statement)
