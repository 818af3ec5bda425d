"""What a conversation is taken to cost when its server reports no usage."""

import json

import pytest

from burnguard import events as e
from burnguard.gateway.status import session_status
from tests.proxy.conversation.test_loops import SESSION
from tests.proxy.conversation.world import Chat, bash, world

RATES = {"input": 10, "output": 0, "cacheRead": 1, "cacheWrite": 10}
REMOTE = "api.example.com:80"


class Unreported(Chat):
    """Each round reads 2,000 tokens. It adds up the true cost, with a cache and without."""

    def __init__(self, world, model="gpt-5", fields=(), marks=False, **options):
        super().__init__(world, **options)
        self.model, self.fields, self.marks, self.sizes = model, dict(fields), marks, [0]

    def body(self):
        body = super().body() | {"model": self.model} | self.fields
        self.sizes.append(len(json.dumps(body)) / 4)
        if self.marks:
            body["messages"][-1] = body["messages"][-1] | {"cache_control": {"type": "ephemeral"}}
        return body

    def answer(self, response):
        return json.dumps(super().answer(response)).encode()

    def work(self, rounds=30):
        return self.play([bash(f"cat {n}.py", f"{chr(97 + n % 26)}ome code " * 800) for n in range(rounds)])

    def true_usd(self, *, cached):
        read = sum(self.sizes[:-1]) if cached else 0
        return ((sum(self.sizes) - read) * RATES["input"] + read * RATES["cacheRead"]) / 1e6


@pytest.fixture
def priced(home):
    with world(home) as made:
        made.policy(prices=dict.fromkeys(("gpt-5", "claude-opus-5"), RATES))
        yield made


@pytest.mark.parametrize(
    ("options", "cached"),
    [
        ({"upstream": REMOTE}, True),
        ({"upstream": REMOTE, "seconds": 400}, False),
        ({"upstream": REMOTE, "keep": 8}, False),
        ({"upstream": REMOTE, "model": "claude-opus-5"}, False),
        ({"model": "claude-opus-5", "marks": True}, True),
        ({"fields": {"prompt_cache_key": "k"}}, True),
        ({}, False),
    ],
    ids=["cloud", "slow", "sliding window", "unmarked", "marked", "cache key", "gateway"],
)
def test_the_estimate_is_near_what_the_provider_would_charge(priced, options, cached):
    agent = Unreported(priced, headers={"x-burn-session": "s"}, **options)
    assert agent.work() is None
    assert 0.8 < session_status(priced.gateway, "s").usd / agent.true_usd(cached=cached) < 1.25


def test_a_gateway_that_has_reported_cache_reads_is_taken_to_cache(priced):
    usage = {"prompt_tokens": 9, "completion_tokens": 0, "prompt_tokens_details": {"cached_tokens": 5}}
    priced.ask({"model": "gpt-5"}, {"usage": usage})
    agent = Unreported(priced)
    agent.work()
    assert session_status(priced.gateway, SESSION).usd < 1.25 * agent.true_usd(cached=True)


def test_a_long_conversation_gets_all_of_its_cap_and_the_refusal_says_that_it_is_an_estimate(priced):
    priced.policy(prices={"gpt-5": RATES}, budget={"dayUsd": 2})
    agent = Unreported(priced, upstream=REMOTE)
    assert agent.work(100)
    agent.sizes.pop()
    assert 1.7 < agent.true_usd(cached=True) < 2.1
    assert "by burn's estimate" in agent.refusal


def test_a_new_price_keeps_the_cached_part(priced):
    agent = Unreported(priced, headers={"x-burn-session": "s"}, upstream=REMOTE)
    agent.work()
    before = session_status(priced.gateway, "s").usd
    priced.policy(prices={"gpt-5": {name: 2 * usd for name, usd in RATES.items()}})
    priced.gateway.record(e.Joined(session="s", host="proxy"))
    assert session_status(priced.gateway, "s").usd == pytest.approx(2 * before, rel=0.01)
