import pytest

from tests.helpers import burn_json
from tests.histories import Claude


def write(log, tokens, *, read=0, hour=False):
    lifetimes = {"ephemeral_1h_input_tokens": tokens * hour}
    log.turn(cache_creation_input_tokens=tokens, cache_read_input_tokens=read, cache_creation=lifetimes)


@pytest.mark.parametrize("name", ["s1", "all"])
def test_rewrites_and_their_evidence(name):
    log = Claude()
    log.turn()
    write(log, 150_000)
    write(log, 160_000, read=160_000)
    log.wait(400)
    write(log, 200_001)
    log.wait(400)
    write(log, 200_002, hour=True)
    log.wait(4000)
    write(log, 200_003, hour=True)
    log.compact()
    write(log, 200_004)
    fork = log.child("f")
    fork.append(log.path.read_bytes().splitlines(keepends=True)[-1])
    write(fork, 200_005)
    write(fork, 200_006)
    report = burn_json("rewrites", name)
    assert [(each["tokens"] % 10, each["cause"]) for each in report["rewrites"]] == [
        *((1, "idle"), (2, "prefixChange"), (3, "idle")),
        *((4, "compaction"), (5, "subagentStart"), (6, "prefixChange")),
    ]
    assert report["groups"][1] == {
        "cause": "idle",
        "assumedUsd": 0,
        "count": 2,
        "tokens": 400_004,
        "usd": pytest.approx(3.25003625),
    }
    assert report["total"]["usd"] == pytest.approx((400_005 * 10 + 800_016 * 6.25) / 1e6)
