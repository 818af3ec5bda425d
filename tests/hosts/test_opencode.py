"""OpenCode 2's tables, alone and beside those of version 1, and what is particular to Kilo CLI."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from burnguard.proxy.callers import Callers
from burnguard.reports.usage import usage
from tests.helpers import burn_json
from tests.usage.test_older_histories import install

LATER = 1_800_000_000_000
USED = {"input": 1, "output": 2, "reasoning": 3, "cache": {"read": 4, "write": 5}}
MODEL = {"id": "claude-sonnet-4-6", "providerID": "anthropic"}


def database():
    return closing(sqlite3.connect(Path.home() / ".local/share/opencode/opencode.db", isolation_level=None))


def add(db, session, id, type, at=LATER, **data):
    (seq,) = db.execute("SELECT count(*) FROM session_message").fetchone()
    row = (id, session, type, seq, at, at, json.dumps({"time": {"created": at}, **data}))
    db.execute("INSERT INTO session_message VALUES (?, ?, ?, ?, ?, ?, ?)", row)


def test_an_upgraded_database_counts_each_message_once_whichever_version_goes_on(home):
    before = install("opencode-reasoning-inside-output")["tokens"]
    assert usage(home).total.tokens == before
    with database() as db:
        db.execute("CREATE TABLE session_v2 AS SELECT * FROM session")
        db.execute("CREATE TABLE session_message (id, session_id, type, seq, time_created, time_updated, data)")
        for id, session, at, data in db.execute("SELECT id, session_id, time_created, data FROM message").fetchall():
            add(db, session, id, "assistant", at, model=MODEL, tokens=json.loads(data)["tokens"] | {"total": None})
        add(db, session, "msg_note", "system", text="Some tools have other names now.")
        assert usage(home).total.tokens == before
        add(db, session, "msg_new", "assistant", model=MODEL, tokens=USED)
        assert usage(home).total.tokens == before + 15
        old = {"role": "assistant", "time": {"created": LATER + 1}, "tokens": USED | {"total": 15}}
        columns = "id, session_id, time_created, time_updated, data"
        db.execute(
            f"INSERT INTO message ({columns}) VALUES ('msg_old', ?, ?, ?, ?)", (session, LATER, LATER, json.dumps(old))
        )
    assert (usage(home).total.tokens, usage(home).warnings) == (before + 30, [])


def test_compactions_count_and_unfinished_responses_and_a_forks_copies_do_not(home):
    truth = install("opencode-v2")
    call = {
        "type": "tool",
        "id": "c",
        "name": "shell",
        "state": {"input": {"command": "ls"}, "content": [{"text": "a"}]},
    }
    with database() as db:
        add(db, "ses_one", "msg_a", "compaction", status="failed", tokens=USED)  # It names no model.
        add(db, "ses_one", "msg_b", "assistant", model=MODEL, tokens=USED, content=[{"type": "text"}, call])
        add(db, "ses_one", "msg_c", "assistant", model=MODEL, tokens=USED | {"input": 100})
        add(db, "ses_one", "msg_d", "assistant", model=MODEL, content=[])
        db.execute("INSERT INTO session_v2 VALUES ('ses_fork', NULL, 'ses_one', '/', '', '2.2.5', ?, 0)", (LATER + 1,))
        add(db, "ses_fork", "msg_copy", "assistant", model=MODEL, tokens=USED)
    report = usage(home)
    assert (report.total.tokens, report.total.assumed_usd, report.warnings) == (truth["tokens"] + 144, 0, [])
    assert [tool["name"] for tool in burn_json("why", "ses_one")["tools"]] == ["shell"]


def test_kilos_request_for_a_title_is_no_session_of_its_own():
    headers = {"user-agent": "Kilo-Code/7.7.7", "x-session-id": "title-ses_1"}
    caller = Callers().identify(headers, "")
    assert (caller.client, caller.session) == ("kilo", "ses_1")
