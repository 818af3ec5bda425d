"""A hook that has no time to rebuild the index."""

import asyncio
import shutil

import pytest

from burnguard import cards
from burnguard import events as e
from burnguard.gateway import Gateway, locking, recent, view
from burnguard.gateway.detached import start_module
from burnguard.gateway.prune import prune
from burnguard.hook.worker.requests import respond
from burnguard.proxy.recorder import Recorder
from burnguard.reports.replay import replay
from burnguard.store import hurry
from burnguard.store.lock import is_held, is_rebuilding, locked
from tests.driver import USD, Driver
from tests.helpers import box_env, wait_until
from tests.histories import Claude
from tests.hooking import Hooks, refused, shell
from tests.leasing import in_a_team, sync

DENIAL = (e.Finding("some.rule", "STOP", enforced=True),)


@pytest.fixture
def started(monkeypatch):
    """Every rebuild takes too long. This lists the processes that would have been started to finish one."""
    for name in ("_SHOW_EVERY", "_LEAST_CATCHING_UP"):
        monkeypatch.setattr(locking, name, 0)
    monkeypatch.setattr(view, "_READING_TIME", 0)
    monkeypatch.setattr(view, "_PROGRESS_STEP", 10)
    modules = []
    monkeypatch.setattr("burnguard.gateway.detached.start_module", lambda name, home: modules.append(name))
    return modules


def without_index(run):
    """Other sessions fill the journal, and then the cache is lost."""
    run.gateway.record(*(e.Tool(session=f"other {number % 5}") for number in range(300)))
    shutil.rmtree(run.home / "cache")


def ask(run, event):
    with hurry.within(0):
        return Gateway(run.home, run.clock).submit([event])


def test_caps_and_suspensions_hold_from_the_latest_records_and_each_call_says_so(home, started):
    run = Driver(home, mode="enforce", budget={"sessionUsd": 5})
    for run.session in ("spent", "lifted"):
        run.use(1, nanos=5 * USD)
    run.lift("for", "sessionUsd")
    without_index(run)
    asked = [e.Tool(session=name) for name in ("spent", "lifted", "new")]
    decisions = [ask(run, event) for event in (*asked, e.Tool(session="new", rulings=DENIAL), e.Spawn(session="new"))]
    assert [decision.blocked for decision in decisions] == [True, False, False, True, True]
    assert all("rebuilding its index" in decision.fault for decision in decisions)
    assert set(started) == {"burnguard.gateway.rebuild"}


def test_a_days_cap_holds_for_a_new_session(home, started):
    run = Driver(home, budget={"dayUsd": 5})
    for run.session in "abcde":
        run.use(1, nanos=USD)
    without_index(run)
    assert [finding.limit for finding in ask(run, e.Prompt(session="new")).findings] == ["dayUsd"]


@pytest.mark.parametrize("fault", ["no index", "stuck lock"])
@pytest.mark.parametrize(
    ("ci", "teams_spending", "gives_back", "allowed", "reason"),
    [
        ("", 0, False, 2 + 5, "until it can write to its journal again"),
        ("true", 0, False, 2, "has spent its lease"),
        ("", 0, True, 5, "the $5.00 allowed offline"),
        ("", 99, False, 1, "team budget (today): $100.00"),
    ],
)
def test_a_teams_lease_and_cap_hold(home, request, monkeypatch, fault, ci, teams_spending, gives_back, allowed, reason):
    monkeypatch.setenv("BURN_TEAM_DATABASE", "service=never-used")
    monkeypatch.setenv("CI", ci)
    run = in_a_team(home)
    sync(run, 30)
    run.use(1, nanos=20 * USD)
    sync(run, 2, spent=teams_spending)
    if gives_back:
        run.gateway.record(e.TeamSync("unanswered", gives_back=True))

    def after_spending(usd):
        Driver(home, clock=run.clock).use(1, nanos=round(usd * USD))
        if fault == "stuck lock":
            with locked(home / "lock"):
                return Gateway(home, run.clock).submit([e.Tool(session="new")], patience=0)
        without_index(run)
        return ask(run, e.Tool(session="new"))

    if fault == "no index":
        request.getfixturevalue("started")
    within, past = after_spending(allowed - 0.25), after_spending(0.25)
    assert (bool(within.fault and past.fault), within.blocked, past.blocked) == (True, False, True)
    assert reason in cards.card(past)


