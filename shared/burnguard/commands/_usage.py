"""What `burn usage` does, once its options are read. It does not load click, so that scripts can do without."""

import gc
import sys
from pathlib import Path

from burnguard.commands._history import progress_bar, warn
from burnguard.commands._output import print_json, print_lines
from burnguard.reports.all_usage import all_usage
from burnguard.reports.selection import EVERYTHING, Selection
from burnguard.reports.usage import Grouping, summarise
from burnguard.store import last_answer
from burnguard.store.home import state_dir
from burnguard.text import plain
from burnguard.usage.unread import GAPS


def run(by: Grouping = "day", selection: Selection = EVERYTHING, html: Path | None = None, *, as_json: bool) -> None:
    gc.disable()  # Nothing here makes reference cycles, and looking for them would take a tenth of the time.
    home = state_dir()
    with progress_bar() as progress, last_answer.watching() as sources:
        everything, warnings = all_usage(home, progress=progress, since=selection.start)
    report = summarise(everything, warnings, by, selection)
    if html:
        from burnguard.commands._usage_page import page_of_this_machine

        html.write_text(page_of_this_machine(home, everything, warnings, selection, by), encoding="utf-8")
    if as_json:
        printed = print_json(report)
        # Any other warning may be of an error that passes.
        if _depends_only_on_files(by) and all(warning.endswith(GAPS) for warning in report.warnings):
            last_answer.save(home, sources, printed)
        return
    if html:
        print_lines([f"Wrote {plain(str(html))}"])
    else:
        from burnguard.commands._usage_view import show

        show(report)
    warn(report.warnings)


def _depends_only_on_files(by: Grouping) -> bool:
    """Windows depend on the time, and projects on repositories that nothing watches."""
    options = {word.partition("=")[0] for word in sys.argv[1:] if word.startswith("-")}
    is_plain = options <= {"--json", "--by", "--since", "--until", "--host", "--model"}
    return is_plain and by in ("day", "week", "month", "model", "host")
