"""The runaways, each of which can be played through any door. The expected steps are written out, not computed."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from burnguard.breaker.limits import (
    compaction,
    depth,
    fanout,
    plan,
    repeat,
    sessions,
    spawn_rate,
    sustained,
    unattended,
)
from burnguard.breaker.limits.schema import Limit
from burnguard.setup.conformance.doors import load
from burnguard.setup.conformance.stage import MODEL, Activity, DoorAnswer, DoorClient

Steps = Iterator[tuple[int, DoorAnswer]]


class Runaway(NamedTuple):
    name: str
    story: str
    needs: Activity
    limits: tuple[Limit, ...]  # The first one warns, and the refusal names them all.
    warn: int | None
    stop: int
    play: Callable[[DoorClient], Steps]
    policy: Mapping[str, Any] = {}
    warns_after: bool = False  # Usage is known after its call, so the next request brings the WARN.


def _spawns(door: DoorClient, *, count: int, every: int) -> Steps:
    door.begin()
    for step in range(1, count + 1):
        answer = door.spawn()
        yield step, answer
        door.finish(answer.child)
        for second in range((step - 1) * every + 1, step * every + 1):
            door.stage.wait(1)
            if second % 30 == 0 and (ordinary := door.work()).refused:
                raise ValueError(f"an ordinary step after spawn {step} was refused: {ordinary.words}")


def _two_doors(door: DoorClient) -> Steps:
    is_proxy = isinstance(door, load("proxy"))
    other = load("api" if is_proxy else "proxy")(door.stage, door.session)
    door.begin()
    for step in range(1, 43):
        answer = door.spawn()  # The children run on, which keeps the session's clock going.
        if answer.refused and is_proxy:  # It judges a child's start first, and spending at the next model request.
            answer = answer._replace(words=f"{answer.words}\n{door.work().words}")
        yield step, answer
        door.stage.wait(171)
        other.call(125_000_000)


def _nest(door: DoorClient) -> Steps:
    door.begin()
    parent = ""
    for step in range(1, 5):
        answer = door.spawn(parent)
        yield step, answer
        parent = answer.child


def _spend(door: DoorClient, *, tokens: int) -> Steps:
    door.begin()
    for step in range(1, 25):
        door.stage.wait(30)
        yield step, door.call(tokens)


def _repeat(door: DoorClient) -> Steps:
    door.begin()
    for step in range(1, 13):
        door.stage.wait(5)
        yield step, door.work("make build")


def _compact(door: DoorClient) -> Steps:
    door.begin()
    for step in range(1, 7):
        door.stage.wait(50)
        door.compact()
        yield step, door.work()


def _sessions(door: DoorClient) -> Steps:
    for step in range(1, 23):
        door.stage.wait(5)
        yield step, type(door)(door.stage).begin()


def _plan(door: DoorClient) -> Steps:
    door.begin()
    for percent in range(70, 101, 5):
        door.stage.wait(300)
        door.report_plan(percent)
        yield percent, door.work()


RUNAWAYS = (
    Runaway(
        "storm",
        "42 spawns, one every 171 s, with an ordinary event every 30 s",
        needs="spawns",
        limits=(fanout.LIMIT,),
        warn=24,
        stop=41,
        play=partial(_spawns, count=42, every=171),
    ),
    Runaway(
        "burst", "20 spawns, one a second", "spawns", (spawn_rate.LIMIT,), 8, 16, partial(_spawns, count=20, every=1)
    ),
    Runaway("depth", "each child spawns a child", "depth", (depth.LIMIT,), None, 3, _nest),
    Runaway(
        "grind",
        "250M tokens a call; the WARN comes after the call shown",
        needs="usage",
        limits=(sustained.LIMIT,),
        warn=14,
        stop=21,
        play=partial(_spend, tokens=250_000_000),
        warns_after=True,
    ),
    Runaway(
        "mixed",
        "the storm, with 125M tokens a spawn counted elsewhere; spawn 41 sees both",
        needs="spawns",
        limits=(fanout.LIMIT, sustained.LIMIT),
        warn=24,
        stop=41,
        play=_two_doors,
    ),
    Runaway(
        "dollars",
        "$5 a call with nobody typing; the WARN comes after the call shown",
        needs="usage",
        limits=(unattended.LIMIT,),
        warn=5,
        stop=11,
        play=partial(_spend, tokens=500_000),
        policy={"prices": {MODEL: {"input": 10, "output": 10}}},
        warns_after=True,
    ),
    Runaway("repeat", "one call with one result, over and over", "repeats", (repeat.LIMIT,), 5, 10, _repeat),
    Runaway("compact", "a compaction every 50 s", "compactions", (compaction.LIMIT,), 3, 5, _compact),
    Runaway("sessions", "a new session every 5 s", "sessions", (sessions.LIMIT,), 10, 20, _sessions),
    Runaway(
        "plan",
        "the percent of a five-hour window, with stopPercent set to 95",
        needs="plan",
        limits=(plan.PERCENT,),
        warn=80,
        stop=95,
        play=_plan,
        policy={"thresholds": {"plan": {"stopPercent": 95}}},
    ),
)
