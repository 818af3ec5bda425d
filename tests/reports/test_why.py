import pytest
from hypothesis import given
from hypothesis import strategies as st

from burnguard.policy import Policy
from burnguard.reports.common import whole_usd
from burnguard.reports.why import why
from burnguard.usage.prices import price_of
from burnguard.usage.sessions import find_session, read_session
from tests.histories import Claude, Codex

TEXT = "word" * 20_000  # 20,000 tokens.


def explain(log):
    session = read_session(find_session(str(log.path)), steps=True)
    report, turns = why(session, Policy(), [])
    for turn in turns:
        assert sum(turn.tokens) == turn.response.tokens.total
        assert sum(turn.nanos) == (price_of(turn.response, Policy()).nanos or 0)
        assert min(turn.tokens) >= 0
    assert sum(bucket.tokens for bucket in report.buckets) == sum(r.tokens.total for r in session.responses)
    for whole, parts in [(report.total, report.breakdown), *((g, g.parts) for g in report.breakdown if g.parts)]:
        assert sum(part.tokens for part in parts) == whole.tokens
        assert sum(round(1e9 * whole_usd(part)) for part in parts) == round(1e9 * whole_usd(whole))
        assert all(part.tokens >= 0 and whole_usd(part) >= 0 and (part.tokens or part.usd) for part in parts)
    return report, {bucket.name: bucket.tokens for bucket in report.buckets}


def rereads(log):
    for _ in range(3):
        log.tool("Read", TEXT, file_path="/a.py")


def reads_after_edits(log):
    for _ in range(3):
        log.tool("Read", TEXT, file_path="/a b.py")
        log.tool("Edit", "", file_path="/a b.py")


def reads_of_other_parts(log):
    for offset in range(3):
        log.tool("Read", TEXT, file_path="/a.py", offset=offset)


def cats(log):
    for _ in range(2):
        log.tool("Bash", TEXT, command="cat src/a.py")


def lost_cache(log):
    log.prompt(TEXT * 10)
    log.turn()
    log.wait(4000)
    log.turn(miss=True)


def fan_out(log):
    for agent in "ab":
        log.child(agent).turn()


def unexplained(log):
    log.added += 70_000


def long_talk(log):
    log.prompt(TEXT)
    for _ in range(10):
        log.turn(output=0)


def image(log):
    log.turn({"type": "tool_use", "id": "t", "name": "Read", "input": {}})
    picture = [{"type": "image", "source": {"data": TEXT * 10}}]
    log.line("user", message={"content": [{"type": "tool_result", "tool_use_id": "t", "content": picture}]})
    log.added += 1500
    log.prompt(TEXT)


@pytest.mark.parametrize(
    ("cause", "expected"),
    [
        (lambda log: None, {}),
        (rereads, {"toolOutput": 20_000, "rereads": 40_000, "history": 60_000}),
        (reads_after_edits, {"toolOutput": 60_000, "history": 180_000}),
        (reads_of_other_parts, {"toolOutput": 60_000, "history": 60_000}),
        (cats, {"toolOutput": 20_000, "rereads": 20_000, "history": 20_000}),
        (lambda log: log.tool("Bash", TEXT * 10), {"toolOutput": 200_000}),
        (lambda log: log.prompt(TEXT), {"conversation": 20_000}),
        (lambda log: log.compact(20_000), {"conversation": 20_000, "rewrites": 10_000, "instructions": 10_000}),
        (lost_cache, {"conversation": 200_000, "rewrites": 210_000, "history": 200_000, "instructions": 30_000}),
        (fan_out, {"fanout": 20_100}),
        (unexplained, {"unattributed": 70_000}),
        (long_talk, {"conversation": 20_000, "history": 200_000}),
        (lambda log: log.turn(output=30_000), {"output": 30_000, "conversation": 30_000}),
        (image, {"toolOutput": 1500, "conversation": 20_000}),
    ],
)
def test_each_cause_lands_in_its_bucket(cause, expected):
    log = Claude()
    log.turn()
    cause(log)
    log.turn()
    report, buckets = explain(log)
    turns = report.turns - len(report.agents)
    expected = dict.fromkeys(buckets, 0) | {"instructions": 10_000 * turns} | expected
    assert buckets == pytest.approx(expected, abs=1200)


@pytest.mark.parametrize("old", [False, True])
def test_codex_rereads(old):
    log = Codex(old=old)
    for turn in range(3):
        log.tool("sed -n '1,200p' a.py", TEXT, input=5000 + 20_050 * turn)
    log.turn(5000 + 20_050 * 3)
    if old:  # There the running total is written after the tool's output.
        lines = log.path.read_bytes().splitlines(keepends=True)
        for start in (3, 7, 11):
            lines[start : start + 3] = [lines[start + 2], *lines[start : start + 2]]
        log.path.write_bytes(b"".join(lines))
    report, buckets = explain(log)
    assert (buckets["toolOutput"], buckets["rereads"]) == pytest.approx((20_000, 40_000), abs=100)
    assert [(tool.name, tool.calls, tool.rereads) for tool in report.tools] == [("exec_command", 3, 2)]


