import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from burnguard.events import Tokens, Usage
from burnguard.gateway import Gateway
from burnguard.store import unrecorded
from tests.helpers import burn, wait_until, write_policy
from tests.histories import Claude, Codex
from tests.usage.test_older_histories import compress, install

pytestmark = pytest.mark.slow


def ask(*options, **env):
    """The total, and whether it was the saved one."""
    done = burn("usage", "--json", *options, PYTHONPROFILEIMPORTTIME="1", **env)
    return json.loads(done.stdout)["total"], "msgspec" not in done.stderr


def call(id):
    return Usage("api", Tokens(9), 5, session="mine", host="sdk", id=id)


def test_every_kind_of_change_is_seen(home):
    claude, codex, opencode = Claude(), Codex(), Path.home() / ".local/share/opencode/opencode.db"
    claude.turn()
    (claude.path.parents[1] / "empty").mkdir()
    install("opencode-reasoning-inside-output")

    def change_opencode():
        with closing(sqlite3.connect(opencode)) as db, db:
            db.execute("UPDATE message SET id = id || 'x', time_updated = time_updated + 1")

    def lose_history():
        claude.path.unlink()
        (home / "history.sqlite").unlink()

    changes = {
        "an append": claude.turn,
        "a transcript in an empty folder": lambda: Claude("s2", project="empty").turn(),
        "a sub-agent": lambda: claude.child("kid").turn(),
        "a compressed rollout": lambda: (codex.turn(), compress(codex.path)),
        "a host's first use": lambda: install("gemini-single-json"),
        "a database": change_opencode,
        "a price": lambda: write_policy(home, prices={"claude-opus-5": {"input": 1, "output": 1}}),
        "a journal": lambda: Gateway(home).record(call("1")),
        "a record": lambda: Gateway(home).record(call("2")),
        "a call that waits to be recorded": lambda: unrecorded.save(home, [call("3")]),
        "a deleted ledger": lose_history,
    }
    before, _ = ask()
    for name, change in changes.items():
        wait_until(lambda before=before: ask() == (before, True))
        change()
        after, was_saved = ask()
        assert after != before and not was_saved, name
        before = after


def test_it_answers_only_the_same_question_and_only_while_it_is_whole(home, tmp_path):
    Claude().turn()
    Claude("s2", folder=tmp_path).turn()
    total, _ = ask()
    assert ask("--host", "codex")[0]["tokens"] == 0
    wait_until(lambda: ask() == (total, True))
    saved = home / "cache" / "answer"
    saved.write_bytes(saved.read_bytes().replace(b"10050", b"10051"))
    assert ask() == (total, False)
    assert ask(CLAUDE_CONFIG_DIR=str(tmp_path))[0]["responses"] == 2
    assert [ask("--by", "window")[1] for _ in range(2)] == [False, False]
