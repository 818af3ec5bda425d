"""`onStop` and `onWarn` run once for each cause."""

import json
import subprocess
import sys

import pytest

from burnguard import events as e
from burnguard.breaker.limits import LIMITS, brake
from burnguard.gateway import alerts
from burnguard.reports.replay import replay
from burnguard.store.lock import locked
from tests import hooking
from tests.driver import SEES_ALL, USD, Driver
from tests.helpers import box_env, wait_until, write_policy

COMMANDS = {"onStop": "stop", "onWarn": "warn"}


class Told(list):
    def take(self, *keys):
        """What has been told since the last time."""
        taken, self[:] = [(each["command"], *(each[key] for key in keys)) for each in self], []
        return taken


@pytest.fixture
def told(monkeypatch):
    found = Told()
    monkeypatch.setattr(alerts, "start", lambda command, text: found.append({"command": command, **json.loads(text)}))
    return found


def everyone_asks(run, names="abc"):
    return [run.other(name).tool().blocked for _ in range(2) for name in names]


def test_a_day_budget_warns_once_and_stops_once_a_day(home, told):
    run = Driver(home, budget={"dayUsd": 10}, **COMMANDS)
    for _ in range(2):
        run.use(1, nanos=8 * USD)
        everyone_asks(run)
        assert told.take("verdict", "refused", "resume") == [("warn", "WARN", False, None)]
        run.use(1, nanos=3 * USD)
        assert all(everyone_asks(run))
        run.wait(2 * 3600)
        assert all(everyone_asks(run, "cde"))
        assert told.take("kind", "limit", "session", "value", "threshold") == [("stop", "limit", "dayUsd", "a", 11, 10)]
        run.wait(22 * 3600)
    assert replay(run.gateway.journal).differences == []


def test_a_cap_that_was_raised_reset_or_lifted_is_told_of_again(home, told):
    run = Driver(home, budget={"dayUsd": 10}, onStop="stop")
    run.use(1, nanos=11 * USD)
    everyone_asks(run)
    write_policy(home, budget={"dayUsd": 20.5}, onStop="stop")
    run.use(1, nanos=10 * USD)
    everyone_asks(run)
    assert told.take("threshold") == [("stop", 10), ("stop", 20.5)]

    run.other("b").lift("for", "dayUsd", seconds=60)
    assert (everyone_asks(run)[:3], told) == ([True, False, True], [])
    run.wait(61)
    everyone_asks(run)
    assert told.take("session") == [("stop", "b")]

    run.lift("reset", "dayUsd")
    run.use(1, nanos=21 * USD)
    everyone_asks(run)
    assert len(told) == 1


def test_each_project_and_each_session_with_a_cap_of_its_own_is_a_cause(home, told):
    folders = ["/one/app", "/two/app"]
    run = Driver(home, budget={"sessionTokens": 5, "projects": {it: {"dayUsd": 1} for it in folders}}, onStop="stop")
    for name, folder in zip("abcd", folders * 2, strict=True):
        run.gateway.submit([e.Joined(SEES_ALL, "app", folder=folder, session=name, host="test")])
        run.other(name).use(10 if name in "ad" else 1, nanos=USD)
    everyone_asks(run, "abcd")
    assert sorted(told.take("limit", "session", "project")) == [
        ("stop", "projectUsd", "a", "app"),
        ("stop", "projectUsd", "b", "app"),
        ("stop", "sessionTokens", "a", "app"),
        ("stop", "sessionTokens", "d", "app"),
    ]


@pytest.mark.slow
def test_a_storm_of_sessions_is_one_cause_for_as_long_as_it_lasts(home, told):
    run = Driver(home, mode="enforce", thresholds={"sessions": {"warn": 2, "stop": 3}}, **COMMANDS)
    for storm in range(2):
        for number in range(200):
            run.other(f"{storm} {number}").send(e.Prompt)
            run.wait(40)
        assert told.take("limit") == [("warn", "sessions"), ("stop", "sessions")]
        run.wait(2 * 3600)


def test_a_brake_on_all_and_a_jobs_allowance_are_one_cause_each(home, told):
    run = Driver(home, onStop="stop")
    for job in ("first", "second"):
        run.gateway.record(e.Allowance(id=job, tokens=5))
        for name in "ab":
            run.other(job + name).use(10, job=job)
        everyone_asks(run, [job + "a", job + "b"])
    assert told.take("limit") == [("stop", "runTokens")] * 2
    for _ in range(2):
        run.gateway.record(brake.pull())
        everyone_asks(run)
    assert told.take("limit") == [("stop", "brake")] * 2


def test_every_limit_whose_figure_sessions_share_names_its_cause():
    assert [limit.name for limit in LIMITS.values() if limit.common_to and not limit.cause] == []


def test_shadow_mode_only_warns(home, told):
    run = Driver(home, **COMMANDS)
    for _ in range(20):
        run.spawn()
    assert told.take("verdict", "refused", "value") == [("warn", "WARN", False, 8), ("warn", "STOP", False, 16)]


def test_a_denied_action_is_one_cause_in_all_sessions(home, told):
    hooks = hooking.Hooks("codex", home, guards={"forbiddenBashPatterns": ["echo no"]}, **COMMANDS)
    for session, command in [*zip("aab", ["echo no"] * 3, strict=True), ("b", "git push --force")]:
        assert hooking.refused(hooks.call(command, session=session))
    assert "echo no" not in json.dumps(told)
    assert told.take("kind", "verdict", "limit") == [
        ("stop", "guard", "DENY", "shell.pattern"),
        ("stop", "guard", "DENY", "git.push.force"),
    ]


def test_a_stop_that_cannot_be_recorded_is_told_of_once(home, told):
    run = Driver(home, budget={"dayUsd": 1}, onStop="stop")
    run.use(1, nanos=2 * USD)
    with locked(home / "lock"):
        assert all(run.gateway.submit([e.Tool(session=name)], patience=0).blocked for name in "abab")
    assert told.take("limit", "resume") == [("stop", "dayUsd", "burn resume --all --for 30m")]


@pytest.mark.slow
def test_processes_that_meet_a_cap_together_run_each_command_once(home, tmp_path):
    log = tmp_path / "log"
    write_policy(home, budget={"dayTokens": 1000}, onStop=f"cat >> {log}", onWarn=f"cat >> {log}")
    code = (
        "import os, threading; from burnguard import Guard\n"
        "for n in range(60): (lease := Guard(f'{os.getpid()} {n}').before_call(10)).blocked or lease.complete(10)\n"
        "[thread.join() for thread in threading.enumerate() if 'wait' in thread.name]"
    )
    racers = [
        subprocess.Popen([sys.executable, "-c", code], env=box_env(), stderr=subprocess.DEVNULL) for _ in range(4)
    ]
    assert [racer.wait() for racer in racers] == [0] * 4
    lines = wait_until(lambda: log.exists() and log.read_text().splitlines())
    assert sorted(json.loads(line)["verdict"] for line in lines) == ["STOP", "WARN"]
    assert [path for path in home.rglob("*") if path.is_file() and b"cat >>" in path.read_bytes()] == [
        home / "burn-policy.json"
    ]
