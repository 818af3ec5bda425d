import asyncio
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from burnguard import BurnStop, Guard
from burnguard.gateway import Gateway
from burnguard.integrations._agent import Setup
from tests import histories
from tests.helpers import box_env, burn, write_policy
from tests.hooking import shell


def counts(guard):
    status = guard.status()
    return status["tokens"], status["estimatedTokens"], status["callsInFlight"]


def test_usage_replaces_the_estimate():
    guard = Guard("s")
    with guard.before_call(120_000) as call:
        assert counts(guard) == (0, 120_000, 1)
        call.complete(87_000, output=1000, usd=0.25)
    assert (counts(guard), guard.status()["usd"]) == ((87_000, 0, 0), 0.25)


@pytest.mark.parametrize(("error", "expected"), [(ConnectionError, (0, 0, 0)), (KeyboardInterrupt, (None, 50, 0))])
def test_an_error_releases_the_estimate_and_an_interruption_keeps_it(error, expected):
    guard = Guard("s")
    with pytest.raises(error), guard.before_call(50):
        raise error
    assert counts(guard) == expected


def test_the_body_of_a_blocked_lease_never_runs(tmp_path):
    write_policy(tmp_path, mode="enforce")
    with pytest.raises(BurnStop, match="depth") as stop, Guard("s", home=tmp_path).before_spawn(2):
        pytest.fail("it ran")
    assert pickle.loads(pickle.dumps(stop.value)).decision == stop.value.decision


def test_a_child_that_crashes_counts_and_one_that_never_started_does_not():
    guard = Guard("s")
    with pytest.raises(ZeroDivisionError), guard.before_spawn(0):
        raise ZeroDivisionError
    guard.before_spawn(0).fail()
    with guard.before_spawn(0) as spawn:
        spawn.fail()
    assert guard.status()["spawns"] == 1


def test_tasks_share_the_limits(home):
    write_policy(home, mode="enforce")
    guard = Guard("s")

    async def child():
        async with await guard.abefore_spawn(0), await guard.abefore_call(10) as call:
            call.complete(7)

    async def many():
        return await asyncio.gather(*(child() for _ in range(30)), return_exceptions=True)

    assert sum(isinstance(result, BurnStop) for result in asyncio.run(many())) == 15
    assert counts(guard) == (105, 0, 0)


def test_a_warning_is_logged_once(caplog):
    for _ in range(12):
        Guard("s").before_spawn(0)
    assert [record.message[:21] for record in caplog.records] == ["burn WARN: spawn rate"]


def test_names_stay_text_in_headers():
    assert Guard("é\r\nx: 1").before_call(1, "c 1").headers == {
        "x-burn-session": "%C3%A9%0D%0Ax:%201",
        "x-burn-call": "c%201",
    }


@pytest.mark.parametrize(
    "misuse",
    [
        lambda: Guard(""),
        lambda: Guard("s").before_spawn(-1),
        lambda: Guard("s").before_call(float("nan")),
        lambda: Guard("s").before_call("5"),
        lambda: Guard("s").before_call(1).complete(5, output=6),
    ],
)
def test_wrong_arguments_are_named(misuse):
    with pytest.raises(ValueError, match=r"session_id|parent_depth|tokens"):
        misuse()


@pytest.mark.parametrize(
    "use",
    [
        "Guard('s', home).before_call(10, model='gpt-4o').complete(5)",
        "Guard('s', home).record_model_usage(5, model='gpt-4o')",
        "ToolLoop('s', home=home).check({'content': [], 'model': 'gpt-4o', 'usage': {'input_tokens': 5}})",
        "handle('claude', sys.stdin.buffer.read(), {}, '/', gateway=Gateway(home))",  # As `burn_hooks(home=...)` does.
    ],
)
def test_a_state_directory_that_is_named_is_the_only_one_written(home, tmp_path, use):
    program = f"""if True:
        import sys
        from burnguard import Guard
        from burnguard.gateway import Gateway
        from burnguard.hook.handler import handle
        from burnguard.integrations.tool_loop import ToolLoop
        home = sys.argv[1]
        {use}
        Guard('s', home).before_spawn(0)
        Guard('s', home).check_intent('wallet_sign')
    """
    transcript = histories.Claude("s", folder=tmp_path / "claude")
    transcript.turn()
    given = shell("claude", "ls", transcript_path=str(transcript.path))
    env = box_env(BURN_HOME="")
    subprocess.run([sys.executable, "-c", program, tmp_path / "state"], input=given, env=env, check=True)
    assert Guard("s", tmp_path / "state").status()["usd"] > 0
    assert list(home.parent.iterdir()) == []


@pytest.mark.parametrize(
    "call",
    [
        lambda guard, _: guard.before_spawn(0),
        lambda guard, _: guard.before_call(1, model="gpt-4o"),
        lambda _, lease: lease.complete(1, model="gpt-4o"),
        lambda guard, _: guard.record_model_usage(1, model="gpt-4o"),
        lambda guard, _: guard.check_intent("bash", command="git push --force"),
        lambda guard, _: guard.check_intent("wallet_sign"),
    ],
)
def test_a_call_reads_the_policy_once(home, monkeypatch, call):
    gateway, reads = Gateway(home), []
    guard, policies = Guard("s", gateway=gateway), gateway.policies
    lease = guard.before_call(1)
    monkeypatch.setattr(gateway, "policies", lambda root: reads.append(root) or policies(root))
    call(guard, lease)
    assert len(reads) == 1


@pytest.mark.parametrize(("budget", "times_told"), [({"dayUsd": 5}, 1), ({"dayTokens": 10**6}, 0)])
def test_a_dollar_cap_says_once_that_it_cannot_count_a_call_with_no_model(home, caplog, budget, times_told):
    write_policy(home, budget=budget)
    for _ in range(3):
        Guard("s").before_call(10).complete(100)
    assert caplog.text.count("named neither its model nor its cost") == times_told


@pytest.mark.parametrize(("model", "times_told"), [("", 1), ("gpt-4.1", 0)])
def test_a_cap_says_once_that_an_estimate_with_no_model_has_no_dollars(home, caplog, model, times_told):
    write_policy(home, budget={"dayUsd": 5})
    for _ in range(3):
        Guard("s").before_call(10, model=model).finished()
    assert caplog.text.count("counts toward no dollar cap") == times_told


@pytest.mark.parametrize("url", ["http://127.0.0.1:18080", Path("https://burn.internal/x"), "postgresql://db/burn"])
def test_a_url_is_no_state_directory(url, monkeypatch):
    with pytest.raises(ValueError, match="home must be a folder on this machine, not a URL"):
        Guard("s", home=url)
    with pytest.raises(ValueError, match="not a URL"):
        Setup("langchain", home=url)
    monkeypatch.setenv("BURN_HOME", str(url))
    assert burn("status", check=False).stderr.startswith("burn: BURN_HOME must be a folder")
    assert list(Path.cwd().iterdir()) == []
