"""No name or figure from outside gets a call past the limits, or keeps later ones from being recorded."""

import os
import subprocess
import sys
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import fields

from burnguard import events as e
from burnguard.gateway import Gateway
from burnguard.gateway.intake import MAX_NAME
from burnguard.reports.replay import replay
from burnguard.store.lock import locked
from tests import hooking
from tests.driver import Driver
from tests.helpers import Clock, write_policy

ODD_NAMES = ["x" * 5000, "\udcff", "\0", "é" * MAX_NAME]


@pytest.mark.parametrize("name", ODD_NAMES, ids=range(4))
@pytest.mark.parametrize("field", ["session", "id", "agent"])
def test_a_stop_holds_under_any_name(home, name, field):
    run = Driver(home, name if field == "session" else "s", budget={"sessionTokens": 10})
    run.use(10, model=name)
    assert run.tool(**{field: name}).blocked


def test_two_long_names_stay_two(home):
    run = Driver(home)
    for ending in "aab":
        run.spawn(id="x" * 5000 + ending)
    assert run.status().spawns == 2


@pytest.mark.parametrize("tokens", [-1, 10**14, 10**30])
def test_impossible_usage_is_a_gap(home, tokens):
    run = Driver(home)
    run.use(5)
    run.use(tokens)
    assert (run.status().tokens, run.status().coverage["usage"]) == (5, "estimated")


def test_a_field_of_the_wrong_type_is_a_fault_that_ends_with_its_batch(home):
    run = Driver(home, budget={"sessionTokens": 10})
    run.use(10)
    decision = run.gateway.submit([e.Joined(session="s", project=7), e.Tool(session="s")])
    assert decision.blocked and "project" in decision.fault
    assert not run.other("t").tool().blocked and run.tool().blocked
    assert run.gateway.journal.verify()[1] == []


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow only Unicode in names")
def test_a_project_whose_name_is_not_utf8_is_counted(home, tmp_path):
    os.mkdir(folder := os.fsdecode(bytes(tmp_path) + b"/caf\xe9"))
    hooks = hooking.Hooks("claude", home, mode="enforce")
    given = hooking.spawn("claude", cwd="")
    reply = hooking.handle("claude", given, {"HOME": str(tmp_path)}, folder, gateway=hooks.gateway)
    assert (reply.stdout, hooks.status().spawns) == (b"", 1)


_FORKS = """
import os, sys, threading
from burnguard import Guard
guard = Guard("s")
guard.status()
sys.setswitchinterval(1e-6)
def fork():
    for _ in range(30):
        os.waitpid(os.fork() or os._exit(0), 0)
threads = [threading.Thread(target=fork) for _ in range(3)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
assert not guard.before_spawn(0).decision.fault
"""


def test_threads_may_fork_at_once():
    done = subprocess.run([sys.executable, "-W", "ignore", "-c", _FORKS], capture_output=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, b"")


_TEXT = st.sampled_from(["", "a", "b", "\udcff", "x" * 2000])
_NUMBER = st.sampled_from([0, 1, 500, -1, 2**63 - 1, 2**64 - 1, -(2**63), 10**30, 1_800_000_000_000])
_VALUES = {
    str: _TEXT,
    int: _NUMBER,
    int | None: st.none() | _NUMBER,
    float: st.floats(),
    bool: st.booleans(),
    e.Tokens: st.builds(e.Tokens, _NUMBER, output=_NUMBER),
    e.Source: st.sampled_from(get_args(e.Source)),
}
EVENTS = st.one_of(
    st.builds(kind, **{field.name: _VALUES[field.type] for field in fields(kind) if field.type in _VALUES})
    for kind in get_args(e.AnyEvent)
    if kind is not e.PolicySet
)


@settings(max_examples=25)
@given(st.lists(st.tuples(EVENTS, st.sampled_from([0, 1, -3600, 10**7]), st.booleans()), min_size=5, max_size=25))
def test_any_events_are_recorded_and_replay_alike(tmp_path_factory, steps):
    home, clock = tmp_path_factory.mktemp("state"), Clock()
    write_policy(home, mode="enforce", budget={"dayTokens": 1000})
    gateway = Gateway(home, clock)
    for event, seconds, stuck in steps:
        clock.wait(seconds)
        if stuck:
            with locked(home / "lock"):
                assert gateway.submit([event], patience=0).fault
        else:
            assert not gateway.submit([event]).fault
    with gateway.exclusive() as view:
        view.save(required=True)
    for session in "ab":
        assert Driver(home, session, clock).status().id == session
    result = replay(gateway.journal)
    assert (result.differences, result.damage) == ([], [])