def test_a_tool_answers_for_its_results_until_compaction():
    log = Claude()
    log.tool("Grep", TEXT)
    for _ in range(30):
        log.turn(output=0)
    log.compact(10)
    log.turn()
    log.turn()
    report, _ = explain(log)
    assert (report.tools[0].tokens, report.tools[0].resent_tokens) == pytest.approx((600_000, 580_000), rel=0.01)


def test_history_is_divided_by_what_was_sent_again():
    log = Claude()
    log.prompt("word" * 3000)
    log.tool("Read", TEXT, file_path="/a.py")
    log.tool("Bash", TEXT[:40_000], command="make")
    log.tool("mcp__db__query", TEXT[:20_000])
    log.turn(output=7000)
    for _ in range(11):
        log.turn(output=0)
    report, _ = explain(log)
    (resent,) = (group for group in report.breakdown if group.name == "resent")
    # Of the 15 turns, each one after the turn that first sent a thing sends it again.
    expected = {
        "File reads": 20_000 * 13,
        "System prompt and tools": 10_000 * 14,
        "Command output": 10_000 * 12,
        "The agent's own output": 7000 * 10 + 50 * (13 + 12 + 11),
        "mcp__db__query results": 5000 * 11,
        "Prompts": 3000 * 14,
    }
    assert [part.label for part in resent.parts] == list(expected)
    assert {part.label: part.tokens for part in resent.parts} == pytest.approx(expected, rel=0.01)
    assert [part.usd for part in resent.parts] == pytest.approx([n * 0.5e-6 for n in expected.values()], rel=0.01)
    assert resent.usd_share == pytest.approx(resent.usd / report.total.usd)


def test_a_read_after_a_compaction_is_no_repeat():
    log = Claude()
    log.tool("Read", TEXT, file_path="/a.py")
    log.turn()
    log.compact()
    log.turn()
    log.tool("Read", TEXT, file_path="/a.py")
    log.turn()
    assert explain(log)[1]["rereads"] == 0


def test_responses_that_share_an_id_all_count():
    log = Claude()
    for _ in range(3):
        log.prompt()
        log.turn(id="msg_1")
    assert explain(log)[0].total.tokens == log.total


def test_the_tree():
    root = Claude()
    root.turn()
    noted, echoed = root.child("noted", spawnDepth=1), root.child("echoed")
    children = [noted.child("below", spawnDepth=2, parentAgentId="noted"), echoed.child("beneath")]
    children += [root.child("x", parentAgentId="y"), root.child("y", parentAgentId="x")]
    echoed.tool("Agent", "done", echo={"agentId": "beneath"})
    for log in (noted, echoed, *children):
        log.turn()
    report, buckets = explain(root)
    assert [(agent.id, agent.parent, agent.depth) for agent in report.agents] == [
        *(("echoed", None, 1), ("beneath", "echoed", 2), ("noted", None, 1), ("below", "noted", 2)),
        *(("y", None, 1), ("x", "y", 2)),
    ]
    assert sum(agent.tokens for agent in report.agents) == buckets["fanout"]
    assert (report.breakdown[0].name, report.breakdown[0].tokens) == ("subAgents", buckets["fanout"])


def test_an_unpriced_session_has_no_dollars():
    log = Claude(model="llama3")
    log.tool("Bash", TEXT)
    log.turn()
    report, _ = explain(log)
    assert {report.total.usd, report.tools[0].usd, *(b.usd for b in report.buckets if b.tokens)} == {None}
    assert {row.usd for group in report.breakdown for row in (group, *group.parts)} == {None}


COUNTS = st.sampled_from([0, 1, 999, 160_000, 400_001])


@given(st.lists(st.tuples(COUNTS, COUNTS, COUNTS, COUNTS, st.sampled_from(["", "tool", "compact"])), max_size=8))
def test_rows_add_up_whatever_was_recorded(turns):
    log = Claude(model="claude-sonnet-4-5")
    log.prompt()
    for fresh, written, read, output, before in turns:
        if before:
            log.compact(5) if before == "compact" else log.tool("Bash", "x" * 777)
        hour = {"ephemeral_1h_input_tokens": written // 3}
        parts = {"cache_creation_input_tokens": written, "cache_read_input_tokens": read, "cache_creation": hour}
        log.turn(input_tokens=fresh, output=output, **parts)
    report, _ = explain(log)
    log.path.unlink()
    assert report.total.tokens == log.total
    assert all(bucket.usd >= 0 for bucket in report.buckets)
