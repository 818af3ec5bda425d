import pytest

from tests.helpers import burn, burn_json
from tests.histories import Claude, Codex


def cache_lost(report):
    return next(group for group in report["breakdown"] if group["name"] == "cacheLost")


@pytest.mark.parametrize("name", ["s1", "all"])
def test_losses_of_any_size_and_what_they_cost(name):
    log = Claude()
    log.turn(output=0)
    log.prompt("word" * 160_000)
    log.turn(output=0)
    log.wait(400)
    log.prompt("word" * 1000)
    log.turn(output=0, miss=True)
    log.compact()
    log.turn(output=0)
    log.turn(output=0, miss=True)
    child = log.child("a")
    child.turn(output=0)
    child.wait(400)
    child.turn(output=0, miss=True)
    report = burn_json("rewrites", name)
    assert [(each["cause"], each["agent"], each["lost"]["tokens"], each["tokens"]) for each in report["rewrites"]] == [
        *(("idle", "", 170_000, 171_000), ("compaction", "", 10_000, 12_000)),
        *(("prefixChange", "", 12_000, 12_000), ("idle", "a", 10_000, 10_000)),
    ]
    idle = report["groups"][0]
    assert (idle["cause"], idle["count"], idle["tokens"]) == ("idle", 2, 181_000)
    figures = idle["usd"], idle["lost"]["usd"], idle["avoidable"]["usd"]
    assert figures == pytest.approx((0.181 * 6.25, 0.18 * 6.25, 0.18 * 5.75))
    lost = cache_lost(burn_json("why", name))
    assert {key: lost[key] for key in ("tokens", "usd", "assumedUsd")} == report["total"]["lost"]


def test_codex_pays_the_price_of_input():
    log = Codex(model="gpt-5.2")
    log.turn(40_000)
    log.turn(41_000, 39_936)
    log.turn(42_000, 3000, seconds=1200)
    report = burn_json("rewrites")
    assert [(each["cause"], each["lost"]["tokens"], each["tokens"]) for each in report["rewrites"]] == [
        ("idle", 38_000, 39_000)
    ]
    assert cache_lost(burn_json("why"))["usd"] == report["total"]["lost"]["usd"] == pytest.approx(0.038 * 1.75)


def test_resuming_after_a_break_is_a_loss_of_the_new_session_even_once_the_transcripts_are_gone():
    old = Claude("old")
    old.turn(output=0)
    new = Claude("new", at=old.at + 7_200_000)
    new.append(old.path.read_bytes())
    new.added = 15_000
    new.turn()
    (loss,) = burn_json("rewrites", "new")["rewrites"]
    assert (loss["session"], loss["cause"], loss["lost"]["tokens"]) == ("new", "idle", 10_000)
    assert burn_json("rewrites", "all")["rewrites"] == [loss]
    old.path.unlink()
    new.path.unlink()
    assert burn_json("rewrites", "all")["rewrites"] == [loss]


def test_a_model_with_no_price_has_no_dollars():
    log = Claude(model="llama3")
    log.turn()
    log.turn(miss=True)
    total = burn_json("rewrites")["total"]
    assert (total["count"], total["usd"], total["lost"]["usd"], total["avoidable"]["usd"]) == (1, None, None, None)
    assert "$" not in burn("rewrites").stdout
