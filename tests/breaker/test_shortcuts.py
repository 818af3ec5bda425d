"""Random histories under random policies: whatever is left out to save time changes no verdict."""

import random
import sys
from collections import Counter

import pytest
from msgspec.structs import replace

from burnguard import events as e
from burnguard.breaker import gauges
from burnguard.breaker.judge import judge
from burnguard.breaker.limits import JUDGED_BY, LIMITS, brake, team_lease
from burnguard.gateway import Gateway, batch
from burnguard.reports import replay as replaying
from burnguard.reports.replay import replay
from tests.breaker.test_fold import random_event
from tests.driver import SEES_ALL, USD
from tests.helpers import Clock, write_policy

PERIODS = [f"{period}{unit}" for period in ("day", "week", "month") for unit in ("Usd", "Tokens")]


def random_policy(rng, *, has_budget):
    def levels(warn, stop, most, least=1):
        return {key: rng.choice([None, *(rng.randint(least, most) for _ in range(3))]) for key in (warn, stop)}

    def caps(keys):
        return {key: rng.randint(1, 60 if key.endswith("Usd") else 3000) for key in rng.sample(keys, 2)}

    thresholds = {
        "spawnRate": levels("warn", "stop", 6),
        "fanout": levels("warn", "stop", 9),
        "sustained": levels("warnTokens", "stopTokens", 2000) | {"windowActiveMinutes": rng.choice([None, 5])},
        "localCompute": levels("warnConcurrent", "stopConcurrent", 9) | {"warnOccupiedMs": 500_000},
        "unattended": levels("warnUsd", "stopUsd", 20) | levels("warnMinutes", "stopMinutes", 3),
        "repeat": levels("warn", "stop", 4, least=2),
        "compaction": levels("warn", "stop", 2),
        "sessions": levels("warn", "stop", 3),
        "plan": levels("warnPercent", "stopPercent", 100) | {"stopRisePoints": 9},
    }
    budget = caps([*PERIODS, "sessionUsd", "sessionTokens"])
    budget |= {"projects": {"/app": caps(PERIODS)}, "hosts": {"codex": caps(PERIODS)}}
    return {"mode": rng.choice(["shadow", "enforce"]), "thresholds": thresholds, "budget": budget if has_budget else {}}


def random_events(rng, era, now):
    """What `random_event` gives, and jobs, plans, chains, brakes, estimates, deliveries and conversations."""
    base, id, nanos = {"session": rng.choice("stu"), "host": "codex"}, f"{rng.random()}", rng.randrange(5 * USD)
    step = e.Step("bash", rng.choice("aab"), rng.choice("rrrq"))
    turn = e.Turn("c", "t", now // 1000, (step,), attended=rng.random() < 0.1, is_ongoing=True)
    request = e.Call(**base, id=id, source="proxy", upstream="u", digest=id, turn=turn, estimate=9, nanos=nanos)
    call = e.Tool(**base, digest=step.digest, exact=True, delivery=e.Delivery(id, step.digest, "hook", id))
    others = [
        [e.Joined(**base, coverage=SEES_ALL if base["session"] == "s" else e.Coverage(), folder="/app")],
        [e.Allowance(id=id, nanos=nanos, tokens=300, spawns=1, until=now + 300_000), e.Joined(**base, job=id)],
        [e.PlanUsage(**base, window="w", percent=rng.randrange(101))],
        [e.Prompt(**base, project="p", headless=rng.choice(["", "h", "h"]))],
        [e.Activity(**base, step=each, opening=50, window=1000) for each in ("prompt", "call")],
        [rng.choice([brake.pull("t"), e.Override(session="t", id=id, how="reset", limits=tuple(LIMITS))])],
        [call, e.ToolResult(**base, digest=step.digest, result=step.result)],
        [e.Compaction(**base)],
        [request, e.Usage(**base, id=id, source="proxy", tokens=e.Tokens(30), nanos=nanos)],
    ]
    return rng.choices(others, [2, 1, 2, 2, 1, 1, 5, 1, 6])[0] if rng.random() < 0.5 else [random_event(rng, era, now)]


def write_history(home, seed):
    """A budget may be set only part of the way through, and the policy file may be broken for a while."""
    rng, clock = random.Random(seed), Clock()
    gateway = Gateway(home, clock)
    for era in range(3):
        write_policy(home, **random_policy(rng, has_budget=era >= seed % 4))
        for step in range(130):
            if step == 120:
                (home / "burn-policy.json").write_text("{")
            for event in random_events(rng, era, clock()):
                clock.wait(rng.choice([0, 0, 1, 20, 60, -1]))
                assert not gateway.submit([event]).fault
    return gateway.journal


@pytest.mark.slow
def test_no_limit_is_passed_over_that_would_have_fired(tmp_path, monkeypatch):
    def judge_both_ways(context, event, **options):
        with monkeypatch.context() as patch:
            patch.setattr(gauges, "limits_to_read", lambda policy, kind: [(None, JUDGED_BY[kind])])
            in_full = judge(context, event, **options)
        fired.update(finding.limit for finding in (in_full.findings if in_full else ()))
        verdicts.append((judge(context, event, **options), in_full))
        return in_full

    verdicts, fired = [], Counter()
    monkeypatch.setattr(batch, "judge", judge_both_ways)
    for seed in range(12):
        write_history(tmp_path / str(seed), seed)
    assert [pair for pair in verdicts if pair[0] != pair[1]] == []
    assert LIMITS.keys() - fired.keys() == set(team_lease.NAMES)  # Those have tests of their own.


@pytest.mark.parametrize("seed", range(4))
def test_a_replay_that_keeps_less_gives_the_recorded_verdicts(home, seed):
    result = replay(write_history(home, seed))
    assert result.decisions > 100 and (result.differences, result.damage) == ([], [])


@pytest.mark.skipif(sys.platform != "linux", reason="a replay forks only on Linux")
@pytest.mark.parametrize("seed", [1, 3])
@pytest.mark.parametrize("copy_fails", [False, True])
def test_two_processes_find_the_same_differences_as_one(home, monkeypatch, seed, copy_fails):
    def differing(context, event):
        decision = judge(context, event)
        return decision and replace(decision, news=not decision.news)

    journal = write_history(home, seed)
    monkeypatch.setattr(replaying, "judge", differing)
    alone = replay(journal)
    monkeypatch.setattr(replaying, "_SHARED_FROM_BYTES", 0)
    monkeypatch.setattr(replaying, "cores", lambda: 2)
    monkeypatch.setattr(replaying.forks, "can_fork", lambda: True)
    if copy_fails:
        monkeypatch.setattr(replaying.forks, "_start", lambda *_: (home / "missing").stat())
    assert replay(journal) == alone and len(alone.differences) == alone.decisions
