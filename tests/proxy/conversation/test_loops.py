"""Loops are stopped. The request that brings a step's tenth equal result is the eleventh."""

import re

import pytest
from click.testing import CliRunner

from burnguard import events as e
from burnguard.commands import resume
from burnguard.gateway.status import session_status
from tests.driver import SEES_ALL
from tests.proxy.conversation.world import (
    AGENTS,
    FAILURE,
    TOOLS,
    WITH_TOOLS,
    Bedrock,
    Chat,
    Generate,
    Ollama,
    Plain,
    bash,
)

LOOP = [bash("make build")] * 60
SESSION = "127.0.0.1:8000-1"


def run_resume(world, monkeypatch, *words):
    monkeypatch.setattr(resume, "Gateway", lambda: world.gateway)
    done = CliRunner().invoke(resume.command, words, catch_exceptions=False)
    assert done.exit_code == 0, done.output


def follow(refusal, world, monkeypatch):
    run_resume(world, monkeypatch, *re.search(r"burn resume (.*)", refusal)[1].split())


@pytest.mark.parametrize("kind", AGENTS)
def test_a_loop_is_refused_until_a_person_writes(world, kind):
    agent = kind(world)
    assert agent.play(LOOP) == (12 if kind is Generate else 11)  # Its first answer is not read.
    assert re.match(r"burn STOP: repeated call \((bash|command), same result\): 10 ident", agent.refusal)
    assert len(world.warnings()) == 1 and "5 identical calls; stops at 10" in world.warnings()[0]
    assert agent.play(LOOP) == 1
    agent.type("Please continue")
    assert agent.play(LOOP) == 11


@pytest.mark.parametrize("kind", AGENTS)
def test_a_cycle_is_refused(world, kind):
    assert kind(world).play([bash("make build"), bash("cat Makefile", "all:")] * 30) in (20, 21)


@pytest.mark.parametrize(("kind", "length"), [(Chat, 5), (Ollama, 7), (Plain, 6), (Chat, 15)])
def test_a_long_cycle_is_refused_in_its_tenth_round(world, kind, length):
    assert kind(world).play([bash(f"cat {n}", f"no file {n}") for n in range(length)] * 12) == 9 * length + 2


@pytest.mark.parametrize("kind", WITH_TOOLS)
@pytest.mark.parametrize("width", [2, 9])
def test_parallel_calls_that_repeat_are_refused(world, kind, width):
    assert kind(world).play([[bash(f"cat {n}", f"no file {n}") for n in range(width)]] * 30) == 11


def test_bedrocks_tool_calls_are_read(world):
    assert Bedrock(world).play(LOOP) == 11


def test_an_edit_that_is_made_and_undone_is_a_cycle(world):
    flip, flop = (("edit_file", {"path": "a.py", "old_string": a, "new_string": b}, "ok") for a, b in ("xy", "yx"))
    assert Chat(world).play([flip, bash("pytest"), flop, bash("pytest")] * 20) == 23


@pytest.mark.parametrize("kind", [*WITH_TOOLS[:5], Plain])
@pytest.mark.parametrize("keep", [2, 3, 6])
@pytest.mark.parametrize("keep_task", [True, False])
def test_a_client_that_trims_its_history_is_refused(world, kind, keep, keep_task):
    assert kind(world, keep=keep, keep_task=keep_task).play(LOOP) in (11, 12)
    cycle = [bash("ls src", "a.py"), bash("ls tests", "b.py")] * 30
    assert kind(world, "Another task.", keep=keep, keep_task=keep_task).play(cycle) in range(20, 23)


@pytest.mark.parametrize("keep_task", [True, False])
def test_one_round_of_history_is_followed_by_the_ids_in_the_answers(world, keep_task):
    assert Chat(world, keep=1, keep_task=keep_task).play(LOOP) == 11


@pytest.mark.parametrize("keep", [None, 3])
def test_a_server_may_give_every_call_one_id(world, keep):
    assert Chat(world, keep=keep, new_id=lambda: "call_0").play(LOOP) == 11


