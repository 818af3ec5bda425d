"""The hook that waits, as a process of its own."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from burnguard import events as e
from burnguard import hook_scripts
from burnguard.gateway import Gateway
from burnguard.hook import waiting, worker
from burnguard.hook.contract import Request
from burnguard.hook.handler import serve
from burnguard.platforms.locks import is_held
from burnguard.store import waiters
from burnguard.store.lock import locked
from tests.driver import USD, Driver
from tests.helpers import box_env, burn, burn_json, has_ended, running, wait_until, write_policy
from tests.hooking import Hooks, payload, refused, run_hook, shell

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")]


def request(number):
    return payload("codex", "PreModelRequest", request_id=str(number))


def spend(home, usd=6):
    Gateway(home).record(e.Usage(session="s", host="codex", tokens=e.Tokens(1), nanos=usd * USD))


@contextmanager
def held(home, command=None, **env):
    """Codex's third request after a STOP."""
    write_policy(home, budget={"dayUsd": 5})
    spend(home)
    assert [run_hook("codex", request(number), **env) for number in range(2)] == [b"", b""]
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with running(command or hook_scripts.argv("codex"), env=box_env(**env), **pipes) as hook:
        hook.stdin.write(request(2))
        hook.stdin.close()
        wait_until(lambda: (home / "paused").exists() and any((home / "paused").iterdir()))
        wait_until(lambda: not waiters.have_left(home, "s"))
        yield hook


@pytest.mark.parametrize(
    "lift",
    [("resume", "--reset"), ("resume",), ("resume", "--all", "--for", "1h"), ("budget", "--day", "7")],
    ids=" ".join,
)
def test_it_waits_without_the_worker_or_a_lock_until_a_person_lifts_the_stop(home, lift):
    with held(home) as hook:
        assert worker.stop(home)
        assert "It is paused" in burn("status").stdout
        assert [block["outcome"] for block in burn_json("blocks")["sessions"][0]["blocks"]] == ["pause"]
        wait_until(lambda: not is_held(home / "lock"))
        assert hook.poll() is None
        burn(*lift)
        assert (hook.wait(30), hook.stdout.read()) == (0, b"")
    assert not burn_json("status")["sessions"][0]["paused"]


def test_a_stop_that_comes_during_the_pause_holds_on_when_the_first_is_lifted(home):
    def reasons():
        return [block["limit"] for block in burn_json("blocks")["sessions"][0]["blocks"]]

    with held(home, BURN_NO_WORKER="1") as hook:
        burn("stop", "s")
        burn("budget", "--day", "off")
        wait_until(lambda: reasons()[-1] == "brake" and len(burn_json("status")["sessions"][0]["findings"]) == 1)
        assert hook.poll() is None
        burn("resume", "s", "--reset")
        assert hook.wait(30) == 0


def test_it_leaves_when_nobody_listens_for_its_reply(home):
    with held(home) as hook:
        hook.stdout.close()
        assert hook.wait(30) == 1
    (session,) = burn_json("status")["sessions"]
    assert (session["paused"], session["blocked"]) == (False, True)


def test_it_leaves_when_its_host_is_killed(home):
    with held(home, ["sh", "-c", '"$@"; true', "sh", *hook_scripts.argv("codex")]) as host:
        (hook,) = map(int, Path(f"/proc/{host.pid}/task/{host.pid}/children").read_text().split())
        host.kill()
        wait_until(lambda: has_ended(hook))


def test_a_paused_session_stays_in_status_however_many_come_after_it(home):
    with held(home):
        for number in range(12):
            Gateway(home).record(e.Tool(session=f"later{number}", host="test"))
        assert "It is paused" in burn("status").stdout


def test_it_reads_the_state_only_after_a_change_and_sleeps_through_midnight(home, monkeypatch):
    hooks = Hooks("codex", home, budget={"dayUsd": 5})
    run, reads = Driver(home, clock=hooks.clock), []
    run.use(1, nanos=6 * USD)
    asked = [Request.of(request(number), box_env(), str(home.parent), gateway=hooks.gateway) for number in range(3)]
    paused = [serve("codex", each) for each in asked][-1].paused
    steps = iter([*[lambda: None] * 20, lambda: run.wait(86_400), lambda: run.other("t").tool(), lambda: None])

    def sleep(host, seconds):
        return (step := next(steps, None)) is not None and (step() or True)

    read = hooks.gateway.read
    monkeypatch.setattr(waiting, "_host_stays", sleep)
    monkeypatch.setattr(hooks.gateway, "read", lambda ask: reads.append(ask) or read(ask))
    assert not waiting._wait_for_news(hooks.gateway, paused, 0)
    assert len(reads) == 2


def test_an_agent_whose_reports_cannot_be_counted_is_held_at_once(home):
    hooks = Hooks("codex", home, budget={"sessionUsd": 5})
    Driver(home, clock=hooks.clock).use(1, nanos=6 * USD)
    with locked(home / "lock"):
        reply = serve("codex", Request.of(request(0), box_env(), str(home.parent), gateway=hooks.gateway))
    assert reply.paused.unrecorded


@pytest.mark.parametrize("args, waits", [(["preToolUse"], False), (["preToolUse", "waits"], True)])
def test_copilot_waits_only_where_its_wiring_has_the_time(home, args, waits):
    """At its time-out Copilot CLI would run the tool."""
    hooks = Hooks("copilot", home, budget={"sessionUsd": 5})
    Driver(home, clock=hooks.clock).use(1, nanos=6 * USD)
    calls = (shell("copilot", f"echo {number}", timestamp=number // 2) for number in range(5))
    *first, last = (serve("copilot", Request.of(it, box_env(), str(home.parent), args, hooks.gateway)) for it in calls)
    assert all(refused(reply.stdout) and not reply.paused for reply in first)
    assert (bool(last.paused), refused(last.stdout)) == (waits, not waits)