def test_a_stop_stands_although_what_caused_it_is_too_far_back(home, started, monkeypatch):
    monkeypatch.setattr(recent, "_RECORDS_A_SECOND", 10)
    run = Driver(home, budget={"sessionUsd": 5})
    run.use(1, nanos=5 * USD)
    assert all(run.tool().blocked for _ in range(10))
    without_index(run)
    assert ask(run, e.Tool(session="s")).blocked
    run.lift("reset", "sessionUsd")
    without_index(run)
    assert not ask(run, e.Tool(session="s")).blocked


@pytest.mark.parametrize("is_pruned", [False, True])
def test_the_last_valid_policy_is_found_without_it(home, started, is_pruned):
    run = Driver(home, budget={"sessionUsd": 5})
    without_index(run)
    if is_pruned:
        prune(run.gateway, 0)
        without_index(run)
    (home / "burn-policy.json").write_text("{")
    with hurry.within(0):
        assert Gateway(home).policy().budget.session_usd == 5


def test_hooks_alone_finish_it_step_by_step_and_lose_no_usage(home, started):
    run = Driver(home)
    run.use(1000)
    without_index(run)
    for used in range(1, 100):  # noqa: B007
        with hurry.within(0):
            gateway = Gateway(home, run.clock)
            fault = gateway.submit([e.Usage(session="s", tokens=e.Tokens(1))]).fault
            gateway.hand_over_retries()
        if not fault:
            break
    assert 10 < used < 99 and not is_rebuilding(home)
    assert (run.other("s").status().tokens, replay(run.gateway.journal).differences) == (1000 + used, [])


def test_another_process_finishes_what_a_hook_began(home, started, monkeypatch):
    run = Driver(home)
    run.use(7)
    without_index(run)
    monkeypatch.setattr("burnguard.gateway.detached.start_module", start_module)
    assert refused(respond("claude", shell("claude", "git push --force"), box_env(), str(home.parent), ["hook"], "")[0])
    wait_until(lambda: (home / "rebuild.lock").exists() and not (is_rebuilding(home) or is_held(home / "rebuild.lock")))
    assert (ask(run, e.Tool(session="s")), run.status().tokens) == (e.Decision(), 7)


def test_an_override_that_meets_a_stuck_lock_holds_at_once(home, monkeypatch):
    monkeypatch.setattr("burnguard.gateway.PATIENCE", 0)
    run = Driver(home, budget={"sessionTokens": 1})
    run.use(1)
    with locked(home / "lock"):
        run.lift("for", "sessionTokens")
        assert not run.other("s").gateway.submit([e.Tool(session="s")], patience=0).blocked
    assert not run.tool().blocked and replay(run.gateway.journal).differences == []


def test_the_proxy_holds_a_request_until_the_index_is_whole(home, started, monkeypatch):
    monkeypatch.setattr("burnguard.proxy.recorder.PATIENCE", 0)
    run = Driver(home, budget={"sessionTokens": 5})
    run.use(5)
    without_index(run)
    recorder = Recorder(Gateway(home, run.clock), lambda session, decision: None)
    decision = asyncio.run(recorder.decide([e.Call(session="s", id="c", source="proxy")]))
    assert (decision.blocked, decision.fault, len(started) > 10) == (True, "", True)


def test_a_hook_says_once_that_it_has_not_read_all_of_a_long_history(home, monkeypatch):
    monkeypatch.setattr("burnguard.hook.transcripts.WAIT_BYTES", 0)
    hooks, session = Hooks("claude", home, budget={"sessionTokens": 10**15}), Claude("s")
    for _ in range(4000):
        session.turn()
    replies = [hooks.send(shell("claude", f"ls {n}", transcript_path=str(session.path))) for n in range(2)]
    assert [b"still to be read" in reply for reply in replies] == [True, False]
