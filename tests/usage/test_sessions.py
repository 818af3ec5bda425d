import os

import pytest

from burnguard.errors import BurnError
from burnguard.usage.sessions import find_session, read_session
from tests.histories import CAPTURED, VARIABLES, Claude, Codex, captured


@pytest.fixture
def logs():
    logs = {"abc": Claude("abc"), "abcd": Claude("abcd"), "t-root": Codex("t-root")}
    logs["t-child"] = Codex("t-child", parent=logs["t-root"])
    logs["agent"] = logs["abcd"].child("a1")
    for age, log in enumerate(logs.values()):
        log.turn()
        os.utime(log.path, (age + 1, age + 1))
    return logs


@pytest.mark.parametrize(
    ("name", "env", "root"),
    [
        ("abc", {}, "abc"),
        ("t-", {}, "t-root"),
        ("t-child", {}, "t-root"),
        ("", {}, "abcd"),
        ("", {"CLAUDE_CODE_SESSION_ID": "abc"}, "abc"),
        ("", {"CODEX_SESSION_ID": "t-root"}, "t-root"),
        ("", {"CODEX_SESSION_ID": "gone"}, "abcd"),
    ],
)
def test_finding_by_name(logs, name, env, root):
    assert find_session(name, env).path == str(logs[root].path)


@pytest.mark.parametrize(("name", "host", "root"), [("agent", "claude", "abcd"), ("t-child", "codex", "t-root")])
def test_finding_by_path(logs, name, host, root):
    assert find_session(str(logs[name].path)) == (host, str(logs[root].path))


@pytest.mark.parametrize(
    ("name", "says"),
    [
        ("ab", "any of abc, abcd"),
        ("zz", "no transcript"),
        ("/no/such.jsonl", "No such"),
        ("/", "regular"),
        (__file__, "not a transcript"),
    ],
)
def test_names_that_find_nothing(logs, name, says):
    with pytest.raises(BurnError, match=says):
        find_session(name)


@pytest.mark.parametrize("truth", CAPTURED, ids=lambda path: "-".join(path.parts[-4:-1:2]))
def test_captured_sessions(truth):
    host, recorded, sessions = captured(truth)
    read = [read_session(find_session(id, {VARIABLES[host]: str(truth.parent)}), steps=True) for id in sessions]
    assert sum(response.tokens.total for session in read for response in session.responses) == recorded
    assert [{response.agent for response in session.responses} for session in read] == [*map(set, sessions.values())]


def test_a_resumed_session_leaves_out_what_it_copied():
    old = Claude("old")
    old.turn()
    old.turn()
    new = Claude("new", at=old.at)
    new.append(old.path.read_bytes().splitlines(keepends=True)[1])
    new.turn()
    for log in (old, new):
        assert sum(r.tokens.total for r in read_session(find_session(log.session)).responses) == log.total
