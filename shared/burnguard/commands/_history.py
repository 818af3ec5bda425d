"""What the commands that read transcripts share. `burn status` uses it too, so it does not load click."""

import re
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import date, timedelta
from typing import TYPE_CHECKING

from burnguard.text import plain

if TYPE_CHECKING:
    from burnguard.usage.transcripts import Progress

_QUIET_SECONDS = 0.4


def day(text: str) -> date:
    """An option type: a date, `today`, `yesterday`, or so many days or weeks ago."""
    text = {"today": "0d", "yesterday": "1d"}.get(text, text)
    if ago := re.fullmatch(r"(\d{1,4})([dw])", text):
        return date.today() - timedelta(days=int(ago[1]) * (7 if ago[2] == "w" else 1))
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise ValueError(f"{text!r} is not a day such as 2026-09-30, today or 7d") from None


@contextmanager
def progress_bar(title: str = "Reading transcripts") -> Iterator["Progress | None"]:
    """A bar on a terminal, which appears only if the work takes more than a moment."""
    if not sys.stderr.isatty():
        yield None
        return
    due, bar = time.monotonic() + _QUIET_SECONDS, None

    def report(done: int, size: int) -> None:
        nonlocal due, bar
        if time.monotonic() < due:
            return
        if bar is None:
            from rich.console import Console
            from rich.progress import Progress

            bar = stack.enter_context(Progress(console=Console(stderr=True), transient=True, auto_refresh=False))
            bar.add_task(title)
        bar.update(bar.task_ids[0], completed=done, total=size, refresh=True)
        due = time.monotonic() + 0.1

    with ExitStack() as stack:
        yield report


def warn(warnings: list[str]) -> None:
    for warning in warnings:
        print(f"Warning: {plain(warning)}", file=sys.stderr)
