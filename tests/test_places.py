"""Servers that give every response one id: transcripts as the ledger, `why` and the hooks read them."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from burnguard.reports.usage import usage
from burnguard.usage.sessions import find_session, read_session
from tests.histories import START, Claude, Codex
from tests.hooking import Hooks

LONG, SHORT = "msg_" + "0" * 24, "msg_0"
SAME = {"input_tokens": 100, "cache_creation_input_tokens": 0, "cache_read_input_tokens": 2000}
RESULT = {"role": "user", "content": [{"tool_use_id": "t", "type": "tool_result", "content": "ok"}]}
TEXT = {"type": "text", "text": "a"}


def counted(home, *logs, host="claude"):
    """The tokens of each log's session, after checking that every reader agrees on them."""
    hooks = Hooks(host, home)
    for log in logs:
        hooks.event("Stop", session=log.session, transcript_path=str(log.path))
    by_hooks = [hooks.status(log.session).tokens for log in logs]
    in_ledger = {row.key: row.tokens for row in usage(home, "session").rows}
    whole = [sum(each.tokens.total for each in read_session(find_session(log.session)).responses) for log in logs]
    assert by_hooks == whole == [in_ledger[log.session] for log in logs]
    return by_hooks


def line(log, id=LONG, output=30, usage=SAME, stop_reason=None, **fields):
    log.wait(1)
    message = {"id": id, "model": log.model, "stop_reason": stop_reason, "usage": usage | {"output_tokens": output}}
    log.line("assistant", message=message, **fields)


def copy(source, target, lines=slice(None), **fields):
    for text in source.path.read_text().splitlines()[lines]:
        target.write(json.loads(text) | {"sessionId": target.session} | fields)


@pytest.mark.parametrize("id", [LONG, SHORT])
@pytest.mark.parametrize("figures", [{}, SAME], ids=["growing", "always the same"])
@pytest.mark.parametrize("live", [False, True])
def test_a_prompt_parts_two_responses_in_every_thread_and_session(home, id, figures, live):
    first, second = Claude("first"), Claude("second", at=START + 1)
    children = [first.child("a1"), first.child("a2")]
    for number, child in enumerate(children):
        child.wait(0.1 + number)
    for _ in range(3):
        for log in (first, second, *children):
            log.prompt()
            log.turn(TEXT, TEXT, id=id, **figures)
            if live:
                usage(home)
                Hooks("claude", home).event("Stop", session=log.session, transcript_path=str(log.path))
    assert counted(home, first, second) == [first.total + sum(child.total for child in children), second.total]


@pytest.mark.parametrize(
    ("before", "after", "responses"),
    [
        ({"requestRef": "a"}, {"requestRef": "a"}, 1),
        ({"requestRef": "a"}, {"requestRef": "b"}, 2),
        ({"requestId": "a", "id": SHORT}, {"requestId": "a", "id": SHORT}, 1),
        ({"requestId": "a"}, {"requestId": "b"}, 2),
        ({}, {}, 1),
        ({}, {"usage": SAME | {"input_tokens": 90, "cache_read_input_tokens": 2011}}, 2),
        ({"id": SHORT}, {"id": SHORT}, 2),
    ],
)
def test_a_tools_result_may_come_in_the_middle_of_a_response(home, before, after, responses):
    log = Claude()
    line(log, **before)
    log.line("user", message=RESULT)
    line(log, **after)
    assert counted(home, log)[0] // 2130 == responses


def test_lines_in_a_row_are_one_response_even_if_the_input_was_first_a_guess(home):
    log = Claude()
    line(log, output=1, usage={"input_tokens": 7})
    line(log, stop_reason="end_turn")
    assert counted(home, log) == [2130]


@pytest.mark.parametrize("references", [False, True])
@pytest.mark.parametrize("marked", [False, True])
def test_forks_and_resumes_count_once(home, references, marked):
    old, new = Claude("old"), Claude("new", at=START + 3_600_000)
    for number, log in enumerate([old, old, old, new, new]):
        if number == 3:
            copy(old, new, **{"requestSessionId": "old"} if marked else {})
        log.prompt()
        for output in (1, 30):
            line(log, output=output, **{"requestRef": f"ref{number}"} if references else {})
    fork = old.child("fork")
    copy(old, fork, slice(-1, None))  # A forked sub-agent begins with the last line of its parent's response.
    fork.line("user", message=RESULT)
    line(fork, usage=SAME | {"input_tokens": 200}, **{"requestRef": "own"} if references else {})
    assert counted(home, old, new) == [3 * 2130 + 2230, 2 * 2130]


def test_copies_stay_with_the_session_that_the_hooks_counted_them_for(home):
    hooks, old, new = Hooks("claude", home), Claude("old"), Claude("new", at=START + 60_000)
    old.turn()
    hooks.event("Stop", session="old", transcript_path=str(old.path))
    copy(old, new)
    new.turn()
    old.wait(3600)
    old.turn()
    for log in (new, old):
        hooks.event("Stop", session=log.session, transcript_path=str(log.path))
    assert [hooks.status(log.session).tokens for log in (old, new)] == [old.total, new.total]


@pytest.mark.parametrize("turn_totals", [False, True])
def test_codex(home, turn_totals):
    root, other = Codex(), Codex("t3", at=START + 7)
    child = Codex("t2", parent=root, at=START + 3)
    for log in (root, child, other):
        for number in range(1, 4):
            log.wait(1)
            record = {"response_id": LONG, "thread_id": log.id, "usage": {"input_tokens": 90, "output_tokens": 10}}
            so_far = {"turn_id": f"turn of {log.id}", "turn_token_usage": {"input_tokens": 90 * number}}
            for _ in range(2):
                log.line("token_usage_record", record | (so_far if turn_totals else {}))
    assert counted(home, root, other, host="codex") == [600, 300]


def test_a_ledger_of_the_first_release_is_corrected_where_the_transcripts_exist(home):
    sample = Path(__file__).parent / "faults" / "version-1" / "one-id"
    shutil.copytree(sample / "projects", Path.home() / ".claude" / "projects")
    home.mkdir()
    shutil.copy(sample / "history.sqlite", home)
    with closing(sqlite3.connect(home / "history.sqlite")) as db, db:  # It names each transcript by its whole path.
        for (path,) in db.execute("SELECT path FROM files").fetchall():
            here = bytes(Path.home() / ".claude") + path[path.index(b"/projects/") :]
            db.execute("UPDATE files SET path = ? WHERE path = ?", (here, path))
    truth = json.loads((sample / "truth.json").read_text())
    for _ in range(2):
        assert {row.key: row.tokens for row in usage(home, "session").rows} == truth
