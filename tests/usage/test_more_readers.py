"""The histories of Gemini CLI, OpenCode and Copilot CLI, against what the model server said that it served."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from burnguard import events as e
from burnguard.gateway import Gateway
from burnguard.policy import Policy
from burnguard.reports.past.events import read_history
from burnguard.reports.usage import usage
from burnguard.reports.why import why
from burnguard.usage.sessions import find_session, read_session
from tests.helpers import CAPTURES, burn, burn_json

COPILOT_SESSION = "dab3996e-1126-4319-8163-dd564088f42f"
SETS = sorted(
    (truth.parent.parent.name, truth.parent.name)
    for host in ("gemini", "opencode", "copilot")
    for truth in CAPTURES.glob(f"{host}/transcript*/truth.json")
)


def install(host, name="transcript"):
    """Put a capture where its host keeps it. Returns the requests that the host recorded."""
    source, home = CAPTURES / host / name, Path.home()
    if host == "gemini":
        shutil.copytree(source / "chats", home / ".gemini/tmp/project/chats")
    elif host == "copilot":
        shutil.copytree(source, home / ".copilot/session-state" / COPILOT_SESSION)
    else:
        database().parent.mkdir(parents=True)
        with closing(sqlite3.connect(database())) as db, db:
            db.execute("PRAGMA journal_mode = WAL")
            for table in ("session", "message", "part"):
                rows = [json.loads(line) for line in (source / f"{table}.rows.jsonl").read_text().splitlines()]
                db.execute(f"CREATE TABLE {table} ({', '.join(rows[0])})")
                db.executemany(f"INSERT INTO {table} VALUES ({', '.join(f':{key}' for key in rows[0])})", rows)
    return [each for each in json.loads((source / "truth.json").read_text())["requests"] if each["agent"] != "aux"]


def database():
    return Path.home() / ".local/share/opencode/opencode.db"


def total(requests, *agents):
    return sum(each["total"] for each in requests if each["agent"] in agents or not agents)


@pytest.mark.parametrize(("host", "name"), SETS)
def test_usage_and_replay_are_exact(home, host, name):
    requests = install(host, name)
    for _ in range(2):
        report = usage(home)
        assert (report.total.tokens, report.total.responses, report.warnings) == (total(requests), len(requests), [])
    assert report.total.cache_read == sum(each["cached"] for each in requests)
    assert report.total.output == sum(each["output"] + each["reasoning"] for each in requests)
    events = [event for _, event in read_history(Policy(), since=1).events]
    assert sum(event.tokens.total for event in events if isinstance(event, e.Usage)) == total(requests)
    assert sum(isinstance(event, e.Compaction) for event in events) == ("compacted" in name)
    depths = {"child": 1, "grand": 2}
    started = [event.depth or bool(event.parent) * 2 for event in events if isinstance(event, e.AgentStart)]
    assert started == sorted({depths[each["agent"]] for each in requests if each["agent"] in depths})


@pytest.mark.parametrize("host", ["gemini", "opencode", "copilot"])
def test_why_gives_each_agent_its_own_tokens(host):
    requests = install(host)
    session = read_session(find_session(), steps=True)
    report, _ = why(session, Policy(), [])
    assert (report.host, report.total.tokens) == (host, total(requests))
    assert [each.tokens for each in report.agents] == [
        *filter(None, (total(requests, it) for it in ("child", "grand")))
    ]
    assert {"bash", "run_shell_command"} & {tool.name for tool in report.tools}
    assert find_session(session.id[:14]) == find_session(session.id) == find_session()
    assert burn_json("pace")["session"] == session.id
    assert burn("replay", "--history").stdout


def test_a_fork_holds_only_what_it_spent_itself():
    requests = install("opencode", "transcript-forked")
    assert [each.tokens.total for each in read_session(find_session(str(database()))).responses] == [
        requests[-1]["total"]
    ]


def test_a_response_that_is_still_in_the_write_ahead_log_counts(home):
    before = total(install("opencode"))
    assert usage(home).total.tokens == before
    with closing(sqlite3.connect(database())) as db:
        with db:
            copy = (
                "SELECT id || 'x', session_id, time_created + 9, time_updated + 9, data FROM message LIMIT 1 OFFSET 1"
            )
            db.execute(f"INSERT INTO message {copy}")
        assert usage(home).total.tokens == before + 2022


def test_a_damaged_database_is_named_and_the_other_hosts_still_count(home):
    requests = install("gemini")
    database().parent.mkdir(parents=True)
    database().write_bytes(b"SQLite format 3\0" + bytes(range(256)) * 9)
    report = usage(home)
    assert report.total.tokens == total(requests)
    assert [str(database()) in warning for warning in report.warnings] == [True]


@pytest.mark.parametrize("host", ["gemini", "copilot"])
def test_a_bom_crlf_and_a_torn_line_lose_nothing_else(home, host):
    requests = install(host)
    for file in Path.home().rglob("*.jsonl"):
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n") + b'{"id":"a","type":"sess\n')
    report = usage(home, "session")
    assert ([row.tokens for row in report.rows], len(report.warnings)) == ([total(requests)], 1)


@pytest.mark.parametrize("host", ["gemini", "opencode", "copilot"])
def test_what_the_proxy_saw_too_counts_once_and_what_only_it_saw_counts(home, host):
    requests = install(host)
    responses = read_session(find_session()).responses
    seen = [(each.tokens, each.model, each.at) for each in responses] + [(e.Tokens(7), "", responses[0].at)]
    gateway = Gateway(home, lambda: responses[-1].at)
    for number, (tokens, model, at) in enumerate(reversed(seen)):
        gateway.record(e.Usage("proxy", tokens, 0, model, at, session="port-1", host=f"{host}-proxy", id=str(number)))
    assert usage(home).total.tokens == total(requests) + 7
