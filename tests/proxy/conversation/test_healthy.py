"""Work that looks repetitive, and must never be refused."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.proxy.conversation.test_loops import FOLLOW_UP, LOOP, QUESTION, said
from tests.proxy.conversation.world import AGENTS, TOOLS, Chat, Ollama, Plain, bash

ROUNDS = range(30)


def in_turn(*steps):
    return [step(n) if callable(step) else step for n in ROUNDS for step in steps]


SILENT = {
    "edits through the shell": in_turn(lambda n: bash(f"sed -i s/a/b{n}/ app.py", ""), bash("pytest")),
    "long edits": in_turn(lambda n: bash(f"cat > app.py <<'EOF'\n{'f(x[1])\n' * 900}{n}\nEOF", ""), bash("pytest")),
    "sleeping between checks": in_turn(bash("sleep 30", ""), bash("ls build")),
    "sleeping within a check": in_turn(bash("sleep 5 && ls build")),
    "polling a pipeline": in_turn(bash("gh pr checks 7", "0 of 3")),
    "a result that changes": in_turn(lambda n: bash("make build", f"{30 - n} errors")),
}
SILENT_WITH_TOOLS = {
    "a host's edit tool": in_turn(lambda n: ("Edit", {"file_path": "a", "new_string": n}, "ok"), bash("pytest")),
    "an unknown edit tool": in_turn(lambda n: ("tweak", {"what": n}, "ok"), ("run_tests", {}, "1 failed")),
    "a host's wait tool": in_turn(("write_stdin", {"session_id": 1}, "")),
    "a script that waits": in_turn(("exec", 'text(await tools.exec_command({"cmd": "sleep 9"}))', "")),
    "a status tool": in_turn(("job_status", {"id": 7}, "3 of 9")),
    "a job that still runs": in_turn(("get_job", {"id": 7}, '{"id": 7, "state": "RUNNING"}')),
    "pages by number": in_turn(lambda n: ("list_items", {"page": n}, "[]")),
    "clicking next": in_turn(("click", {"on": "Next"}, "ok"), lambda n: ("snapshot", {}, f"page {n}")),
    "parallel twins": [[("roll", {}, "6")] * 20, *SILENT["a result that changes"]],
    "questions to the person": in_turn(("ask_user", {"question": "Go on?"}, "yes")),
}


@pytest.mark.parametrize("kind", AGENTS)
@pytest.mark.slow
def test_ordinary_work_is_not_even_warned_of(world, kind):
    cases = SILENT if issubclass(kind, Plain) else SILENT | SILENT_WITH_TOOLS
    assert [name for name, rounds in cases.items() if kind(world, name).play(rounds) or world.warnings()] == []


def test_a_repeated_call_between_new_ones_only_warns(world):
    assert not Chat(world).play(in_turn(bash("git status", "clean"), lambda n: bash(f"cat {n}.py", str(n))))
    assert world.warnings()


def test_screenshots_that_follow_the_results_count_as_part_of_them(world):
    class Looking(Chat):
        def results(self, results):
            picture = {"type": "image_url", "image_url": {"url": f"data:,{len(self.rounds)}"}}
            return [*super().results(results), {"role": "user", "content": ["The screen:", picture]}]

    assert not Looking(world).play(in_turn(("scroll", {"by": 1}, "ok")))


@pytest.mark.parametrize("answer", ["Done.", "Run this:\n```bash\nmake\n```", "Here:\n```python\nx = 1\n```"])
@pytest.mark.parametrize("words", ["continue", "Please go on.", "yes", "继续", "Item {n}:\n- a/b", "Error {n}"])
def test_a_person_may_get_the_same_answer_again_and_again(world, answer, words):
    messages = list(QUESTION)
    for n in ROUNDS:
        assert not world.ask({"messages": messages}, said(answer))
        messages += [{"role": "assistant", "content": answer}, {"role": "user", "content": words.format(n=n)}]
    assert not world.warnings()


def test_a_person_may_ask_for_the_same_check_again_and_again(world):
    agent = Chat(world)
    for _ in ROUNDS:
        assert not agent.play(LOOP[:2])
        agent.rounds.append([{"role": "assistant", "content": "It still fails."}, *agent.says("continue")])


def test_a_prompt_on_a_slow_schedule_is_a_poll(world):
    agent = Plain(world)
    agent.output = "Scheduled check:\nis it up?"
    for _ in ROUNDS:
        world.clock.wait(300)
        assert not agent.play(LOOP[:1])


@pytest.mark.parametrize(
    ("kind", "options"), [(Chat, {}), (Chat, {"new_id": lambda: "call_0"}), (Ollama, {}), (Plain, {})]
)
@pytest.mark.parametrize("side_by_side", [True, False])
def test_runs_of_one_task_do_not_add_up(world, kind, options, side_by_side):
    agents, rounds = [kind(world, **options) for _ in range(15)], [*LOOP[:4], bash("ls"), bash("pwd")]
    for some in [[round] for round in rounds] if side_by_side else [rounds]:
        assert not any(agent.play(some) for agent in agents)


@pytest.mark.parametrize("kind", [Chat, Ollama, Plain])
def test_many_samples_of_one_step_are_one_step(world, kind):
    agent = kind(world)
    agent.play(LOOP[:3])
    assert not any(world.ask(agent.body() | {"seed": n}, said(f"Idea {n % 3}"), agent.path) for n in range(60))


def test_a_prompt_that_quotes_a_loop_is_no_loop(world):
    transcript = "\nThought: again\nAction: make\nObservation: failed" * 30
    assert not any(world.ask({"prompt": f"Judge this run.{transcript} {n}"}, path="/v1/completions") for n in ROUNDS)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/chat/completions", {"messages": [{"role": "system", "content": "Be brief."}, *QUESTION]}),
        ("/v1/chat/completions", {"messages": [*QUESTION, {"role": "assistant", "content": "Because"}]}),
        ("/v1/completions", {"prompt": "User: 1+1\nAssistant: 2\nUser: 2+2\nAssistant:"}),
        ("/api/generate", {"prompt": "ping"}),
        ("/v1/responses", {"input": "ping"}),
        ("/v1/embeddings", {"input": ["a", "b"]}),
    ],
)
def test_samples_benchmarks_and_health_checks_never_stop(world, path, body):
    assert not any(world.ask(body, said("The same."), path, seconds=200) for _ in range(90))
    assert not any(world.ask(body, said("The same."), path) for _ in range(60))


def test_the_same_request_passes_with_other_answers_or_on_a_slow_schedule(world):
    body = {"messages": FOLLOW_UP, "tools": TOOLS}
    assert not any(world.ask(body, said(f"Answer {n // 40}")) for n in range(120))
    for _ in range(60):
        world.clock.wait(300)
        assert not world.ask(body, said("Pong"))


_KEYS = """role content text type tool_calls function name arguments id call_id parts functionCall functionResponse
response output input tool_call_id images tools response usage item context""".split()  # noqa: SIM905
_WORDS = "user assistant tool model system tool_use tool_result function_call function_call_output bash \ud83d".split()  # noqa: SIM905
_JSON = st.recursive(
    st.none() | st.integers() | st.sampled_from(_WORDS),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(_KEYS), inner, max_size=5),
    max_leaves=12,
)
_MESSAGES = st.lists(
    st.builds(
        lambda role, rest: {"role": role, **rest},
        st.sampled_from(_WORDS),
        _JSON.map(lambda value: value if isinstance(value, dict) else {"content": value}),
    )
    | _JSON,
    max_size=6,
)


@given(messages=_MESSAGES, key=st.sampled_from(["messages", "input", "contents"]), system=_JSON, answer=_JSON)
def test_no_shape_of_request_or_answer_is_an_error(world, messages, key, system, answer):
    for _ in range(2):
        assert not world.ask({key: messages, "system": system, "tools": TOOLS}, json.dumps(answer).encode())
        world.clock.wait(300)
