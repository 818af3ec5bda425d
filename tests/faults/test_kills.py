"""`KILLS=1000 pytest -s tests/faults/test_kills.py` runs the whole campaign. `KILLS_SEED` picks another."""

import os
import re
import shutil
import sys
from collections import Counter

import pytest

from burnguard import events as e
from burnguard.gateway import Gateway
from burnguard.hook import worker
from tests.faults.campaign import CALLS, SPAWNS, Campaign, content_of
from tests.helpers import burn, burn_json, logged_errors
from tests.hooking import refused
from tests.proxy import rig

pytestmark = pytest.mark.slow


@pytest.mark.skipif(sys.platform != "linux", reason="it aims by /proc")
def test_kills_lose_nothing_double_nothing_and_exceed_no_cap(home):
    run_and_check(home)


def run_and_check(home, database=None):
    reached = []

    def model(request):
        reached.append(tuple(request.headers["x-test"].split()))
        return [rig.answer(rig.usage(100, 10))]

    with rig.upstream(model) as upstream:
        campaign = Campaign(home, upstream, database)
        campaign.run(int(os.environ.get("KILLS", 20)))
    assert worker.stop(home, 30)

    asked = [r for r in Gateway().journal.records() if isinstance(r.event, e.Spawn | e.Tool | e.Call)]
    names = [(type(r.event), r.event.pair if isinstance(r.event, e.Call) else r.event.id.split()[0]) for r in asked]
    blocked = {name: record.decision.blocked for name, record in zip(names, asked, strict=True)}
    assert len(blocked) == len(names), "a record was doubled"
    for id, (_, spawns, printed) in campaign.replies.items():
        assert blocked.get((e.Spawn if spawns else e.Tool, id)) == refused(printed), printed
    for id, (_, status) in campaign.statuses.items():
        assert status == (429 if blocked[e.Call, id] else 200)
    assert not any(blocked[e.Call, id] for _, id in reached)

    admitted = Counter(r.event.session for r in asked if isinstance(r.event, e.Spawn) and not r.decision.blocked)
    assert max(admitted.values()) == SPAWNS
    assert max(Counter(session for session, _ in reached).values()) == CALLS

    saves = check_saves(campaign)
    assert logged_errors(home) == []
    burn("journal", "verify")
    burn("receipts", "verify")
    assert burn_json("replay")["differences"] == []
    figures = {s["id"]: (s["tokens"], s["estimatedTokens"]) for s in burn_json("status", "--all")["sessions"]}
    for session, calls in Counter(session for session, _ in reached).items():
        assert (figures[session][0] or 0) + figures[session][1] >= 110 * calls
    shutil.rmtree(home / "cache")
    assert {s["id"]: (s["tokens"], s["estimatedTokens"]) for s in burn_json("status", "--all")["sessions"]} == figures
    print(dict(campaign.kills), f"{len(campaign.replies)} hook replies, {len(campaign.statuses)} proxy replies")
    print(f"{saves} saves in {len(campaign.deletions)} deletions, {len(campaign.pauses)} pauses")


def check_saves(campaign):
    """No file goes in silence, each save that was announced has its file, and no kill leaves half a save."""
    store, announced = campaign.scene.store, {}
    for name, printed in campaign.deletions.items():
        if found := re.search(rb"burn undo (\w{8})", printed):
            announced[found[1].decode()] = name
        else:  # On a busy machine, the time for saving can run out.
            assert re.search(rb"undo\.unsaved|not save", printed) or refused(printed), printed
    saved = {}
    for entry in store.entries():
        for file in (file for checkout in store.read(entry).checkouts for file in checkout.files):
            saved[entry.id] = file.path.decode()
            assert b"".join(store.get_each(file.chunks)) == content_of(saved[entry.id])
    assert announced.items() <= saved.items()
    id, name = announced.popitem()
    burn("undo", id, "--yes", cwd=campaign.scene.top)
    assert (campaign.scene.top / name).read_bytes() == content_of(name)
    return len(announced) + 1
