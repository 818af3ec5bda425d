import random
import time
from datetime import datetime

import pytest

from burnguard import cards
from burnguard import events as e
from burnguard.breaker import spending
from burnguard.breaker.pieces import Machine
from burnguard.breaker.series import Series
from burnguard.gateway.batch import local_starts
from burnguard.gateway.prune import prune
from burnguard.policy.parse import PolicyError, parse
from burnguard.reports.replay import replay
from tests.driver import SEES_ALL, USD, Driver, firsts, spend
from tests.helpers import Clock, write_policy


def local(text):
    return round(datetime.fromisoformat(text).timestamp() * 1000)


def work(run, session, usd, host="claude", folder="/work/app", **fields):
    """Spend in a session, and return the decision on its next tool call."""
    whose = {"session": session, "host": host}
    usage = e.Usage(tokens=e.Tokens(usd), nanos=usd * USD, model="m", **whose, **fields)
    return run.gateway.submit([e.Joined(SEES_ALL, folder=folder, **whose), usage, e.Tool(**whose)])


def test_a_day_budget_covers_every_session_until_local_midnight(home):
    run = Driver(home, budget={"dayUsd": 40})
    midnight = local_starts(run.clock()).day
    run.use(1, "yesterday", source="transcript", nanos=90 * USD, at=midnight - 1)
    run.use(1, "today", source="transcript", nanos=30 * USD, at=midnight)
    other = run.other("other")
    assert firsts(list(spend(other, 5, usd=2))) == (1, 5)
    assert run.tool().blocked
    run.clock.now = midnight + e.DAY
    assert run.tool().verdict == "OK"


@pytest.mark.parametrize("zone", ["UTC", "CET-1CEST,M3.5.0,M10.5.0/3", "XXX-12:45"])
@pytest.mark.parametrize(
    ("key", "start", "end"), [("weekUsd", "2026-09-28", "2026-10-05"), ("monthUsd", "2026-10-01", "2026-11-01")]
)
def test_a_week_begins_on_monday_and_a_month_on_the_first_and_both_survive_pruning(
    home, monkeypatch, request, zone, key, start, end
):
    request.addfinalizer(lambda: (monkeypatch.undo(), time.tzset()))
    monkeypatch.setenv("TZ", zone)
    time.tzset()
    run = Driver(home, clock=Clock(local(start) - 1), budget={key: 10})
    assert work(run, "before", 90).blocked
    run.clock.now = local(start)
    assert work(run, "first", 6).verdict == "OK"
    run.clock.now = local(end) - 1
    assert replay(run.gateway.journal).differences == []
    prune(run.gateway, 0)
    assert [(f.limit, f.value) for f in work(run, "last", 4).findings if f.refuses] == [(key, 10 * USD)]
    run.clock.now = local(end)
    assert work(run, "after", 1).verdict == "OK"
    assert replay(run.gateway.journal).differences == []


def test_a_refusal_names_the_spend_by_host(home):
    run = Driver(home, budget={"dayUsd": 20})
    work(run, "a", 5, "codex")
    work(run, "b", 9, "claude-proxy")
    assert cards.describe(work(run, "c", 16).findings[0]) == (
        "day budget: $30.00 at list prices today; stops at $20.00; by host: claude $25.00, codex $5.00"
    )


def test_a_projects_budget_covers_what_lies_in_its_folder_even_from_before_it_was_set(home):
    run = Driver(home)
    work(run, "early", 4, folder="/work/app/vendor")
    write_policy(home, budget={"projects": {"/work/app": {"weekUsd": 10}}})
    assert not work(run, "beside", 50, folder="/work/apple").blocked
    assert cards.describe(work(run, "late", 6, "codex").findings[0]) == (
        "project budget (app, this week): $10.00 at list prices; stops at $10.00; by host: codex $6.00, claude $4.00"
    )
    assert not work(run, "nowhere", 1, folder="").blocked
    assert replay(run.gateway.journal).differences == []


def test_a_hosts_budget_covers_its_hooks_and_its_calls_through_the_proxy(home):
    run = Driver(home, budget={"hosts": {"codex": {"dayTokens": 10}}})
    assert not work(run, "other", 50).blocked
    assert not work(run, "hooked", 5, "codex").blocked
    assert work(run, "proxied", 5, "codex-proxy").blocked


def test_a_session_has_the_lowest_cap_that_applies_to_it(home):
    narrow = {"projects": {"/work/app": {"sessionUsd": 5}}, "hosts": {"codex": {"sessionUsd": 3}}}
    run = Driver(home, budget={"sessionUsd": 9, **narrow})
    sessions = [("a", "claude", "/other"), ("b", "claude", "/work/app"), ("c", "codex", "/work/app")]
    assert [work(run, id, 20, *where).findings[0].threshold // USD for id, *where in sessions] == [9, 5, 3]


def test_resetting_a_projects_count_leaves_the_others(home):
    run = Driver(home, budget={"dayUsd": 12, "projects": {"/a": {"dayUsd": 5}, "/b": {"dayUsd": 5}}})
    assert [work(run, id, 5, folder=f"/{id}").blocked for id in "ab"] == [True, True]
    run.other("a").lift("reset", "projectUsd")
    assert [work(run, id, 0, folder=f"/{id}").blocked for id in "ab"] == [False, True]
    assert [f.limit for f in work(run, "a", 2, folder="/a").findings if f.refuses] == ["dayUsd"]


def test_series_for_projects_and_hosts_are_kept_only_while_a_cap_needs_them(home):
    def names():
        return run.gateway.read(lambda state: {name for id, name, _ in state.all(Series) if not id})

    run = Driver(home, budget={"projects": {"/work/app": {"dayUsd": 5}}})
    work(run, "s", 1)
    assert len(names()) == 6
    write_policy(home)
    work(run, "s", 1)
    assert names() == set(spending.MACHINE_SERIES.values())


@pytest.mark.parametrize("seed", range(3))
def test_series_and_quarters_give_the_same_sums(home, seed):
    rng, run, truth = random.Random(seed), Driver(home), []
    for step in range(60):
        if rng.random() < 0.2:
            folders = rng.sample(["/a", "/a/b", "/c"], rng.randrange(3))
            write_policy(home, budget={"projects": {folder: {"monthUsd": 1e6} for folder in folders}})
        run.wait(rng.randrange(20_000))
        at, host, folder = (
            run.clock() - rng.randrange(e.DAY),
            rng.choice(["claude", "codex"]),
            rng.choice(["/a", "/a/b"]),
        )
        work(run, str(step), step, host, folder, at=at)
        truth.append((at, host, folder, step))
        if rng.random() < 0.05:
            prune(run.gateway, 0)
    start = local_starts(run.clock()).week

    def check(state):
        for _ in ("as tracked", "from the quarters"):
            for folder in ("", "/a", "/a/b"):
                sums = spending.in_folder(state, folder, "", "tokens", start, start + 8 * e.DAY)
                for host in ("claude", "codex"):
                    assert sums.get(host, 0) == sum(
                        n for at, by, where, n in truth if at >= start and by == host and where.startswith(folder)
                    )
            state.edit(Machine).tracked = {}

    run.gateway.read(check)


@pytest.mark.parametrize(
    ("budget", "reason"),
    [('{"hosts": {"claud": {}}}', "'claud' is not a host"), ('{"projects": {"app": {}}}', "not a full path")],
)
def test_a_cap_that_could_never_apply_is_an_error(budget, reason):
    with pytest.raises(PolicyError, match=reason):
        parse(f'{{"budget": {budget}}}'.encode(), "policy")
