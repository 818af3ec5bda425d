import shutil
from pathlib import Path

import pytest

from burnguard import events as e
from burnguard.gateway.prune import prune
from burnguard.gateway.receipt_export import export
from burnguard.gateway.upkeep import tidy
from burnguard.store import keys, receipts
from tests.driver import Driver


def verified(run):
    return receipts.verify(keys.signing_key(run.home).public_key(), export(run.gateway))


@pytest.fixture
def run(home):
    """A stopped session, nine days on."""
    run = Driver(home, mode="enforce")
    for n in range(16):
        run.spawn()
        run.tool(id=f"t{n}")
        run.use(10, f"m{n}", source="transcript", at=run.clock())
    for _ in range(9):
        run.wait(86400)
        run.other("t").tool()
    return run


def test_tidying_drops_week_old_passes_and_keeps_counts_and_receipts(run):
    before = run.status()
    tidy(run.gateway)
    shutil.rmtree(run.home / "cache")
    kinds = {type(record.event) for record in run.gateway.journal.records() if record.event.session == "s"}
    assert (kinds, verified(run), run.other("s").status()) == ({e.Spawn}, 16, before)
    assert run.spawn().blocked


def test_a_pruned_transcript_that_is_read_again_does_not_count_again(run):
    prune(run.gateway, e.DAY)
    run.use(10, "m3", source="transcript", at=run.clock() - 9 * e.DAY)
    assert run.status().tokens == 160


def test_receipts_go_only_on_request_and_the_chain_goes_on(run):
    assert prune(run.gateway, 30 * e.DAY, receipts=True) == (0, 0)
    assert prune(run.gateway, 0).receipts == 0
    assert prune(run.gateway, e.DAY, receipts=True).receipts == 16
    run.spawn()
    assert verified(run) == 1


def test_damaged_bytes_outlive_pruning(run):
    segment = Path(run.gateway.journal.path(1))
    damaged = segment.read_bytes().replace(b"t7", b"t!")
    segment.write_bytes(damaged)
    prune(run.gateway, e.DAY)
    assert Path(f"{segment}.damaged").read_bytes() == damaged
