"""Flipped bits, cuts and deleted files: each is reported or changes no answer."""

import os
import random
import shutil
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from burnguard import events as e
from burnguard.breaker.pieces import Machine, Seen, Session
from burnguard.errors import BurnError
from burnguard.gateway import Gateway, view
from burnguard.gateway.prune import prune
from burnguard.gateway.receipt_export import export
from burnguard.policy import Policy
from burnguard.reports.replay import replay
from burnguard.store import caches, keys, receipts
from burnguard.store.index import delete_if_damaged, index_path
from burnguard.store.journal import Journal, PrunedWhileReading
from burnguard.usage.ledger import open_ledger
from tests.driver import Driver
from tests.helpers import burn, burn_json
from tests.histories import Claude

NAMES = [f"session-{n}" for n in range(8)]


def flipped(data, place):
    return data[:place] + bytes([data[place] ^ 1 << place % 8]) + data[place + 1 :]


def places(data, text):
    return [at + n for at in range(len(data)) if data.startswith(text, at) for n in range(len(text))]


@pytest.fixture
def run(home):
    """Eight sessions on each of three days, and an index that holds them."""
    run = Driver(home, mode="enforce")
    for day in range(3):
        for number, run.session in enumerate(NAMES):
            run.spawn(id=f"spawn {day}")
            run.use(1000 + number)
        run.wait(86400)
    with run.gateway.exclusive() as held:
        held.save()
    return run


def tokens(gateway):
    return gateway.read(lambda state: [(state.get(Session, name) or Session()).tokens for name in NAMES])


def damage(gateway):
    return gateway.read(lambda state: (state.get(Machine) or Machine()).damage)


TOKENS = [3000 + 3 * number for number in range(8)]


def test_a_flipped_bit_in_any_row_of_the_index_changes_no_answer(run, home):
    def ask(state):
        seen = [bool(state.get(Seen, name, "Spawn spawn 1")) for name in NAMES]
        return seen, [state.get(Session, name) for name in NAMES], sorted(id for id, _, _ in state.all(Session))

    path, right = index_path(home), run.gateway.read(ask)
    clean = path.read_bytes()
    keys_and_figures = [*places(clean, b"Session\xfesession-3"), *places(clean, b"\xa6tokens\xcd\x0b\xc1")]
    assert len(keys_and_figures) >= 26
    for place in [
        *keys_and_figures,
        *places(clean, b"session-5\xfeSpawn spawn 1"),
        *places(clean, b"TABLE pieces"),
    ]:
        path.write_bytes(flipped(clean, place))
        assert Gateway(home).read(ask) == right, place


def test_a_writer_replaces_an_index_with_a_flipped_key(run, home):
    path = index_path(home)
    path.write_bytes(path.read_bytes().replace(b"Session\xfesession-3", b"Session\xfesession-#"))
    run.other("session-3").use(1)
    assert (tokens(run.gateway)[3], b"session-#" in path.read_bytes()) == (3010, False)


def test_a_flipped_bit_in_the_key_is_reported_and_the_limits_hold(run, home):
    path = home / keys.KEY_FILE
    clean = path.read_bytes()
    for place in range(len(clean)):
        path.write_bytes(flipped(clean, place))
        with pytest.raises(BurnError, match="damaged"):
            keys.secret(home)
    assert run.spawn(depth=3).blocked
    assert "no receipts are being signed" in " ".join(burn("status").stdout.split())
    path.write_bytes(clean)
    run.spawn()
    assert receipts.verify(keys.signing_key(home).public_key(), export(run.gateway)) == 25


def test_a_key_that_cannot_be_read_leaves_the_counting_on(home):
    (home / keys.KEY_FILE).mkdir(parents=True)
    run = Driver(home, mode="enforce")
    assert Counter(run.spawn().blocked for _ in range(20)) == {False: 15, True: 5}


def test_a_flipped_bit_in_a_cache_file_makes_it_absent(tmp_path):
    caches.save(path := tmp_path / "cache", {"offset": 123456})
    clean = path.read_bytes()
    assert caches.load(path, dict) == {"offset": 123456}
    for place in range(len(clean)):
        path.write_bytes(flipped(clean, place))
        assert caches.load(path, dict) is None


def test_a_flipped_bit_in_the_ledger_is_an_error_and_never_another_figure(home):
    def read():
        with open_ledger(home, Policy()) as ledger:
            return [(s.id, s.project, s.totals, ledger.responses(s)) for s in ledger.sessions()]

    Claude("abcdef").turn(output=54321)
    right, path = read(), home / "history.sqlite"
    clean, outcomes = path.read_bytes(), Counter()
    for place in [*places(clean, b"\xcd\xd4\x31"), *places(clean, b"abcdefclaude/work/app")]:
        path.write_bytes(flipped(clean, place))
        try:
            outcomes[read() == right] += 1
        except BurnError as error:
            outcomes["restore it" in str(error)] += 1
    assert outcomes.keys() == {True} and outcomes[True] >= 27


@pytest.mark.parametrize("keep", [0, 0.5, 0.999])
def test_a_cut_in_a_closed_segment_is_reported(run, home, keep):
    path = run.gateway.journal.path(2)
    os.truncate(path, size := int(os.path.getsize(path) * keep))
    shutil.rmtree(home / "cache")
    said = [f"00000002.segment is cut short at byte {size}"]
    assert (run.gateway.journal.verify()[1], damage(run.gateway)) == (said, said)
    assert run.spawn(depth=3).blocked


