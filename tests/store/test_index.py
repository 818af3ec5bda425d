import random
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from burnguard.gateway.view import BAD_INDEX
from burnguard.store.index import Index
from burnguard.store.journal import Position

NAMES = st.sampled_from(["", "a", "ab", "b", "a\0", "é", "\U0010ffff"])
KEYS = st.tuples(st.sampled_from(["K", "Kind"]), NAMES, NAMES)
PAGE = 4096


@given(st.lists(st.dictionaries(KEYS, st.none() | st.binary(max_size=3)), min_size=1, max_size=5), KEYS)
def test_it_holds_what_a_dictionary_would(saves, asked):
    with tempfile.TemporaryDirectory() as folder, closing(Index(Path(folder, "index"), writable=True)) as index:
        model = {}
        for number, changes in enumerate(saves):
            index.save(changes.items(), Position(1, number), 1)
            model = {key: value for key, value in (model | changes).items() if value is not None}
        kind, session, _ = asked
        assert (index.load(asked), index.position()) == (model.get(asked), Position(1, number))
        assert {row[:3]: row.value for row in index.rows()} == model
        assert dict(index.scan(kind, None)) == {key: value for key, value in model.items() if key[0] == kind}
        assert dict(index.scan(kind, [session])) == {key: v for key, v in model.items() if key[:2] == (kind, session)}


@given(st.lists(st.dictionaries(KEYS, st.none() | st.binary(max_size=3)), min_size=2, max_size=4), st.booleans())
def test_a_key_that_was_absent_is_found_once_it_is_saved(saves, by_another):
    with tempfile.TemporaryDirectory() as folder:
        path, model, asked = Path(folder, "index"), {}, [key for changes in saves for key in changes]
        with closing(Index(path, writable=True)) as index, closing(Index(path, writable=True)) as other:
            for number, changes in enumerate(saves):
                (other if by_another else index).save(changes.items(), Position(1, number), 1)
                if by_another:
                    index.position()
                model |= changes
                assert [index.load(key) for key in asked] == [model.get(key) for key in asked]


def with_a_past(path):
    """An index of several pages whose rows have been replaced and deleted many times, and what it holds."""
    chance, model = random.Random(1), {}
    with closing(Index(path, writable=True)) as index:
        for number in range(12):
            keys = [("Kind", f"session {chance.randrange(60)}", "") for _ in range(25)]
            changes = {key: chance.randbytes(chance.randrange(400)) if chance.random() < 0.85 else None for key in keys}
            index.save(changes.items(), Position(1, number), 1)
            model |= changes
    return model


@pytest.mark.slow
def test_no_flipped_bit_in_a_page_header_changes_an_answer(tmp_path):
    model = with_a_past(path := tmp_path / "index")
    clean, noticed = path.read_bytes(), 0
    assert len(clean) >= 6 * PAGE
    # The file's header, then each page's own with its first cell pointers.
    places = [*range(116), *(page + n for page in range(PAGE, len(clean), PAGE) for n in range(16))]
    for place, bit in [(place, bit) for place in places for bit in range(8)]:
        path.write_bytes(clean[:place] + bytes([clean[place] ^ 1 << bit]) + clean[place + 1 :])
        try:
            with closing(Index(path, writable=False)) as index:
                if index.position() is None:
                    continue
                assert index.position() == Position(1, 11), (place, bit)
                assert dict(index.scan("Kind", None)) == {k: v for k, v in model.items() if v is not None}, (place, bit)
        except BAD_INDEX:
            noticed += 1
        for key, value in model.items():  # Each on its own: another read must not be what notices the damage.
            if hash_of(key, place, bit) % 6 == 0:
                assert load_or(value, path, key) == value, (place, bit)
    assert noticed > 300


def hash_of(key, place, bit):
    return int(key[1].split()[1]) + place + bit


def load_or(if_noticed, path, key):
    try:
        with closing(Index(path, writable=False)) as index:
            return index.load(key) if index.position() else if_noticed
    except BAD_INDEX:
        return if_noticed


@pytest.mark.parametrize("bits", [64, 1 << 20])
@pytest.mark.parametrize("was_empty", [True, False])
def test_new_keys_in_no_order_are_found_once_saved_and_seldom_looked_for_before(tmp_path, monkeypatch, bits, was_empty):
    monkeypatch.setattr("burnguard.store.index._WRITTEN_BITS", bits)
    chance, queries = random.Random(1), []
    with closing(Index(tmp_path / "index", writable=True)) as index:
        if not was_empty:
            index.save([(("Kind", "earlier", ""), b"x")], Position(1), 1)
            index.position()
        for number in range(6):
            keys = [("Kind", chance.choice("st"), f"{chance.random()}") for _ in range(10)]
            index._db.set_trace_callback(queries.append)
            assert [index.load(key) for key in keys] == [None] * 10
            index._db.set_trace_callback(None)
            index.save([(key, b"x") for key in keys], Position(1, number), 1)
            assert [index.load(key) for key in keys] == [b"x"] * 10
    assert len(queries) <= 4 or bits == 64  # So few bits are soon used up.
