"""`burn why` and `burn pace` on sessions that only the proxy saw."""

import json
import os
import shutil
import time

import pytest

from burnguard.breaker.forget import forget
from burnguard.reports import proxied
from tests.helpers import CAPTURES, burn, burn_json
from tests.proxy.conversation import world as worlds
from tests.proxy.conversation.world import Chat, bash

SESSION = "127.0.0.1:8000-1"


@pytest.fixture
def world(home):
    with worlds.world(home) as made:
        made.clock.now = time.time_ns() // 10**6 - 60_000
        made.policy(prices={"m": {"input": 1, "output": 1}})
        yield made


def work(world, **options):
    """Two conversations of five requests, each 1,000 tokens larger than the one before: 30,000 in all."""
    agents = [Chat(world, task, **options) for task in ("One.", "Two.")]
    for step in range(5):
        for agent in agents:
            agent.options["tokens"] = 1000 * (step + 1)
            agent.play([bash(f"cat {step}", "word" * 970)])


def test_why_splits_each_conversation_and_agrees_with_status(world, tmp_path):
    work(world)
    world.ask({"input": "text"}, path="/v1/embeddings", tokens=500)
    report = burn_json("why")
    buckets = {bucket["name"]: bucket["tokens"] for bucket in report["buckets"]}
    status = burn_json("status")["sessions"][0]
    assert (report["session"], report["turns"], report["total"]["tokens"]) == (SESSION, 11, 30_500)
    assert (report["total"]["tokens"], report["total"]["usd"]) == (status["tokens"], pytest.approx(status["usd"]))
    assert (buckets["instructions"], buckets["history"], buckets["output"]) == pytest.approx(
        (9900, 12_000, 110), rel=0.02
    )
    assert buckets["unattributed"] == 490
    assert 7800 < buckets["toolOutput"] < 8000 and [(t["name"], t["calls"]) for t in report["tools"]] == [("bash", 8)]
    burn("why", "127.0", "--html", tmp_path / "why.html")
    assert SESSION in (tmp_path / "why.html").read_text()


def test_pace_counts_estimates_and_says_so(world):
    work(world)
    assert burn_json("pace", SESSION)["perMinute"]["tokens"] == 3000
    world.ask({"prompt": "word" * 1000}, json.dumps({"choices": []}).encode())
    report = burn_json("pace")
    assert report["perMinute"]["tokens"] == 3100 and "1,000 of this session's tokens are est" in report["warnings"][0]


def test_sub_agents_are_fan_out(world):
    work(world, headers={"x-claude-code-session-id": "s", "x-claude-code-agent-id": "child"})
    assert [(agent["id"], agent["tokens"]) for agent in burn_json("why", "s")["agents"]] == [("child", 30_000)]


def test_the_newest_session_is_taken_whichever_way_it_was_seen(world):
    work(world)
    projects = shutil.copytree(CAPTURES / "claude-code/transcripts/simple/projects", ".claude/projects")
    (transcript,) = (entry.path for folder in os.scandir(projects) for entry in os.scandir(folder))
    for age, expected in ((3600, SESSION), (0, os.path.basename(transcript).removesuffix(".jsonl"))):
        os.utime(transcript, (time.time() - age,) * 2)
        assert burn_json("why")["session"] == expected
    assert burn_json("why", SESSION)["session"] == SESSION
    assert "no transcript's id starts with 'nope'" in burn("why", "nope", check=False).stderr


def test_pruned_calls_keep_their_totals(world):
    work(world)

    def after_pruning(state):
        forget(state, world.clock() + 1, set())
        return proxied._read(state, SESSION)

    session, warnings = world.gateway.read(after_pruning)
    assert sum(response.tokens.total for response in session.responses) == 30_000 and "10 calls" in warnings[0]
