"""Lay out text for a terminal. It loads neither click nor rich, which would double the time of `burn status`."""

import os
import re
import sys
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from typing import Literal

from burnguard.text import plain

Style = Literal["", "bold", "dim", "green", "yellow", "red"]
Cell = tuple[str, Style]

USUAL_WIDTH = 80
_NARROWEST = 20
_CODES: dict[Style, str] = {"bold": "1", "dim": "2", "green": "32", "yellow": "33", "red": "1;31"}
_UNBROKEN_SPACE = "\0"  # `plain` leaves no such character in a text.


def terminal_width() -> int:
    if (columns := os.environ.get("COLUMNS", "")).isdecimal() and int(columns):
        return max(_NARROWEST, int(columns))
    with suppress(OSError, ValueError, AttributeError):
        return max(_NARROWEST, os.get_terminal_size(sys.stdout.fileno()).columns or USUAL_WIDTH)
    return USUAL_WIDTH


def paint(text: str, style: Style) -> str:
    if not (style and text) or os.environ.get("NO_COLOR"):
        return text
    has_colours = os.environ.get("FORCE_COLOR") or (sys.stdout.isatty() and os.environ.get("TERM") != "dumb")
    return f"\x1b[{_CODES[style]}m{text}\x1b[0m" if has_colours else text


def width_of(text: str) -> int:
    """The columns that a text takes. A Chinese character takes two, and a combining accent none."""
    if text.replace("…", "").isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)


def shorten(text: str, width: int) -> str:
    """Leave out the middle, since names that are alike often differ only at their ends."""
    if width_of(text) <= width:
        return text
    kept = min(width, len(text)) - 1
    while kept and width_of(short := f"{text[: kept // 2]}…{text[len(text) - (kept + 1) // 2 :]}") > width:
        kept -= 1
    return short if kept else "…"


def wrap(text: str, width: int, indent: str | None = None) -> list[str]:
    """Wrap a paragraph. A command in backticks stays on one line, and later lines hang under the first word."""
    text = plain(text)
    if width_of(text) <= width:
        return [text]
    import textwrap

    if indent is None:
        indent = " " * (len(text) - len(text.lstrip(" -")) or 2)

    def unbroken(command: re.Match[str]) -> str:
        return command[0].replace(" ", _UNBROKEN_SPACE) if len(indent + command[0]) < width else command[0]

    text = re.sub("`[^`]*`", unbroken, text)
    lines = textwrap.wrap(text, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
    return [line.replace(_UNBROKEN_SPACE, " ") for line in lines]


def column_widths(rows: Sequence[Sequence[Cell]]) -> list[int]:
    return [max(width_of(text) for text, _ in column) for column in zip(*rows, strict=True)]


def table_lines(headers: Sequence[str], rows: Iterable[Sequence[str]], *, right: Collection[int] = ()) -> list[str]:
    """A table of short cells, under bold headers. If it is too wide, its widest column is shortened."""
    cells: list[list[Cell]] = [[(text, "bold") for text in headers]]
    cells += ([(plain(text), "") for text in row] for row in rows)
    widths = column_widths(cells)
    while sum(widths) + 2 * (len(widths) - 1) > terminal_width() and max(widths) > _NARROWEST // 2:
        widths[widths.index(max(widths))] -= 1
    return [align(row, widths, right=right) for row in cells]


def align(row: Sequence[Cell], widths: Sequence[int], *, right: Collection[int] = (), gap: int = 2) -> str:
    """One line of a table. A cell that is too long for its column is shortened."""
    cells = []
    for column, ((text, style), width) in enumerate(zip(row, widths, strict=True)):
        text = shorten(text, width)
        padding = " " * (width - width_of(text))
        cells.append(padding + paint(text, style) if column in right else paint(text, style) + padding)
    return (" " * gap).join(cells).rstrip()
