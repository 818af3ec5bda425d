import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from burnguard.usage.counting import distinct
from burnguard.usage.records import Cursor, Extract
from burnguard.usage.transcripts import Transcript, reader
from tests.histories import Claude, Codex

ALL = 1 << 40


def read(log, *, steps=None, limit=ALL):
    """The tokens and the gaps in one transcript."""
    cursor, extract = Cursor(), Extract(steps=steps)
    list(Transcript("claude" if isinstance(log, Claude) else "codex", str(log.path)).follow(cursor, extract, limit))
    return sum(response.tokens.total for response in distinct([extract.responses])), extract.gaps


DAMAGE = {
    "a byte order mark": (lambda data: b"\xef\xbb\xbf" + data, 0),
    "CRLF": (lambda data: data.replace(b"\n", b"\r\n"), 0),
    "blank lines": (lambda data: data.replace(b"\n", b"\n\n"), 0),
    "no last newline": (lambda data: data.rstrip(), 0),
    "a half-written last line": (lambda data: data + data[:90], 0),
    "invalid UTF-8": (lambda data: data.replace(b"done", b"\xff\xfe").replace(b"/work", b"\xc3"), 0),
    "half a surrogate pair": (lambda data: data.replace(b"done", rb"\ud83d"), 0),
    "spaces": (lambda data: b"\n".join(json.dumps(json.loads(line)).encode() for line in data.splitlines()), 0),
    "a new kind of line": (lambda data: data + b'{"type":"novel","message":"hi","payload":[1]}\n', 0),
    "text": (lambda data: data + b"not JSON\n", 1),
    "a list": (lambda data: data + b"[1]\n", 1),
    "deep nesting": (lambda data: data + b'{"a":' * 100_000 + b"\n", 1),
}


@pytest.mark.parametrize("steps", [False, True])
@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("make", [Claude, Codex, lambda: Codex(old=True)])
def test_damage_costs_no_tokens(make, damage, steps):
    log = make()
    log.turn()
    log.tool("Bash", "done")
    log.turn()
    change, gaps = DAMAGE[damage]
    log.path.write_bytes(change(log.path.read_bytes()))
    assert read(log, steps=[] if steps else None) == (log.total, gaps)


@pytest.mark.parametrize("usage", [None, {}, {"input_tokens": "7"}, {"input_tokens": -1}, {"input_tokens": 10**30}])
def test_usage_that_makes_no_sense_is_a_gap(usage):
    log = Claude()
    log.line("assistant", message={"id": "m", "model": "m", "usage": usage})
    log.line("assistant", message={"id": "n", "model": "<synthetic>", "usage": {"input_tokens": 5}})
    log.turn()
    assert read(log) == (log.total, 1)


def test_a_record_written_after_a_torn_one_counts():
    log = Claude()
    log.turn()
    log.append(log.path.read_bytes()[:120])
    log.turn()
    assert read(log) == (log.total, 1)


def test_huge_lines_are_held_once_and_only_if_they_matter():
    log = Claude()
    log.tool("Bash", "x" * 10_000_000)
    for _ in range(2):
        log.turn({"type": "text", "text": "y" * 8_000_000})
    log.turn()
    tracemalloc.start()
    try:
        assert read(log) == (log.total, 0)
        assert tracemalloc.get_traced_memory()[1] < 14_000_000
    finally:
        tracemalloc.stop()


@given(st.lists(st.tuples(st.integers(0, 1500), st.binary(max_size=6)), max_size=5))
def test_no_bytes_crash_a_reader(edits):
    for log in (Claude(), Codex(old=True)):
        log.tool("cat a", "text")
        data = log.path.read_bytes()
        for at, new in edits:
            data = data[:at] + new + data[at + 2 :]
        log.path.write_bytes(data)
        assert read(log, limit=100) == read(log)
        assert read(log, steps=[])[0] == read(log)[0]
        log.path.unlink()


@pytest.mark.parametrize("limit", [ALL, 1])
@pytest.mark.parametrize("last", [True, False])
@pytest.mark.parametrize("parent_gone", [False, True])
@pytest.mark.parametrize("history", ["restamped", "as it was", "not copied"])
@pytest.mark.parametrize("link", ["parent", "fork"])
def test_an_old_codex_child_counts_only_its_own(link, history, parent_gone, last, limit):
    root = Codex(old=True)
    for _ in range(3):
        root.turn(2000, 500, last=last)
    child = Codex("t2", at=root.at + 1, old=True, **{link: root})
    if history != "not copied":
        child.replay(root, restamp=history == "restamped")
    elif link == "fork" and (last or not parent_gone):
        child.running = root.running
    for _ in range(2):
        root.turn(3000, last=last)  # The same figures as the child's own, as chance may have it.
        child.turn(3000, last=last)
    assert read(root, limit=limit) == (root.total, 0)
    if parent_gone:
        root.path.unlink()
    assert read(child, limit=limit) == (child.total, 0)


def test_an_old_codex_grandchild_belongs_to_the_root():
    root = Codex(old=True)
    root.turn()
    child = Codex("t2", at=root.at, old=True, parent=root)
    child.replay(root)
    child.turn(7000, seconds=0.01)
    grandchild = Codex("t3", at=child.at, old=True, parent=child)
    grandchild.replay(child)
    grandchild.running = dict.fromkeys(child.running, 0)
    grandchild.turn(90_000, output=900, seconds=0.01)
    thread = reader("codex").thread(str(grandchild.path))
    assert (thread.session, thread.parent, thread.depth) == ("t1", "t2", 2)
    assert [read(log)[0] for log in (child, grandchild)] == [child.total, grandchild.total]


def test_an_old_rollout_that_starts_its_total_again_and_then_gains_records():
    log = Codex(old=True)
    log.turn(5000)
    log.running = dict.fromkeys(log.running, 0)
    log.turn(2000)
    log.old = False
    log.turn(3000)
    assert read(log) == (log.total, 0)


def test_a_child_with_records_does_not_count_replayed_totals():
    root = Codex()
    root.turn()
    child = Codex("t2", at=root.at, parent=root)
    child.replay(root)
    child.turn(4000)
    assert read(child) == (child.total, 0)
