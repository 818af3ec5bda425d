from itertools import permutations

import pytest

from burnguard import events as e
from tests.driver import Driver, firsts


@pytest.fixture
def run(home):
    return Driver(home, mode="enforce")


def counts(run):
    status = run.status()
    return status.tokens, status.estimated_tokens


def test_a_grind_warns_after_call_14_and_refuses_call_21(run):
    decisions = []
    for n in range(21):
        decisions.append(run.send(e.Call, id=f"c{n}", estimate=10))
        run.use(250_000_000, f"c{n}")
    assert firsts(decisions) == (15, 21)
    assert run.tool().end_turn


@pytest.mark.parametrize(
    ("ending", "expected", "coverage"),
    [
        (e.Usage(tokens=e.Tokens(80, 3, 2, 1)), (86, 0), "authoritative"),
        (e.Usage(tokens=e.Tokens(500)), (500, 0), "authoritative"),
        (e.Usage(tokens=e.Tokens(80), estimate=9), (80, 9), "estimated"),
        (e.CallEnd(outcome="released"), (0, 0), "authoritative"),
        (e.CallEnd(outcome="ran", estimate=7), (None, 127), "missing"),
        (e.CallEnd(outcome="lost"), (None, 120), "missing"),
    ],
)
def test_how_a_call_ends(run, ending, expected, coverage):
    run.send(e.Call, id="c", source="proxy", estimate=120)
    assert counts(run) == (0, 120)
    fields = {name: getattr(ending, name) for name in ("tokens", "estimate", "outcome") if hasattr(ending, name)}
    run.send(type(ending), id="c", source="proxy", **fields)
    assert (counts(run), run.status().coverage["usage"], run.status().calls_in_flight) == (expected, coverage, 0)


@pytest.mark.parametrize("order", list(permutations(["api", "proxy", "transcript"])))
def test_three_doors_give_one_count_in_any_order(run, order):
    run.send(e.Call, id="lease", estimate=120_000)
    run.send(e.Call, id="exchange", source="proxy", pair="lease", estimate=5)
    reports = {"api": (90_000, "lease", ""), "proxy": (87_000, "exchange", "msg"), "transcript": (80_000, "msg", "")}
    for source in order:
        tokens, id, pair = reports[source]
        run.use(tokens, id, source=source, pair=pair)
    assert counts(run) == (87_000, 0)


@pytest.mark.parametrize(("first", "expected"), [("released", (87, 0)), ("ran", (87, 5))])
def test_a_retry_with_the_same_header_is_its_own_call(run, first, expected):
    run.send(e.Call, id="lease", estimate=120)
    run.send(e.Call, id="one", source="proxy", pair="lease", estimate=5)
    run.send(e.CallEnd, id="one", source="proxy", outcome=first)
    run.send(e.Call, id="two", source="proxy", pair="lease", estimate=5)
    run.use(87, "two", source="proxy")
    run.use(87, "lease")
    assert counts(run) == expected


def test_colliding_response_ids_each_count(run):
    for n in range(300):
        run.use(1, source="proxy", pair=f"chatcmpl-{n % 7}")
    run.use(1, "chatcmpl-3", source="transcript")
    assert counts(run) == (300, 0)


def test_a_transcripts_repeats_merge_by_maximum(run):
    for tokens in (e.Tokens(10, output=1), e.Tokens(10, output=50), e.Tokens(10, output=1)):
        run.send(e.Usage, id="msg", source="transcript", tokens=tokens)
    assert counts(run) == (60, 0)


def test_a_lease_expires_and_late_usage_still_counts(run):
    run.send(e.Call, id="c", estimate=120)
    run.wait(15 * 60 - 1)
    assert counts(run) == (0, 120)
    run.wait(1)
    assert (counts(run), run.status().calls_in_flight) == ((0, 0), 0)
    run.use(87, "c")
    assert counts(run) == (87, 0)


def test_usage_belongs_to_its_own_time(home):
    run = Driver(home, mode="enforce", thresholds={"sustained": {"stopTokens": 100, "windowActiveMinutes": 10}})
    run.tool()
    run.use(500, "old", source="transcript", at=run.clock() - 11 * e.MINUTE)
    assert not run.tool().blocked
    run.use(500, "new", source="transcript", at=run.clock() - 9 * e.MINUTE)
    assert run.tool().blocked


def test_calls_in_flight_count_per_upstream_across_sessions(home):
    run = Driver(home, mode="enforce", thresholds={"localCompute": {"stopConcurrent": 6}})
    others = [run.other(f"s{n}") for n in range(6)]
    assert firsts([other.send(e.Call, id="c", source="proxy", upstream="one") for other in others]) == (4, 6)
    assert run.send(e.Call, id="c", source="proxy", upstream="two").verdict == "OK"
    others[0].use(1, "c", source="proxy")
    assert not run.send(e.Call, id="d", source="proxy", upstream="one").blocked


@pytest.mark.parametrize(("idle", "occupied"), [(0, [90_000]), (15, [75_000]), (45, [30_000]), (60, [])])
def test_occupied_time_is_clipped_to_its_window(home, idle, occupied):
    run = Driver(home, thresholds={"localCompute": {"warnOccupiedMs": 1, "windowMinutes": 1}})
    for name, seconds in (("long", 100), ("short", 30)):
        run.send(e.Call, id=name, source="proxy", upstream="u")
        run.wait(seconds)
    run.use(1, "long", source="proxy")
    run.use(1, "short", source="proxy")
    run.wait(idle)
    findings = run.send(e.Call, id="next", source="proxy", upstream="u").findings
    assert [finding.value for finding in findings] == occupied


@pytest.mark.parametrize("order", ["pptt", "ptpt", "ttpp", "tppt"])
def test_responses_saved_with_no_id_pair_by_size_one_to_one(run, order):
    for n in (n for n, door in enumerate(order) if door == "p"):
        run.send(e.Call, id=f"x{n}", source="proxy")
    for n, door in enumerate(order):
        said = {"source": "proxy", "pair": f"resp{n}"} if door == "p" else {"source": "transcript"}
        run.send(e.Usage, id=f"x{n}", tokens=e.Tokens(100), by_size=True, **said)
    assert counts(run) == (200, 0)
    run.send(e.Usage, id="past the proxy", source="transcript", tokens=e.Tokens(100), by_size=True)
    assert counts(run) == (300, 0)
