"""The text that an edit tool or `apply_patch` would leave in a file."""

import re
from functools import partial

from burnguard.guards import files
from burnguard.guards.action import Replacement
from burnguard.guards.faults import FILE
from burnguard.guards.placeholders import UNKNOWN
from burnguard.guards.review import Review, contained
from burnguard.guards.workspace import MAX_FILE_BYTES

_MAX_SCANNED = 256 << 20  # Each replacement or hunk searches the file anew.
_MAX_FILES = 2000


def text_after_edit(replacements: tuple[Replacement, ...], text: str) -> str:
    """Hosts match the old text more loosely than this. Where it is not found, the new text is added at the end."""
    unplaced = [] if replacements else [""]
    for each in replacements:
        old, new = each.old.replace("\r\n", "\n"), each.new.replace("\r\n", "\n")
        affordable = len(text) * len(replacements) <= _MAX_SCANNED
        count = (text.count(old) if each.everywhere else int(old in text)) if old and affordable else 0
        if count and len(text) + count * len(new) <= 2 * MAX_FILE_BYTES:
            text = text.replace(old, new, count)
        elif old or text:
            unplaced.append(new)
        else:
            text = new
    return _with_unplaced(text, unplaced)


def patch(review: Review, text: str, cwd: str) -> None:
    sections = re.split(r"(?m)^[ \t]*+\*\*\* (Add|Update|Delete) File: *(.*)\n?", text.replace("\r\n", "\n"))[1:]
    if len(sections) > 3 * _MAX_FILES:
        review.flag("shell.unparsed", "apply_patch", final=True)
        return
    for verb, name, body in zip(sections[::3], sections[1::3], sections[2::3], strict=True):
        _patch_file(review, verb, name.strip(), body, cwd)


@contained(FILE)
def _patch_file(review: Review, verb: str, name: str, body: str, cwd: str) -> None:
    path = review.workspace.given_path(name, cwd)
    if verb == "Delete":
        files.remove(review, path)
    elif verb == "Add":
        files.write(review, path, "".join(line[1:] + "\n" for line in body.split("\n") if line.startswith("+")))
    elif moved := re.match(r"\s*\*\*\* Move to: *(.*)", body):
        files.remove(review, path, moved=True)
        target = review.workspace.given_path(moved[1].strip(), cwd)
        files.write(review, target, partial(_text_after_patch, body), moved_from=path)
    else:
        files.write(review, path, partial(_text_after_patch, body))


def _text_after_patch(body: str, text: str) -> str:
    hunks = re.split(r"(?m)^@@ ?(.*)\n", "@@\n" + body)[1:]
    text, position, unplaced = "\n" + text.removesuffix("\n") + "\n", 0, []
    affordable = len(text) * len(hunks) <= _MAX_SCANNED // 32
    for anchor, hunk in zip(hunks[::2], hunks[1::2], strict=True):
        lines = [line or " " for line in hunk.rstrip("\n").split("\n") if hunk and not line.startswith("***")]
        old, new = ("".join(line[1:] + "\n" for line in lines if line[0] in signs) for signs in (" -", " +"))
        start = -1
        if affordable:
            position = max(position, text.find(anchor.strip(), position) - 1)
            search = text.rfind if "*** End of File" in hunk else text.find
            start = search("\n" + old, position) if old else len(text) - 1
            if start < 0 and (loose := _find_ignoring_blanks(old, text, position)):
                start, old = loose
        if start < 0:
            unplaced.append("".join(line[1:] + "\n" for line in lines if line[0] == "+"))
        elif lines:
            text = text[: start + 1] + new + text[start + 1 + len(old) :]
            position = start + len(new) if old else position
    return _with_unplaced(text[1:], unplaced)


def _find_ignoring_blanks(old: str, text: str, position: int) -> tuple[int, str] | None:
    """Find `old` as apply_patch does, ignoring blanks around each line. Return its position and its real text."""
    lines = text[position:].split("\n")
    bare, wanted = ("\n".join(line.strip() for line in each) for each in (lines, old.split("\n")))
    if (at := bare.find("\n" + wanted)) < 0:
        return None
    first = bare.count("\n", 0, at) + 1
    found = lines[first : first + old.count("\n")]
    return position + len("\n".join(lines[:first])), "".join(line + "\n" for line in found)


def _with_unplaced(text: str, unplaced: list[str]) -> str:
    """Append new text whose place was not found, so that the rules still see it. UNKNOWN marks this as a guess."""
    if not unplaced:
        return text
    from textwrap import dedent

    return "\n".join([text, UNKNOWN, *map(dedent, unplaced)])
