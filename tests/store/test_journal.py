import io
import tempfile
from pathlib import Path
from zlib import crc32

import msgpack
import pytest
from hypothesis import given
from hypothesis import strategies as st

from burnguard import events as e
from burnguard.errors import BurnError
from burnguard.store import journal as module
from burnguard.store.frames import frame, frames, frames_holding
from burnguard.store.journal import Damage, Journal, Position

RECORDS = [e.Record(n, e.Tool(session="s", id=f"call {n}")) for n in range(1, 7)]
EXTRA = e.Record(9, e.Compaction(session="s"))


def written(folder):
    """A journal, its one file, and where each record ends."""
    journal, position, ends = Journal(Path(folder)), Position(), []
    for record in RECORDS:
        position = journal.append(position, [record], sync=False)
        ends.append(position.end)
    return journal, Path(journal.path(1)), ends


def go_on(journal):
    position = Position()
    for position, _ in journal.read(Position()):  # noqa: B007
        pass
    journal.append(position, [EXTRA], sync=False)


def test_any_msgpack_reader_can_walk_a_segment(tmp_path):
    _, path, _ = written(tmp_path)
    pairs = list(msgpack.Unpacker(io.BytesIO(path.read_bytes())))
    assert all(checksum == crc32(payload) for checksum, payload in pairs)
    assert msgpack.unpackb(pairs[0][1])["format"] == 2
    assert msgpack.unpackb(pairs[1][1]) == {"at": 1, "event": {"kind": "Tool", "session": "s", "id": "call 1"}}


@given(st.data())
def test_a_cut_loses_only_the_torn_record(data):
    with tempfile.TemporaryDirectory() as folder:
        journal, path, ends = written(folder)
        size = data.draw(st.integers(0, ends[-1]))
        path.write_bytes(path.read_bytes()[:size])
        go_on(journal)
        assert list(journal.items()) == [*(r for r, end in zip(RECORDS, ends, strict=True) if end <= size), EXTRA]


def test_any_flipped_bit_is_reported_and_kept_and_costs_one_record(tmp_path):
    journal, path, ends = written(tmp_path)
    clean = path.read_bytes()
    for place in range(len(clean)):
        damaged = bytearray(clean)
        damaged[place] ^= 1 << place % 8
        path.write_bytes(damaged)
        go_on(journal)
        items = list(journal.items())
        assert sum(isinstance(item, Damage) for item in items) == 1, place
        assert len(list(journal.records())) >= len(ends)
        assert items[-1] == EXTRA
        assert path.read_bytes().startswith(damaged)


@given(st.lists(st.binary(min_size=1, max_size=30), max_size=4), st.binary(max_size=40))
def test_frames_are_found_after_any_garbage(payloads, garbage):
    data = garbage + b"".join(map(frame, payloads))
    assert [found.payload for found in frames(data) if found.payload][-len(payloads) or len(data) + 1 :] == payloads


def test_segments_roll_and_a_missing_one_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "SEGMENT_BYTES", 160)
    journal, _, _ = written(tmp_path)
    assert (list(journal.items()), journal.numbers()) == (RECORDS, [1, 2, 3])
    Path(journal.path(2)).unlink()
    assert journal.verify() == (4, ["00000002.segment is missing"])


def test_a_newer_format_is_refused_by_name(tmp_path):
    journal, path, _ = written(tmp_path)
    path.write_bytes(frame(msgpack.packb({"format": 3, "store": "x", "created": 0})))
    with pytest.raises(BurnError, match=r"format 3.*restart this program.*upgrade burn"):
        list(journal.items())


@given(st.lists(st.sampled_from([b"", b"a", b"one key", b"key key", b"ke"])), st.integers(0, 99), st.binary(max_size=3))
def test_a_search_misses_no_frame_that_holds_it_and_no_damage(payloads, place, junk):
    whole = b"".join(map(frame, payloads))
    for data in (whole, whole[:place], whole[:place] + junk + whole[place + 1 :]):
        every, found = list(frames(data)), list(frames_holding(data, [b"key"]))
        needed = [each for each in every if not each.start or each.payload is None or b"key" in each.payload]
        assert [each for each in every if each in found] == found
        assert found == needed if data == whole else set(needed) <= set(found)
