"""What `burn undo` shows: the saves, a plan, and its differences."""

import difflib
import os
import stat
from collections.abc import Iterable, Sequence

import click

from burnguard.commands._common import console, table
from burnguard.guards import secrets
from burnguard.guards.paths import relative_path, root_of
from burnguard.guards.workspace import MAX_FILE_BYTES, is_link
from burnguard.report_base import Report
from burnguard.reports.common import local_time, short_time
from burnguard.text import plain, plural
from burnguard.undo import checkouts, choose, wording
from burnguard.undo.folder import Entry
from burnguard.undo.plan import FileStep, Plan, Project, RefStep
from burnguard.undo.record import STASH, Save, full_path
from burnguard.undo.store import Unreadable

_MAX_ROWS = 30
_STATES = {
    "missing": "missing now",
    "emptied": "empty now",
    "reverted": "its changes are gone",
    "committed": "replaces a later commit's version",
    "newer": "OVERWRITES newer work",
}


class ListedSave(Report):
    id: str
    at: str
    cause: str
    program: str = ""
    worktree: str | None = None  # If it is not this one.
    summary: str = ""
    files: list[str] = []
    refs: list[str] = []
    left_out: list[dict[str, str]] = []
    left_out_count: int = 0
    error: str | None = None


def listed_saves(project: Project, entries: Iterable[Entry], paths: Sequence[str]) -> list[ListedSave]:
    listed = []
    for entry in entries:
        try:
            save = project.store.read(entry)
        except Unreadable as error:
            listed.append(ListedSave(entry.id, local_time(entry.at), entry.kind, error=plain(str(error))))
            continue
        if not paths or any(choose.holds(project, save, path) for path in paths):
            listed.append(_listed(project, entry, save))
    return listed


def _listed(project: Project, entry: Entry, save: Save) -> ListedSave:
    tops = [project.checkout(each).top for each in save.checkouts]
    files = [
        full_path(f.path, top)
        for each, top in zip(save.checkouts, tops, strict=True)
        for f in (*each.files, *each.staged)
    ]
    elsewhere = [top for top in tops if project.worktree_of(top) != project.top]
    return ListedSave(
        entry.id,
        local_time(entry.at),
        entry.kind,
        save.program,
        _shown(project, elsewhere[0]) if elsewhere else None,
        plain(wording.save(save)),
        sorted({_shown(project, path) for path in files}),
        [
            plain(_ref_name(os.fsdecode(ref.name), ref.commit, os.fsdecode(ref.message)))
            for each in save.checkouts
            for ref in each.refs
        ],
        [
            {"path": _shown(project, full_path(path, project.store.repository)), "reason": why}
            for path, why in save.left_out
        ],
        save.left_out_count,
    )


def show_saves(saves: Sequence[ListedSave], *, in_full: bool) -> None:
    if not saves:
        click.echo("Nothing has been saved here.")
        return
    rows = ([each.id, short_time(each.at)[5:], _occasion(each.cause, each.program), _holds(each)] for each in saves)
    console().print(table(["Id", "When", "Saved", "Holds"], rows))
    for each in saves if in_full else ():
        for line in (
            *each.files,
            *each.refs,
            *(f"not saved: {out['path']} ({out['reason']})" for out in each.left_out),
        ):
            click.echo(f"  {line}")


def _holds(listed: ListedSave) -> str:
    if listed.error:
        return listed.error.removeprefix(f"save {listed.id} ")
    left_out = f"; {listed.left_out_count:,} left out" if listed.left_out_count else ""
    return listed.summary + (f" in {listed.worktree}" if listed.worktree else "") + left_out


def _occasion(cause: str, program: str) -> str:
    return "at a prompt" if cause == "prompt" else f"before {program}".rstrip()


