"""Work out what a simple sed script makes of a text: `s`, `d`, `a`, `i` and `c`, with the usual addresses."""

import re
from dataclasses import dataclass
from typing import Any

import re2  # type: ignore[import-untyped]

_MAX_CHARACTERS = 256 << 10
_MAX_COMMANDS = 20
_MAX_SCRIPT = 4096
_STEP = 16  # What one search counts as, in characters of the room that a run has.
_ADDRESS = r"\d+|\$|/(?:[^/\\\n]|\\.)*+/"
_START = rf"[\s;]*(?:({_ADDRESS})(?:,({_ADDRESS}))?)?\s*"
_SUBSTITUTE = r"s([^\\\n])((?:(?!\1)[^\\\n]|\\.)*+)\1((?:(?!\1)[^\\\n]|\\.)*+)\1(g?)[ \t]*(?=[;\n]|\Z)"
_WITH_TEXT = r"([aic])[ \t]*(?:\\\n?)?((?:[^\\\n]|\\.)*+)"
_PIECE = r"\[\^?\]?(?:\[:\w+:\]|[^]])*+\]|\\?."


class Unsupported(Exception):
    pass


@dataclass
class _Command:
    first: str | None
    last: str | None
    verb: str
    text: str = ""
    pattern: str = ""
    everywhere: bool = False
    is_in_range: bool = False


def result(script: str, text: str, *, extended: bool) -> str | None:
    """None if the script does more than this follows."""
    if len(text) > _MAX_CHARACTERS or len(script) > _MAX_SCRIPT:
        return None
    try:
        return _Run(_parse(script), extended).on(text)
    except (Unsupported, re2.error, IndexError, UnicodeError):  # IndexError is for a group that is not there.
        return None


def _parse(script: str) -> list[_Command]:
    commands: list[_Command] = []
    while script.strip(" \t\n;"):
        start = re.match(_START, script)
        assert start
        script = script[start.end() :]
        if found := re.match(_SUBSTITUTE, script, re.DOTALL):
            pattern = found[2].replace(f"\\{found[1]}", "\0").replace("\0", f"[{found[1]}]")
            if not pattern and (address := start[2] or start[1] or "").startswith("/"):  # It stands for the address's.
                pattern = address[1:-1]
            commands.append(_Command(start[1], start[2], "s", found[3], pattern, bool(found[4])))
        elif found := re.match(_WITH_TEXT, script, re.DOTALL):
            commands.append(_Command(start[1], start[2], found[1], re.sub(r"(?s)\\(.)", _unescaped, found[2])))
        elif found := re.match(r"d[ \t]*(?=[;\n]|\Z)", script):
            commands.append(_Command(start[1], start[2], "d"))
        if not found or len(commands) > _MAX_COMMANDS or (commands[-1].verb == "c" and start[2]):
            raise Unsupported
        commands[-1].is_in_range = start[1] == "0"
        script = script[found.end() :]
    return commands


def _unescaped(escape: re.Match[str]) -> str:
    return {"n": "\n", "t": "\t"}.get(escape[1], escape[1])


class _Run:
    def __init__(self, commands: list[_Command], extended: bool) -> None:
        self._commands, self._extended = commands, extended
        self._patterns: dict[str, Any] = {}
        self._room = 2 * _MAX_CHARACTERS

    def on(self, text: str) -> str:
        lines, output = text.removesuffix("\n").split("\n") if text else [], list[str]()
        for number, line in enumerate(lines, 1):
            self._spend(_STEP * len(self._commands))
            before, kept, after = [], [line], []
            for command in self._commands:
                if not kept or not self._applies(command, kept[0], number, len(lines)):
                    continue
                self._spend(len(command.text))
                match command.verb:
                    case "s":
                        kept = [self._substituted(command, kept[0])]
                    case "a":
                        after.append(command.text)
                    case "i":
                        before.append(command.text)
                    case _:
                        before, kept = before + [command.text] * (command.verb == "c"), []
            output += (*before, *kept, *after)
        return "\n".join(output) + "\n" * (bool(output) and text.endswith("\n"))

    def _applies(self, command: _Command, line: str, number: int, count: int) -> bool:
        def matches(address: str) -> bool:
            if address.startswith("/"):
                return self._compiled(address[1:-1]).search(line) is not None
            return number == (count if address == "$" else int(address))

        if command.first is None or command.last is None:
            return command.first is None or matches(command.first)
        if command.is_in_range:
            command.is_in_range = not matches(command.last)
            return True
        if not matches(command.first):
            return False
        command.is_in_range = not command.last.isdecimal() or number < int(command.last)
        return True

    def _substituted(self, command: _Command, line: str) -> str:
        def replacement(found: Any) -> str:
            def part(piece: re.Match[str]) -> str:
                if piece[0] == "&" or piece[1].isdecimal():
                    text = str(found.group(int(piece[1] or 0)) or "")
                    self._spend(len(text))
                    return text
                if piece[1] in "ULulE":
                    raise Unsupported
                return _unescaped(piece)

            self._spend(len(command.text) + _STEP)
            return re.sub(r"(?s)&|\\(.)", part, command.text)

        return str(self._compiled(command.pattern).sub(replacement, line, count=0 if command.everywhere else 1))

    def _spend(self, characters: int) -> None:
        self._room -= characters
        if self._room < 0:
            raise Unsupported

    def _compiled(self, pattern: str) -> Any:
        if not pattern:
            raise Unsupported
        if pattern not in self._patterns:
            options = re2.Options()  # The pattern is the agent's, and RE2's time is linear whatever it is.
            options.log_errors, options.longest_match, options.max_mem = False, True, 1 << 18
            self._patterns[pattern] = re2.compile(re.sub(_PIECE, self._piece, pattern), options)
        return self._patterns[pattern]

    def _piece(self, found: re.Match[str]) -> str:
        """One piece of a POSIX pattern, as RE2 spells it."""
        piece = found[0]
        if piece.startswith("["):
            return piece.replace("\\", "\\\\").replace("\\\\t", "\\t").replace("\\\\n", "\\n")
        if piece in ("\\<", "\\>"):
            return "\\b"
        if not self._extended and piece[-1] in "(){}+?|":  # In a basic pattern, the backslash makes these special.
            return piece[1] if len(piece) == 2 else f"\\{piece}"
        return piece
