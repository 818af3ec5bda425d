"""Random histories: the counts add up, and neither caches, pruning nor the process asked change an answer."""

import random
import shutil

import pytest

from burnguard import events as e
from burnguard.breaker.pieces import Session
from burnguard.gateway import Gateway, view
from burnguard.gateway.prune import prune
from burnguard.reports.replay import replay
from burnguard.reports.spend import spend
from burnguard.reports.status import status
from tests.driver import SEES_ALL, USD
from tests.helpers import Clock, write_policy

POLICY = {
    "thresholds": {
        "spawnRate": {"warn": 2, "stop": 4, "windowActiveMinutes": 5},
        "sustained": {"stopTokens": 900, "windowActiveMinutes": 8},
        "localCompute": {"stopConcurrent": 4, "warnOccupiedMs": 50_000},
        "repeat": {"warn": 2, "stop": 3},
        "sessions": {"stop": 2},
    },
    "budget": {"dayUsd": 400},
    "mode": "enforce",
}


def random_event(rng, era, now):
    def name(kind):
        return f"{era}{kind}{rng.randrange(8)}"

    base = {"session": rng.choice("st"), "host": "h"}
    agent, source = rng.choice(["", name("a")]), rng.choice(["api", "proxy"])
    pair = rng.choice(["", name("c")]) if source == "proxy" else ""
    tokens, nanos = e.Tokens(rng.randrange(200), output=rng.randrange(9)), rng.choice([None, rng.randrange(9 * USD)])
    return rng.choice(
        [
            e.Joined(**base, coverage=SEES_ALL),
            e.Spawn(**base, id=name("s"), agent=agent, expires=rng.random() < 0.5),
            e.SpawnRefused(**base, id=name("s")),
            e.AgentStart(**base, agent=name("a"), depth=rng.choice([None, 1, 3]), refusable=rng.random() < 0.3),
            e.AgentStop(**base, agent=name("a")),
            e.Call(**base, id=name("c"), source=source, pair=pair, estimate=rng.randrange(99), upstream="u"),
            e.Usage(**base, id=name("c"), source=source, pair=pair, tokens=tokens, nanos=nanos),
            e.Usage(
                **base, id=name("c"), source="transcript", tokens=tokens, nanos=nanos, at=now - rng.randrange(9999)
            ),
            e.CallEnd(**base, id=name("c"), source=source, outcome=rng.choice(["ran", "released", "lost"])),
            e.Tool(**base, agent=agent, digest="d", exact=True),
            e.ToolResult(**base, agent=agent, digest="d", result="r"),
            rng.choice([e.Prompt, e.SessionStart, e.SessionEnd, e.Compaction])(**base),
            rng.choice([e.PausePoint, e.TurnEnd])(**base, agent=agent),
            e.Override(
                **base, id=name("o"), how=rng.choice(["once", "for", "reset"]), limits=("spawnRate",), until=now + 9000
            ),
        ]
    )


@pytest.mark.parametrize("seed", range(12))
def test_a_random_history(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(view, "SAVE_EVERY", 7)
    rng, clock = random.Random(seed), Clock()
    for name in ("calm", "rough"):
        write_policy(tmp_path / name, **POLICY)
    calm = Gateway(tmp_path / "calm", clock)
    rough = [Gateway(tmp_path / "rough", clock) for _ in range(3)]
    for era in range(3):
        for _ in range(120):
            clock.wait(rng.choice([0, 0, 1, 20, 100, -1]))
            event = random_event(rng, era, clock())
            expected = calm.submit([event])
            assert not expected.fault
            assert rng.choice(rough).submit([event]) == expected
            if rng.random() < 0.02:
                shutil.rmtree(tmp_path / "rough" / "cache", ignore_errors=True)
        assert (replay(rough[0].journal).differences, replay(calm.journal).differences) == ([], [])
        clock.wait(3 * 86400)
        assert prune(rough[0], e.DAY).segments

    assert status(rough[1]).sessions == status(calm).sessions
    for gateway in (calm, rough[2]):
        rows, sessions = gateway.read(lambda state: (spend(state), list(state.all(Session))))
        for id, _, session in sessions:
            own = [row for row in rows if row.session == id]
            assert session.tokens == sum(row.tokens.total for row in own) > 0
            assert session.estimated == sum(row.estimate for row in own)
            assert session.nanos == sum(row.nanos or 0 for row in own)
            assert session.spawns == sum(session.depths.values())
            assert min(session.calls_in_flight, session.children_in_flight, session.unattended_nanos) >= 0
