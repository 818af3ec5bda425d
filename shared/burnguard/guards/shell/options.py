"""Sort another program's arguments into options and operands, knowing only some of its options."""

from collections.abc import Sequence
from functools import cache
from operator import itemgetter

_NAME = itemgetter(0)


@cache
def names(listed: str) -> tuple[str, ...]:
    """Split one of burn's own tables into words. The cache has no bound, so never pass an agent's text."""
    return tuple(listed.split())


@cache
def _as_set(listed: str) -> frozenset[str]:
    return frozenset(listed.split())


class Options:
    """A program's arguments, sorted. Each list of options is one string, with blanks between the names.

    `valued` lists the options that take a value. `attached` lists those that take one only in the same word, as in
    `sed -i.bak`. A long option in `valued` or `long` is also recognized when it is shortened. With `leading`, the first
    operand ends the options, as it does for `sudo`.
    """

    def __init__(
        self, args: Sequence[str], valued: str = "", *, long: str = "", attached: str = "", leading: bool = False
    ) -> None:
        self.given: list[tuple[str, str]] = []
        self.operands: list[str] = []
        self.after_dashes: list[str] = []
        takes_value = names(valued)
        rest = iter(args)
        for arg in rest:
            if arg == "--":
                self.after_dashes = list(rest)
                self.operands += self.after_dashes
            elif arg.startswith("--"):
                name, equals, value = arg.partition("=")
                if name not in (known := names(long) + takes_value):
                    name = next((full for full in known if full.startswith(name)), name)
                self.given.append((name, next(rest, "") if name in takes_value and not equals else value))
            elif arg.startswith("-") and arg != "-":
                for index, letter in enumerate(arg[1:64], 2):
                    name = "-" + letter
                    if name in takes_value or name in names(attached):
                        self.given.append((name, arg[index:] or (next(rest, "") if name in takes_value else "")))
                        break
                    self.given.append((name, ""))
            else:
                self.operands += [arg, *rest] if leading else [arg]

    def has(self, listed: str) -> bool:
        return not _as_set(listed).isdisjoint(map(_NAME, self.given)) if self.given else False

    def values(self, listed: str) -> list[str]:
        wanted = names(listed)
        return [value for name, value in self.given if name in wanted]