@pytest.mark.parametrize(
    "result",
    [
        "1 failed in 0.{n}s",
        '{{"exit_code": 1, "metadata": {{"duration_seconds": 0.{n}}}}}',
        "Elapsed: {n}.5s\nFAILED",
        "2027-01-02T08:27:{n:02}.120Z ERROR connection refused",
        "TypeError: <Thing object at 0x7f00{n:04x}> is not callable",
        "upstream said no (request id: a{n}b)",
        "failed\n\n[Tool loop warning: count={n}]",
        "failed\n\n<hook_context>burn WARN: {n} identical calls</hook_context>",
    ],
)
def test_timings_and_ids_in_a_result_are_ignored(world, result):
    rounds = [("bash", {"command": "pytest", "description": f"Try {n}"}, result.format(n=n)) for n in range(30)]
    assert Chat(world).play(rounds) == 11


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("Thought: {n}\nAction: shell\nAction Input: {command}", "Observation: {result}"),
        ("<think>{n}</think>I will run {command}", "$ make\n{result}"),
        ("Step {n}\nRUN: {command}", "{result}"),
        ("Step {n}\n```sh\n{command}\n```", "The command failed"),
        ("Step {n}\n```sh\n{command}\n```", "nothing to commit, working tree clean"),
        ('{{"thought": "{n}", "tool": "sh", "args": "{command}"}}', "Tool result: {result}"),
        ('{n} <tool_call>{{"name": "sh", "arguments": "{command}"}}</tool_call>', "<tool_response>{result}"),
        (
            "{n}\n<execute_command>\n<command>{command}</command>\n</execute_command>",
            "[execute_command for 'make'] Result:\n{result}<environment_details>9:41</environment_details>",
        ),
    ],
)
def test_other_ways_to_write_commands_and_results(world, command, output):
    agent = Plain(world)
    agent.command, agent.output = command, output
    assert agent.play(LOOP) == 11


def test_a_model_that_is_stuck_within_its_answer_too(world):
    agent = Plain(world)
    agent.command = '{{"a":' * 50_000
    assert agent.play(LOOP) == 11


def test_the_same_words_after_every_result_are_no_person(world):
    class Nagging(Chat):
        def body(self):
            return {"messages": [*super().body()["messages"], *self.says("Choose the next step.")], "tools": TOOLS}

    assert Nagging(world).play(LOOP) == 11


@pytest.mark.parametrize("kind", [Chat, Ollama, Plain])
def test_only_the_looping_conversation_of_a_session_is_refused(world, kind, monkeypatch):
    looping, same_task, other = kind(world), kind(world), kind(world, "Write the docs.")
    refused = []
    for n in range(14):
        refused.append(looping.play(LOOP[:1]))
        assert not same_task.play([bash("make build") if n < 3 else bash(f"cat {n}.py", str(n))])
        assert not other.play([bash(f"cat {n}.md", str(n))])
    assert refused == [None] * 10 + [1] * 4
    assert looping.play(LOOP) == 1 and not other.play([bash("ls")])
    assert session_status(world.gateway, SESSION).blocked
    run_resume(world, monkeypatch, "--reset")
    assert not session_status(world.gateway, SESSION).blocked
    assert looping.play(LOOP) == 11


@pytest.mark.parametrize("kind", AGENTS)
def test_the_line_in_the_refusal_lets_the_conversation_go_on(world, kind, monkeypatch):
    agent = kind(world)
    agent.play(LOOP)
    follow(agent.refusal, world, monkeypatch)
    assert agent.play(LOOP) == 11
    run_resume(world, monkeypatch, "--once")
    assert agent.play(LOOP) == 2


def test_a_restart_lifts_no_stop_and_undoes_no_reset(world, monkeypatch):
    agent = Chat(world)
    assert agent.play(LOOP[:7]) is None
    world.restart()
    assert agent.play(LOOP) == 4
    world.restart()
    assert agent.play(LOOP) == 1
    follow(agent.refusal, world, monkeypatch)
    world.restart()
    assert agent.play(LOOP) == 10


@pytest.mark.parametrize("stop", [2, 3, 40])
def test_the_levels_are_the_policys(world, stop):
    world.policy(thresholds={"repeat": {"warn": None, "stop": stop}})
    assert Chat(world).play(LOOP) == stop + 1


