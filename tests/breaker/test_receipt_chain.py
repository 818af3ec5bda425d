import json
import shutil

from burnguard import events as e
from burnguard.gateway.prune import prune
from burnguard.gateway.receipt_export import export
from burnguard.store import keys, receipts
from tests.driver import Driver


def signed(run):
    """Each receipt's verdict and how many it stands for, and the repeats that the seal counts."""
    lines = list(export(run.gateway))
    receipts.verify(keys.signing_key(run.home).public_key(), lines)
    *bodies, seal = map(json.loads, lines)
    return [(body["verdict"], body["standsFor"]) for body in bodies], sum(c["repeats"] for c in seal["chains"].values())


def eight_at_once(run):
    ids = [e.new_id() for _ in range(8)]
    verdicts = [run.send(e.Call, id=id, source="proxy", upstream="u").verdict for id in ids]
    for id in ids:
        run.use(1, id, source="proxy")
    return verdicts.count("WARN")


def test_parallel_requests_share_a_receipt_and_the_next_one_counts_them(home):
    run = Driver(home)
    assert sum(eight_at_once(run) for _ in range(20)) == 100
    assert signed(run) == ([("WARN", 1)], 99)
    prune(run.gateway, 0)
    shutil.rmtree(home / "cache")
    run = run.other("s")
    eight_at_once(run)
    run.spawn()
    assert signed(run) == ([("WARN", 1), ("OK", 105)], 0)


def test_verdicts_that_take_turns_get_one_receipt_each_a_day(home):
    run = Driver(home, budget={"sessionTokens": 1000})
    run.use(800)
    warnings = sum(eight_at_once(run) for _ in range(10))
    assert signed(run) == ([("WARN", 1), ("WARN", 3)], warnings - 4)
    run.wait(86400)
    eight_at_once(run)
    assert len(signed(run)[0]) == 4


def test_each_admitted_spawn_each_override_and_each_guarded_action_has_its_own(home):
    run = Driver(home, mode="enforce", thresholds={"fanout": {"stop": 3, "warn": None}})
    for _ in range(6):
        run.spawn()
    run.lift("once", "fanout")
    for _ in range(3):
        run.spawn()
    for action in "aab":
        run.tool(rulings=(e.Finding("some.rule", "STOP", enforced=True, digest=action),))
    spawns = [("OK", 1), ("OK", 1), ("STOP", 1), ("OK", 4), ("STOP", 1), ("STOP", 1)]
    assert signed(run) == ([*spawns, ("STOP", 2), ("STOP", 2)], 0)