def show_plan(project: Project, plan: Plan, now: int) -> None:
    made = (
        f"Save {plan.entry.id} was made {_ago(now - plan.entry.at)}, {_occasion(plan.entry.kind, plan.save.program)}."
    )
    if plan.is_empty():
        click.echo(plain(made if plan.blocked else f"{made} All of it is in place."))
    else:
        click.echo(plain(f"{made} It would bring back:"))
    steps = sorted(plan.files(), key=lambda step: step.state != "newer")
    rows = [(_shown(project, step.path), _STATES[step.state]) for step in steps]
    newer = sum(step.state == "newer" for step in steps)
    if hidden := len(rows[max(newer, _MAX_ROWS) :]):  # Whatever would be overwritten is shown.
        rows[-hidden:] = [(f"and {plural(hidden, 'more file')}", f"see burn undo --list {plan.entry.id}")]
    for part in plan.checkouts:
        rows += (
            (_shown(project, step.path), "its staged version" + ", OVER a newer one" * (step.state == "newer"))
            for step in part.staged
        )
        if part.committed:
            names = _shown(project, part.committed[0]), plural(len(part.committed), "committed file")
            rows.append((names[len(part.committed) > 1], "missing now; from git"))
        rows += map(_ref_row, part.refs)
        if part.saved.linked and not part.now.exists and (part.files or part.committed):
            rows.append((f"worktree {_shown(project, part.now.top)}", "removed"))
    _show_rows(rows)
    if 0 < newer < len(steps):
        click.echo(f"To bring back only some files: burn undo {plan.entry.id} PATH...")
    if plan.blocked:
        click.echo("This cannot come back until you clear the way:")
        _show_rows([(_shown(project, path), reason) for path, reason in plan.blocked])
    if plan.save.left_out:
        path, reason = plan.save.left_out[0]
        more = f" and {plan.save.left_out_count - 1:,} more" if plan.save.left_out_count > 1 else ""
        click.echo(f"It does not hold {_shown(project, full_path(path, project.store.repository))}{more} ({reason}).")


def _ref_row(step: RefStep) -> tuple[str, str]:
    name = plain(_ref_name(step.name, step.commit, step.message))
    if step.name == step.old_name:
        return name, "dropped" if step.name == STASH else "deleted"
    owner = step.old_name.removeprefix("refs/heads/")
    return name, plain(f"new, with the commits that {owner} lost" if owner else "new, with commits that no branch has")


def _ref_name(name: str, commit: str, message: str) -> str:
    if name == STASH:
        return f'stash "{message[:40]}"'
    return name.replace("refs/heads/", "branch ", 1).replace("refs/tags/", "tag ", 1) or f"commit {commit[:8]}"


def _show_rows(rows: Sequence[tuple[str, str]]) -> None:
    width = min(max((len(name) for name, _ in rows), default=0), 40)
    for name, remark in rows:
        click.echo(f"  {name:<{width}}  {click.style(remark, fg='yellow') if 'OVER' in remark else remark}")


def show_diff(project: Project, plan: Plan) -> None:
    """From each file as it is now to the saved one."""
    home = checkouts.home_of(project.env)
    for part in plan.checkouts:
        for step in (*part.files, *part.staged):
            if stat.S_ISDIR(step.file.mode):
                continue
            name = _shown(project, step.path)
            saved = f"{name} (saved{', staged' if step in part.staged else ''})"
            click.secho(f"\n--- {name} (now)\n+++ {saved}", bold=True)
            # A nested repository's settings may hold a token.
            is_secret = secrets.secret(step.path, home) or "/.git/" in step.path
            for line in ["It may hold secrets, so it is not shown."] if is_secret else _differences(project, step):
                text = "\t".join(map(plain, line.removesuffix("\n").split("\t")))
                click.secho(text, fg={"+": "green", "-": "red", "@": "cyan"}.get(line[0]))


def _differences(project: Project, step: FileStep) -> list[str]:
    path, file = step.path, step.file
    if max(file.size, os.lstat(path).st_size if os.path.lexists(path) else 0) > MAX_FILE_BYTES:
        return ["It is too large to compare."]
    saved, present = b"".join(project.store.get_each(file.chunks)), b""
    if is_link(path):
        present = os.fsencode(os.readlink(path))
    elif os.path.isfile(path) and not checkouts.non_folder_above(path, root_of(path)):
        with open(path, "rb") as opened:
            present = opened.read()
    if saved == present:
        return ["Only its mode differs." if os.path.lexists(path) else "It is empty."]
    if b"\0" in saved or b"\0" in present:
        return ["It is binary."]
    before, after = ([line.decode(errors="replace") for line in text.splitlines(True)] for text in (present, saved))
    return list(difflib.unified_diff(before, after))[2:]


def _shown(project: Project, path: str) -> str:
    return plain(relative_path(path, project.folder))


def _ago(ms: int) -> str:
    for size, unit in ((86_400_000, "day"), (3_600_000, "hour"), (60_000, "minute")):
        if ms >= size:
            return f"{plural(ms // size, unit)} ago"
    return "just now"
