"""Each saving against a second run of the same work, in which the change is really made and every request is billed."""

import random

import pytest

from burnguard.policy import Policy, Price
from burnguard.reports.why import Analysis, why
from burnguard.usage.sessions import find_session, read_session
from tests.histories import Claude

# Dollars for a million tokens: cache reads, five-minute writes, one-hour writes, output.
OPUS = 0.5, 6.25, 10, 25
SONNET_4_5, SONNET_4_5_OVER_200K = (0.3, 3.75, 6, 15), (0.6, 7.5, 12, 22.5)


def plan(seed, turns=150, pauses=0.08):
    """For each turn, the seconds before it, the tokens that arrive, and its output."""
    rng = random.Random(seed)
    waits = (rng.choice([400, 1500, 5000]) if rng.random() < pauses else 10 for _ in range(turns))
    return [(wait, rng.randrange(4000), rng.randrange(600)) for wait in waits]


def billed(work, rates=lambda context: OPUS, *, prefix=10_000, lifetime=300, compact_at=None, log=None):
    """The dollars of doing the work against a provider with a prompt cache."""
    cached, waiting, micros = 0, prefix, 0

    def request(read, written, output):
        read_rate, write_rate, hour_rate, output_rate = rates(read + written)
        return read * read_rate + written * (hour_rate if lifetime == 3600 else write_rate) + output * output_rate

    for number, (wait, arrived, output) in enumerate(work):
        arrived, read = arrived * bool(number), cached if wait + 5 <= lifetime else 0
        if compact_at and cached >= compact_at:
            micros += request(read, cached - read, 5000)
            cached, read = prefix + 20_000, 0
        context = cached + waiting + arrived
        micros += request(read, context - read, output)
        if log:
            log.wait(wait)
            log.added = context - log.cached
            log.turn(output=output, miss=not read)
        cached, waiting = context, output
    return micros / 1e6


def savings_of(log, policy=None):
    analysis = Analysis(read_session(find_session(str(log.path)), steps=True), policy or Policy())
    return {key: saving.nanos / 1e9 for key, saving in analysis.savings.items()}


def report_on(log):
    return why(read_session(find_session(str(log.path)), steps=True), Policy(), [])[0]


@pytest.mark.parametrize("seed", range(5))
def test_each_saving_is_the_difference_between_two_bills(seed):
    work, log = plan(seed), Claude(model="claude-opus-4-6")
    real = billed(work, prefix=40_000, log=log)
    changed = {
        ("avoidPauses", ""): billed([(10, *turn[1:]) for turn in work], prefix=40_000),
        ("hourCache", ""): billed(work, prefix=40_000, lifetime=3600),
        ("trimPrefix", ""): billed(work, prefix=30_000),
        ("avoidRereads", ""): real,
    }
    for size in (100_000, 150_000, 200_000, 300_000):
        changed["compact", str(size)] = billed(work, prefix=40_000, compact_at=size)
    assert savings_of(log) == pytest.approx({key: real - bill for key, bill in changed.items()}, abs=1e-6)
    report = report_on(log)
    assert report.total.usd == pytest.approx(real)
    assert [step.usd for step in report.next_steps] == sorted((step.usd for step in report.next_steps), reverse=True)
    (compact,) = (step for step in report.next_steps if step.name == "compact")
    assert compact.usd == pytest.approx(real - changed["compact", str(compact.at_tokens)])


def test_compacting_escapes_the_rates_of_a_long_context():
    def rates(context):
        return SONNET_4_5_OVER_200K if context > 200_000 else SONNET_4_5

    work, log = plan(1), Claude(model="claude-sonnet-4-5")
    real = billed(work, rates, log=log)
    assert report_on(log).total.usd == pytest.approx(real)
    saved = real - billed(work, rates, compact_at=150_000)
    assert saved * 0.97 < savings_of(log)["compact", "150000"] <= saved


def test_no_advice_that_would_have_cost_money():
    """The context is large only at the very end, and no pause loses the cache."""
    work, log = [(10, 100, 50)] * 5 + [(10, 150_000, 50), (10, 100, 50), (10, 100, 50)], Claude()
    real = billed(work, log=log)
    assert billed(work, compact_at=100_000) > real and billed(work, lifetime=3600) > real
    report = report_on(log)
    assert report.next_steps == [] and report.next_step.startswith("Nothing to change")


def test_pauses_come_first_where_they_are_the_cost():
    log = Claude()
    billed([(900, 1000, 300)] * 12, prefix=120_000, log=log)
    assert [step.name for step in report_on(log).next_steps] == ["avoidPauses", "hourCache", "trimPrefix"]


def test_a_smaller_model_for_sub_agents_that_can_have_one():
    root, work = Claude(model="claude-opus-4-6"), plan(2, turns=20)
    root.turn()
    real = billed(work, log=root.child("fresh"))
    billed(work, log=root.child("fork", isFork=True))
    billed(work, prefix=300_000, log=root.child("huge"))
    (step,) = report_on(root).next_steps
    assert (step.name, step.times, "sonnet" in step.model) == ("smallerSubAgents", 1, True)
    own = Policy(prices={step.model: Price(input=1, output=7, cache_read=0.2, cache_write=2)})
    smaller = billed(work, lambda _: (0.2, 2, 0, 7))
    assert savings_of(root, own)["smallerSubAgents", step.model] == pytest.approx(real - smaller)


def test_not_reading_again():
    def session(name, reads):
        log = Claude(name)
        for number in range(30):
            log.tool("Read", "word" * 5000 * (number < reads), file_path=f"/{number * (number >= reads)}.py")
        log.turn()
        return report_on(log)

    again, once = session("again", 8), session("once", 1)
    (step,) = again.next_steps
    assert (step.name, step.times) == ("avoidRereads", 7)
    assert step.usd == pytest.approx(again.total.usd - once.total.usd, rel=0.02)
