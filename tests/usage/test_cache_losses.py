"""Each case is a thread's turns, as (seconds since the last, input, written, read), and the losses in it."""

import pytest

from burnguard.usage.cache_losses import losses_among
from burnguard.usage.records import Response

START = (5, 3, 50_000, 0)
WARM = (5, 3, 1000, 50_000)
# A provider that caches by itself reports no writes.
AUTO_START = (5, 50_000, 0, 0)
AUTO_WARM = (5, 1080, 0, 49_920)
CASES = {
    "a first turn": ([(5, 3, 400_000, 0)], []),
    "ordinary growth": ([START, WARM, (5, 3, 300_000, 51_000)], []),
    "a pause that the cache outlasted": ([START, (3000, 3, 900, 50_000)], []),
    "a pause": ([START, WARM, (400, 3, 52_000, 0)], [("idle", 51_000)]),
    "a pause in a tiny session": ([(5, 3, 900, 0), (400, 3, 950, 0)], [("idle", 900)]),
    "a pause at every turn": ([START, *[(900, 3, 50_000, 0)] * 2], [("idle", 50_000)] * 2),
    "a pause that left the system prompt": ([START, (400, 3, 39_000, 12_000)], [("idle", 38_000)]),
    "a change": ([START, (5, 3, 51_000, 0)], [("prefixChange", 50_000)]),
    "a small change, and much that is new": ([START, (5, 3, 93_000, 47_000)], [("prefixChange", 3000)]),
    "a change after a pause that the cache outlasted": (
        [START, (5, 3, 50_000, 50_000), (900, 3, 5000, 96_000)],
        [("prefixChange", 4000)],
    ),
    "input that was never cached": ([(5, 9000, 50_000, 0), (5, 3, 9500, 50_000)], []),
    "a rewind": ([START, (5, 3, 30_000, 50_000), (20, 3, 2000, 50_000)], []),
    "old results are cleared": ([START, (5, 3, 30_000, 10_000)], [("prefixChange", 30_003)]),
    "a new conversation": ([START, (5, 3, 12_000, 0)], []),
    "no cache is reported": ([AUTO_START, (5, 51_000, 0, 0), (900, 52_000, 0, 0)], []),
    "automatic: growth": ([AUTO_START, AUTO_WARM, (5, 90_000, 0, 50_944)], []),
    "automatic: large blocks": ([AUTO_START, (900, 4500, 0, 46_500)], []),
    "automatic: a turn behind": ([AUTO_START, (5, 9000, 0, 49_920), (5, 9500, 0, 49_920)], []),
    "automatic: a pause": ([AUTO_START, AUTO_WARM, (900, 52_000, 0, 0)], [("idle", 51_000)]),
    "automatic: a pause before any hit": ([AUTO_START, (900, 50_000, 0, 0), AUTO_WARM], [("idle", 50_000)]),
    "automatic: a miss": ([AUTO_START, AUTO_WARM, (5, 42_000, 0, 10_000)], [("prefixChange", 41_000)]),
}


def thread(turns, **fields):
    responses, at = [], 0
    for seconds, fresh, written, read, *more in turns:
        at += seconds * 1000
        own = {"model": "m", "idle": seconds * 1000 * bool(responses)} | fields | (more[0] if more else {})
        responses.append(Response(str(at), at, input=fresh, cache_write=written, cache_read=read, output=9, **own))
    return responses


def found(responses, earlier=None):
    return [(loss.cause, loss.tokens) for loss in losses_among(responses, lambda _: earlier)]


@pytest.mark.parametrize(("turns", "expected"), CASES.values(), ids=CASES)
def test_losses(turns, expected):
    assert found(thread(turns)) == expected


def test_an_hours_cache_outlasts_a_short_pause():
    hour = {"cache_write_1h": 50_000}
    turns = [(*START, hour), (400, 3, 50_000, 0, hour), (4000, 3, 50_000, 0, hour)]
    assert found(thread(turns)) == [("prefixChange", 50_000), ("idle", 50_000)]


def test_a_compaction_loses_the_system_prompt_and_not_the_summary():
    turns = [(5, 0, 20_000, 0), (5, 0, 150_000, 20_000)]
    assert found(thread([*turns, (60, 0, 28_000, 0, {"compacted": True})])) == [("compaction", 20_000)]
    assert found(thread([*turns, (60, 0, 8000, 20_000, {"compacted": True})])) == []


def test_a_change_of_model_is_a_loss_and_a_helpers_request_is_not():
    (loss,) = losses_among(thread([START, (5, 3, 51_000, 0, {"model": "other"})]), lambda _: None)
    assert (loss.tokens, loss.model_changed) == (50_000, True)
    helper = 5, 3, 2000, 0, {"model": "small"}
    assert found(thread([START, helper, WARM])) == []
    assert found(thread([START, helper, (5, 3, 51_000, 0)])) == [("prefixChange", 50_000)]


def test_sub_agents_have_caches_of_their_own():
    root = thread([START, WARM])
    assert found([*root, *thread([(7, 3, 200_000, 0), (400, 3, 200_000, 0)], agent="a")]) == [("idle", 200_000)]
    assert found([*root, *thread([(7, 3, 60_000, 0)], agent="a", side=True)]) == []


@pytest.mark.parametrize(
    ("agent", "turn", "expected"),
    [
        ("", (9000, 3, 70_000, 0), [("idle", 50_000)]),
        ("", (60, 3, 70_000, 50_000), []),
        ("fork", (9, 3, 51_000, 0), [("subagentStart", 50_000)]),
        ("fork", (9, 3, 1000, 50_000), []),
        ("fork", (9, 3, 30_000, 0), []),
    ],
)
def test_a_thread_that_goes_on_from_a_copy(agent, turn, expected):
    assert found(thread([turn], agent=agent, idle=1), *thread([START])) == expected