def test_a_missing_segment_is_reported_and_what_follows_it_counts(home):
    run = Driver(home)
    for day in range(3):
        run.use(10**day)
        if not day:
            with run.gateway.exclusive() as held:
                held.save()
        run.wait(86400)
    os.unlink(run.gateway.journal.path(2))
    assert (run.other("s").status().tokens, damage(Gateway(home))) == (101, ["00000002.segment is missing"])


def test_any_cut_or_flip_in_a_checkpoint_is_reported_and_decisions_go_on(run, home, tmp_path):
    prune(run.gateway, 0)
    (checkpoint,) = run.gateway.journal.folder.glob("*.checkpoint")
    clean, chance = checkpoint.read_bytes(), random.Random(1)
    cuts = [0, *chance.sample(places(clean, b"\x92\xce")[::2], 6), len(clean) - 1]
    flips = chance.sample(range(len(clean) // 3), 8)
    for number, spoilt in enumerate([*(clean[:cut] for cut in cuts), *(flipped(clean, place) for place in flips)]):
        copy = tmp_path / str(number)
        shutil.copytree(home, copy, ignore=shutil.ignore_patterns("cache"))
        (copy / "journal" / checkpoint.name).write_bytes(spoilt)
        after = Driver(copy, NAMES[0], run.clock)
        assert after.spawn(depth=3).blocked
        assert damage(after.gateway) == after.gateway.journal.verify()[1] != []


def test_damage_is_no_longer_reported_once_it_is_pruned_and_kept_aside(run):
    segment = Path(run.gateway.journal.path(1))
    segment.write_bytes(flipped(segment.read_bytes(), segment.stat().st_size - 5))
    prune(run.gateway, 0)
    assert (damage(run.gateway), replay(run.gateway.journal).damage) == ([], [])
    assert Path(f"{segment}.damaged").exists()


@pytest.mark.parametrize("gone", ["cache", "owners", "lock", "cache/index.sqlite"])
def test_what_is_not_the_journal_may_be_deleted_under_a_running_process(run, home, gone):
    run.send(e.Call, id="c", estimate=5)
    shutil.rmtree(home / gone) if (home / gone).is_dir() else (home / gone).unlink()
    run.other(NAMES[0]).use(0)
    run.use(0, "c")
    assert (tokens(run.gateway), run.status().estimated_tokens) == (TOKENS, 0)
    assert replay(run.gateway.journal).differences == []


@pytest.mark.parametrize("waiter", ["thread", "process"])
@pytest.mark.slow
def test_a_spawn_waits_out_a_rebuild_that_takes_longer_than_its_patience(run, home, monkeypatch, waiter):
    shutil.rmtree(home / "cache")
    begun, fold = threading.Event(), view.fold

    def slow(*args):
        begun.set()
        time.sleep(0.03)  # This is the slowness under test, and waits for nothing.
        fold(*args)

    monkeypatch.setattr(view, "fold", slow)
    monkeypatch.setattr(view, "_PROGRESS_STEP", 3)
    with ThreadPoolExecutor() as pool:
        rebuild = pool.submit(run.gateway.record)
        begun.wait()
        gateway = run.gateway if waiter == "thread" else Gateway(home, run.clock)
        start = time.monotonic()
        assert gateway.submit([e.Spawn(session="new")], patience=1) == e.Decision()
        assert time.monotonic() - start > 1
        rebuild.result()


def test_a_prune_that_dies_at_any_step_loses_nothing(home, tmp_path):
    run = Driver(home)
    for day in range(3):
        for _ in range(2):
            run.use(1)
            if not day:  # The index stays behind, in a segment that the prune replaces.
                with run.gateway.exclusive() as held:
                    held.save()
        run.wait(86400)
    for step in range(100):
        shutil.copytree(home, copy := tmp_path / str(step))
        if not (child := os.fork()):
            left = iter(range(step))
            for name in ("replace", "unlink"):
                real = getattr(os, name)
                setattr(os, name, lambda *a, real=real, left=left, **k: _step(left, real, a, k))
            try:
                prune(Gateway(copy, run.clock), e.DAY + 1)
            finally:
                os._exit(0)
        died = os.waitpid(child, 0)[1]
        after = Driver(copy, clock=run.clock)
        after.use(1)
        assert (after.status().tokens, after.gateway.journal.verify()[1]) == (7, []), step
        if not died:
            break
    assert step > 5 and after.gateway.journal.layout()[0] == 2


def _step(left, real, args, options):
    if next(left, None) is None:
        os._exit(9)
    return real(*args, **options)


def test_a_reader_that_a_prune_overtakes_starts_again(run, home, monkeypatch):
    shutil.rmtree(home / "cache")
    reader, read = Gateway(home), Journal.read

    def overtaken(*args, **options):
        monkeypatch.setattr(Journal, "read", read)
        prune(run.gateway, 0)
        return read(*args, **options)

    monkeypatch.setattr(Journal, "read", overtaken)
    assert tokens(reader) == TOKENS


def test_a_report_that_a_prune_overtakes_says_so(run):
    records = run.gateway.journal.records()
    next(records)
    prune(run.gateway, 0)
    with pytest.raises(PrunedWhileReading):
        list(records)


@pytest.mark.parametrize("command", ["status", "doctor"])
def test_rows_that_a_page_header_hides_are_noticed_and_the_index_is_rebuilt(run, home, command):
    path = index_path(home)
    data, right = bytearray(path.read_bytes()), burn_json("status", "--all")["sessions"]
    for page in range(4096, len(data), 4096):
        if data[page] == 0x0A and data[page + 4] > 1:  # A leaf, and the number of its rows.
            data[page + 4] = 1
    path.write_bytes(data)
    burn(command, check=False)
    assert path.exists() and not delete_if_damaged(path)
    assert burn_json("status", "--all")["sessions"] == right
