"""Time and dollars since a person wrote in one conversation."""

import pytest

from burnguard import events as e
from burnguard.gateway.status import session_status
from tests.proxy.conversation.test_loops import FOLLOW_UP, QUESTION, SESSION, follow, said
from tests.proxy.conversation.world import AGENTS, Anthropic, Chat, Generate, bash

WORK = [bash(f"cat {n}.py", f"file {n}") for n in range(200)]
PRICES = {"m": {"input": 10, "output": 10}}
FIVE_DOLLARS = 500_000


@pytest.mark.parametrize("kind", AGENTS)
def test_four_hours_of_a_local_models_time_stop_a_conversation(world, kind, monkeypatch):
    agent, other = kind(world, seconds=600), kind(world, "Another task.")
    assert agent.play(WORK) == (26 if kind is Generate else 25)
    assert "unattended time: 4h of a local model's time since a person typed; stops at 4h" in agent.refusal
    assert len(world.warnings()) == 1 and "unattended time: 2h" in world.warnings()[0]
    assert not other.play(WORK[:3])
    assert session_status(world.gateway, SESSION).blocked
    agent.type("Keep going")
    assert agent.play(WORK[30:]) == 25
    follow(agent.refusal, world, monkeypatch)
    assert agent.play(WORK[60:]) == 25


def test_the_time_outlasts_a_restart_and_a_trimmed_history(world):
    whole, trimmed = Chat(world, seconds=600), Chat(world, "Other.", keep=2, keep_task=False, seconds=600)
    assert trimmed.play(WORK) == 25
    whole.play(WORK[:20])
    world.restart()
    assert whole.play(WORK[20:]) == 5


def test_only_the_time_at_a_local_model_counts(world):
    agent = Chat(world)
    for round in WORK[:40]:
        world.clock.wait(900)
        assert not agent.play([round])
    assert not Chat(world, seconds=600, upstream="api.example.com").play(WORK[:40])
    assert not Chat(world, "Overnight, on a laptop that sleeps.", seconds=9 * 3600).play(WORK[:2])


def test_a_job_with_a_declared_length_has_no_limit_on_time(world):
    world.gateway.record(e.Allowance(id="job", until=world.clock() + 10 * e.HOUR))
    assert not Chat(world, seconds=600, headers={"x-burn-run": "job"}).play(WORK[:50])


def test_dollars_stop_the_conversation_that_spent_them(world, monkeypatch):
    world.policy(prices=PRICES)
    agent, other = Chat(world, tokens=FIVE_DOLLARS), Chat(world, "Another task.", tokens=FIVE_DOLLARS)
    assert agent.play(WORK) == 11
    assert "STOP: unattended spend (one conversation): $50" in agent.refusal
    assert not other.play(WORK[:9])
    assert session_status(world.gateway, SESSION).blocked
    other.type("Thanks")
    assert not other.play(WORK[9:12])
    assert agent.play(WORK) == 1
    follow(agent.refusal, world, monkeypatch)
    assert agent.play(WORK[20:]) == 11
    agent.type("Keep going")
    assert agent.play(WORK[40:]) == 11


def test_a_known_hosts_sub_agents_and_helpers_are_no_person(world):
    world.policy(prices=PRICES)
    session = {"x-claude-code-session-id": "s"}
    root = Anthropic(world, tokens=FIVE_DOLLARS, headers=session)
    assert not root.play(WORK[:4])
    assert not world.ask({"messages": QUESTION}, headers=session)
    child = Anthropic(world, "Look around.", tokens=FIVE_DOLLARS, headers=session | {"x-claude-code-agent-id": "a"})
    root.type("CRITICAL: Respond with TEXT ONLY. Sum up the conversation.")
    assert not world.ask(root.body(), path=root.path, headers=session)
    assert child.play(WORK) == 7
    assert root.play(WORK[4:]) == 1
    root.rounds[-1][-1]["content"].pop()
    root.type("Go on")
    assert not root.play(WORK[4:6]) and not child.play(WORK[7:9])


def test_a_chat_is_attended(world):
    world.policy(prices=PRICES)
    messages = list(QUESTION)
    for n in range(30):
        assert not world.ask({"messages": messages}, seconds=900, tokens=FIVE_DOLLARS)
        messages += [{"role": "assistant", "content": f"```sh\nfix {n}\n```"}, {"role": "user", "content": f"a.py:{n}"}]
    assert not world.warnings()


@pytest.mark.parametrize("examples", [[], FOLLOW_UP[:2]])
def test_a_batch_only_warns(world, examples):
    world.policy(prices=PRICES)
    for n in range(30):
        body = {"messages": [*examples, {"role": "user", "content": f"Exit code: {n}. Classify this."}]}
        assert not world.ask(body, said("Bad."), seconds=900, tokens=FIVE_DOLLARS)
    assert len(world.warnings()) == 1