def test_shadow_mode_says_so_once_and_refuses_nothing(world):
    world.policy(mode="shadow")
    assert Chat(world).play(LOOP) is None
    assert sum("STOP (shadow): repeated call" in line for line in world.notices.lines) == 1


def test_a_session_that_hooks_watch_is_left_to_them(world):
    world.policy(prices={"m": {"input": 10, "output": 10}})
    world.gateway.record(e.Joined(session="s", host="hooks", coverage=SEES_ALL))
    agent = Chat(world, tokens=100_000, headers={"x-burn-session": "s"})
    assert agent.play(LOOP[:20]) is None and not world.warnings()
    agent.type("What the proxy takes for a person does not restart the hooks' count.")
    assert agent.play(LOOP) == 31 and "unattended spend: $50" in agent.refusal


def test_a_host_that_compacts_and_tries_again_for_ever_is_refused(world):
    """OpenCode does this when its own prompt does not fit into the server's context."""
    session = {"x-opencode-session-id": "s"}
    again = {"role": "user", "content": "The previous request exceeded the provider's size limit. Continue."}
    refusals = []
    for n in range(12):
        world.ask({"messages": [{"role": "user", "content": "Summarise this."}]}, headers=session)
        summary = {"role": "assistant", "content": f"Summary {n // 4}"}
        for _ in range(3):  # A retry is no new step.
            refusal = world.ask({"messages": [*QUESTION, summary, again], "tools": TOOLS}, headers=session)
        refusals.append("repeated call (automatic prompt" in refusal)
    assert refusals == [False] * 9 + [True] * 3


def test_no_content_is_stored(world):
    Chat(world, "A secret task").play([bash("make secret", "a secret result")] * 12)
    Plain(world, "A secret task").play([bash("make secret", "a secret result")] * 12)
    assert not [path for path in world.home.rglob("*") if path.is_file() and b"secret" in path.read_bytes()]


def said(text):
    return {"choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}]}


QUESTION = [{"role": "user", "content": "Why?"}]
FOLLOW_UP = [*QUESTION, {"role": "assistant", "content": FAILURE}, *QUESTION]


@pytest.mark.parametrize("body", [{"messages": QUESTION, "tools": TOOLS}, {"messages": FOLLOW_UP}])
def test_the_same_request_with_the_same_answer_stops_at_50(world, body, monkeypatch):
    def first_refusal():
        for number in range(1, 99):
            assert not world.ask({"prompt": f"Another client's request {number}"})
            if refusal := world.ask(body, said("No.") | {"id": str(number)}, seconds=60):
                return number, refusal
        return None

    number, refusal = first_refusal()
    assert number == 50 and "same request and answer): 50 identical" in refusal
    world.clock.wait(600)
    assert first_refusal()[0] == 1
    follow(refusal, world, monkeypatch)
    assert first_refusal()[0] == 50


@pytest.mark.parametrize(("how", "next_refusal"), [("--reset", 11), ("--once", 2), ("--for 1h", None)])
def test_the_id_of_a_refusal_lifts_only_its_own_conversation(world, monkeypatch, how, next_refusal):
    first, second = Chat(world, "One task."), Chat(world, "Another task.")
    assert (first.play(LOOP), second.play(LOOP)) == (11, 11)
    run_resume(world, monkeypatch, re.search(r"burn resume (\w+)", first.refusal)[1], *how.split())
    assert (second.play(LOOP), first.play(LOOP), second.play(LOOP)) == (1, next_refusal, 1)
    run_resume(world, monkeypatch, SESSION, "--reset")
    assert second.play(LOOP) == 11


@pytest.mark.parametrize("kind", WITH_TOOLS)
def test_a_persons_message_clears_only_its_own_conversation(world, kind):
    first, second = kind(world, "One task."), kind(world, "Another task.")
    assert (first.play(LOOP), second.play(LOOP)) == (11, 11)
    first.type("Try once more")
    assert (first.play(LOOP[:5]), second.play(LOOP), first.play(LOOP)) == (None, 1, 6)
    assert session_status(world.gateway, SESSION).verdict == "STOP"
