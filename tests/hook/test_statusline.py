import json
import os
import random
import time

import pytest

from burnguard import hook_scripts
from burnguard.hook import statusline
from burnguard.hook.contract import Request
from burnguard.hook.statusline import figures
from burnguard.reports.statusline import line
from burnguard.usage import follower
from burnguard.usage.recent import recent_usage
from tests.helpers import CAPTURES, box_env, burn
from tests.histories import Claude, Codex, work
from tests.hooking import Hooks, refused, run_hook, spawn

CAPTURE = json.loads((CAPTURES / "claude-code/hooks/statusLine.json").read_text())


def given(log, **fields):
    return json.dumps(CAPTURE | {"session_id": log.session, "transcript_path": str(log.path)} | fields).encode()


def ask(hooks, log, later=None, **fields):
    return figures(Request.of(given(log, **fields), box_env(), os.environ["HOME"], gateway=hooks.gateway, later=later))


def plan(hooks, percent, resets=1_800_010_000):
    return {"rate_limits": {"five_hour": {"used_percentage": percent, "resets_at": resets}, "other": "text"}}


@pytest.fixture
def hooks(home):
    hooks = Hooks("claude", home, mode="enforce", thresholds={"plan": {"stopPercent": 95}})
    hooks.clock.now = round(time.mktime((*time.localtime()[:3], 0, 30, 0, 0, 0, -1))) * 1000  # Files are newer.
    return hooks


def answered(hooks, log, **usage):
    log.at = hooks.clock.now - 5000
    log.turn(**usage)


def test_pace_covers_ten_minutes_of_the_whole_tree_and_follows_appends(hooks):
    root = Claude("s", at=hooks.clock.now - 11 * 60_000)
    root.turn()
    old = root.total
    answered(hooks, root)
    assert ask(hooks, root).per_minute.tokens == (root.total - old) / 10
    answered(hooks, child := root.child("a1"))
    root.append(b'{"half":')
    found = ask(hooks, root)
    assert (found.per_minute.tokens, found.context_tokens) == ((root.total - old + child.total) / 10, 10_050)


def start_large(hooks, log, tokens=160_000):
    log.added = tokens
    answered(hooks, log)


def test_rewrites_are_todays_of_every_session_and_a_copy_counts_once(hooks):
    root, other = Claude("s"), Claude("other", at=hooks.clock.now - 3_600_000)
    other.added = 160_000
    other.turn(output=0)
    other.turn(miss=True, output=0)  # Yesterday.
    answered(hooks, other, miss=True, output=0)
    Claude("resumed").append(other.path.read_bytes())
    start_large(hooks, root)
    answered(hooks, root, miss=True)
    each = 160_000 * 6.25 / 10**6  # At the model's price for a cache write.
    assert ask(hooks, root).rewrites_today_usd == pytest.approx(2 * each)
    hooks.clock.wait(31)
    answered(hooks, other, miss=True)
    recent_usage.cache_clear()  # As in a new process.
    assert ask(hooks, root).rewrites_today_usd == pytest.approx(3 * each)


def test_rewrites_are_what_burn_rewrites_shows_as_lost(hooks):
    root = Claude("s")
    start_large(hooks, root, 200_000)
    start_large(hooks, root.child("fresh"), 300_000)
    root.added = 250_000  # New content is no loss either.
    answered(hooks, root)
    assert ask(hooks, root).rewrites_today_usd == 0
    root.added = 7000
    answered(hooks, root, miss=True)
    lost = json.loads(burn("rewrites", "s", "--json").stdout)["total"]["lost"]
    assert (lost["tokens"], lost["usd"]) == (450_000, ask(hooks, root).rewrites_today_usd)


def test_the_nearest_limit(hooks):
    root = Claude("s")
    assert line(ask(hooks, root), colour=False) == "burn 0/min · rewrites $0.00 · no hooks seen"
    lines = []
    for _ in range(16):
        hooks.send(spawn("claude"))
        lines.append(line(ask(hooks, root), colour=False).rpartition(" · ")[2])
    assert lines[2::6] + lines[-1:] == [
        "spawnRate 3/16",
        *(f"WARN spawnRate {n}/16" for n in (9, 15)),
        "STOP spawnRate 16/16",
    ]


def test_plan_figures_feed_the_forecast_and_the_limit(hooks):
    root, idle = Claude("s"), Claude("idle")
    resets = hooks.clock.now // 1000 + 10_000
    assert ask(hooks, root, **plan(hooks, 50, resets)).forecast is None
    hooks.clock.wait(120)
    assert ask(hooks, root, **plan(hooks, 60, resets)).forecast.minutes_to_limit == 8
    assert line(ask(hooks, idle, **plan(hooks, 5, resets)), colour=False).endswith("5h full in 8m")
    assert not refused(hooks.call("ls"))
    ask(hooks, root, **plan(hooks, 96, resets))
    assert refused(hooks.call("pwd"))
    hooks.clock.wait(6 * 60)
    assert ask(hooks, root, **plan(hooks, 96, resets)).forecast is None  # No response since, so it is not fresh.


def test_a_backlog_is_left_to_the_worker(hooks, monkeypatch):
    monkeypatch.setattr(statusline, "PATIENCE", 0)
    monkeypatch.setattr(follower, "SLICE_BYTES", 1)
    root, chores = Claude("s"), []
    work(root, 3 * 10**6, random.Random(1))
    early = line(ask(hooks, root, lambda _, steps, __: chores.append(steps)), colour=False)
    assert early.startswith("burn reading… · rewrites $0.00+")
    for steps in chores:
        list(steps)
    assert ask(hooks, root).context_tokens == root.cached


@pytest.mark.parametrize("env", [{}, {"BURN_NO_WORKER": "1"}])
def test_the_script_and_the_command(env):
    root = Claude("s", at=time.time_ns() // 10**6 - 60_000)
    root.turn()
    expected = "burn 1,005/min · ctx 10K · rewrites $0.00 · no hooks seen\n"
    assert run_hook("", given(root), hook_scripts.argv("statusline"), **env).decode() == expected
    assert burn("statusline", input=given(root).decode(), **env).stdout == expected
    assert burn("statusline", input="[1", **env).stdout.startswith("burn: stdin is not Claude Code's status JSON")


def test_a_companion_line_for_codex():
    now = time.time_ns() // 10**6
    log = Codex(at=now - 130_000)
    for percent, seconds in ((40, 5), (50, 120)):
        window = {"used_percent": percent, "window_minutes": 300, "resets_at": now // 1000 + 9000}
        log.turn(seconds=seconds, rate_limits={"primary": window})
    assert (
        burn("statusline", "t1").stdout
        == "burn 210/min · ctx 1,000 · rewrites $0.00 · no hooks seen · 5h full in 10m\n"
    )
