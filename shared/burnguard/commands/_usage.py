"""What `burn usage` does, once its options are read. It does not load click, so that scripts can do without."""

from pathlib import Path

from burnguard.commands._history import progress_bar, warn
from burnguard.commands._output import print_json, print_lines
from burnguard.reports.all_usage import all_usage
from burnguard.reports.selection import EVERYTHING, Selection
from burnguard.reports.usage import Grouping, summarise
from burnguard.store.home import state_dir
from burnguard.text import plain


def run(by: Grouping = "day", selection: Selection = EVERYTHING, html: Path | None = None, *, as_json: bool) -> None:
    home = state_dir()
    with_projects = bool(html or selection.projects) or by in ("project", "branch", "session")
    with progress_bar() as progress:
        everything, warnings = all_usage(home, progress=progress, since=selection.start, with_projects=with_projects)
    report = summarise(everything, warnings, by, selection)
    if html:
        from burnguard.commands._usage_page import page_of_this_machine

        html.write_text(page_of_this_machine(home, everything, warnings, selection, by), encoding="utf-8")
    if as_json:
        print_json(report)
        return
    if html:
        print_lines([f"Wrote {plain(str(html))}"])
    else:
        from burnguard.commands._usage_view import show

        show(report)
    warn(report.warnings)
