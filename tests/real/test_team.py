"""A team's budget on a real PostgreSQL, through whole hook processes and commands."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psycopg
import pytest

from burnguard import events as e
from burnguard.gateway import Gateway
from burnguard.reports.replay import replay
from burnguard.team import keeper
from tests.helpers import ROOT, burn, wait_until
from tests.real import postgres, teams
from tests.real.agents import Claude, Codex
from tests.real.etc import private_etc
from tests.real.scripted import Model, serving


@pytest.fixture(scope="module")
def server(no_network):
    with postgres.server() as started:
        yield started


@pytest.fixture
def team(server, home):
    with teams.team(server, home.parent) as made:
        yield made


def cap(team, usd, period="day", scope="team", person=""):
    team.ask("delete from burn.caps where (period, scope, person) = (%s, %s, %s)", period, scope, person)
    team.ask("insert into burn.caps values (%s, %s, %s, %s)", period, scope, person, round(usd * e.NANOS_PER_USD))


def report(team, person, machine="a" * 12, usd=0, estimated=0, number=0, tokens=("t",), **more):
    """A sync as any member could send it, without burn."""
    row = {"project": "p", "host": "h", "model": "m", "tokens": 1, "nanos": usd * 10**9, "assumed_nanos": 0}
    row |= {"estimated_tokens": 0, "estimated_nanos": estimated * 10**9}
    request = {"machine": machine, "name": "n", "account": "a", "directory": "d", "number": number, "tokens": tokens}
    request |= {"token": tokens[-1], "days": {time.strftime("%F", time.gmtime()): [row]}, "needed": 0, "pace": 0}
    request |= {"renews": True, "gives_back": False, "alerts": [], **more}
    return team.ask("select burn.sync(%s::jsonb)", json.dumps(request), person=person)[0][0]


def test_an_administrator_sets_up_sets_caps_and_sees_who_spends(server, home):
    with teams.team(server, home.parent, is_set_up=False) as team:
        assert "burn team setup" in team.admin("status", check=False).stderr
        assert "Set up" in team.admin("setup").stdout
        team.admin("budget", "--day", "100", "--month", "$1,000")
        assert "up to date" in team.admin("setup").stdout
        team.admin("budget", "--each", "--day", "2")
        assert "no role named 'zed'" in team.admin("budget", "--person", "zed", "--day", "5", check=False).stderr
        assert team.admin("budget", "--person", "bob", "--day", "3").stdout.splitlines()[1:] == [
            "The team     $100 a day",
            "The team     $1,000 a month",
            "Each person  $2 a day",
            "bob          $3 a day",
        ]
        alice, bob = team.machine("alice"), team.machine("bob")
        assert "team budget (alice, today): $2.00" in alice.spend_until_refused(1)
        refusal = bob.spend_until_refused(1)
        assert (alice.spent, bob.spent, "To go on" in refusal) == (2, 3, False)
        bob.burn("resume", "--all", "--for", "1h")
        assert bob.ask()
        assert "To go on" not in bob.burn("status").stdout
        assert "ask the role admin" in bob.burn("team", "budget", "--person", "bob", "--day", "9", check=False).stderr
        bob.kill()
        assert bob.burn("status", "--check", check=False).returncode == 1
        team.admin("budget", "--person", "bob", "--day", "9")
        assert bob.burn("status", "--check", check=False).returncode == 0
        assert "bob, today $3.00 of $9" in " ".join(bob.burn("status").stdout.split())
        assert not bob.ask()
        shown = bob.burn("team", "status").stdout
        assert (shown.splitlines()[1].split()[:5], max(map(len, shown.splitlines())) <= 80) == (
            ["The", "team", "today", "$5.00", "$100"],
            True,
        )
        assert f"{bob.member.machine[:6]}*" in shown
        assert replay(Gateway(bob.home).journal).differences == []
        team.ask("update burn.version set number = 99")
        assert "upgrade burn on this machine" in team.admin("setup", check=False).stderr


def test_real_agents_share_the_cap_that_the_administrators_policy_names_and_a_paused_one_wakes(team, home):
    (folder := home.parent / "etc").mkdir()
    policy = {"team": {"database": team.url("alice")}, "prices": teams.PRICES}
    cap(team, 3)
    machine = team.machine(user=home.parent)
    with private_etc(folder), serving(Model(tokens=lambda _: e.Tokens(10, output=1000))) as model:
        os.mkdir("/etc/burn")
        Path("/etc/burn/burn-policy.json").write_text(json.dumps(policy))
        codex, claude = Codex(model.url), Claude(model.url)
        model.script = {"main": [codex.shell(f"touch step{step}") for step in range(7)]}
        codex.wire()
        claude.wire()
        with codex.started("@@main@@", "-m", "m", BURN_TEAM_DATABASE="postgresql:///other") as process:
            wait_until(lambda: "The agent is paused" in codex.log.read_text(), 120)
            assert "team budget (today)" in claude.run("@@main@@", "--model", "m").stdout
            assert len(model.exchanges) == 3 + 2  # It may make two requests, to report.
            cap(team, 100)
            assert process.wait(90) == 0
        machine.status()
        machine.kill()
    assert (team.total, len(model.exchanges)) == (8, 8)


def test_a_member_can_neither_change_a_cap_lower_its_spend_nor_write_as_another(team):
    cap(team, 100)
    report(team, "alice", usd=30, estimated=8)
    for statement in (
        "update burn.caps set nanos = 1e15",
        "delete from burn.spend",
        "delete from burn.daily_spend",
        "update burn.leases set spent = 0",
        "update burn.machines set person = 'bob'",
        "select burn.store_day('aaaaaaaaaaaa', current_date, '[]')",
        "create table burn.mine ()",
    ):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            team.ask(statement, person="alice")
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        report(team, "bob", usd=99, number=1, tokens=("t", "u"))
    with pytest.raises(psycopg.errors.CheckViolation):
        report(team, "alice", machine="b" * 12, estimated=-30)
    assert team.total == 38
    report(team, "alice", usd=10, estimated=1, number=1, tokens=("t", "u"))
    assert team.ask("select person, sum(usd), sum(estimated_usd) from burn.daily_spend group by 1", person="bob") == [
        ("alice", 30, 1)
    ]


def test_a_lease_starts_small_follows_the_pace_and_ends_when_it_is_released(team):
    def room(machine, **request):
        return report(team, "alice", machine * 12, **request)["leases"][0]["room"] / e.NANOS_PER_USD

    cap(team, 1000)
    assert room("a") == 2
    cap(team, 102)
    assert room("b") == 1
    assert room("b", number=1, tokens=("t", "u"), pace=4 * 10**9) == 4
    assert room("b", number=2, tokens=("u", "v"), pace=10**15) == 10
    assert room("b", number=2, tokens=("u", "v"), pace=10**15) == 10
    assert room("b", number=3, tokens=("v", "w"), gives_back=True) == 0
    team.ask("update burn.machines set last_heard = now() - interval '3 days'")
    assert team.leased == 2
    assert "Released $2.00" in team.admin("budget", "--release", "aaaa").stdout
    assert team.leased == 0


def test_in_an_outage_a_machine_spends_its_lease_then_its_allowance_once_and_catches_up(team, server):
    cap(team, 100)
    laptop, runner = team.machine(policy={"team": {"offlineUsd": 2}}), team.machine("bob", CI="true")
    assert (laptop.ask(), runner.ask()) == ("", "")
    server.kill()
    try:
        refusal = laptop.spend_until_refused(0.5)
        assert "cannot be reached, and this machine has spent its lease and the $2.00 allowed offline" in refusal
        assert "cannot be reached" in runner.spend_until_refused(0.5)
        assert (laptop.spent, runner.spent) == (3, 1)
        assert "has no lease yet" in team.machine("carol").ask()
    finally:
        server.start()
    assert not laptop.ask()
    wait_until(lambda: team.total == 4)  # The runner catches up by itself.
    laptop.status()
    server.kill()
    try:
        room = laptop.member.leases[0].room / e.NANOS_PER_USD
        laptop.spend_until_refused(0.5)
        assert laptop.spent - 3 < room + 0.5
    finally:
        server.start()
    assert replay(Gateway(laptop.home).journal).differences == []


def test_a_silent_database_holds_up_no_machine_that_has_a_lease_and_a_new_one_for_a_bounded_time(team, server):
    cap(team, 100)
    machine = team.machine()
    assert not machine.ask()
    server.send_signal(signal.SIGSTOP)
    try:
        assert [machine.spend(0.3) for _ in range(3)] == [""] * 3
        assert not (machine.member.outage and machine.member.outage.reason == "slow")  # No request waited in vain.
        assert "has no lease yet" in team.machine("bob").ask()
    finally:
        server.send_signal(signal.SIGCONT)


def test_a_copied_restored_or_emptied_state_directory_gets_a_new_id_and_counts_nothing_twice(team):
    cap(team, 100)
    original = team.machine()
    original.spend(3)
    ids = [original.status()["machine"]]
    original.kill()
    ignore = shutil.ignore_patterns("*.sock")
    copy = team.machine()
    shutil.copytree(original.home, copy.home, ignore=ignore, dirs_exist_ok=True)
    backup = shutil.copytree(original.home, original.user / "backup", ignore=ignore)
    copy.begin_session("copy")
    copy.spend(2)
    original.spend(1)
    ids += [copy.status()["machine"], original.status()["machine"]]
    assert (team.total, len(set(ids))) == (6, 2)

    original.kill()
    for entry in original.home.iterdir():
        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
    shutil.copytree(backup, original.home, dirs_exist_ok=True)
    original.begin_session("restored")
    original.spend(0.25)
    ids.append(original.status()["machine"])
    assert (team.total, len(set(ids))) == (6.25, 3)

    original.kill()
    shutil.rmtree(original.home)
    emptied = team.machine(user=original.user)
    emptied.transcript = original.transcript  # Its first hook reads the whole of it again.
    emptied.spend(4)
    ids.append(emptied.status()["machine"])
    assert (team.total, len(set(ids))) == (10.25, 4)


def test_work_that_no_hook_saw_counts_once_however_many_state_directories_read_it(team):
    first = team.machine()
    first.begin_session("unhooked", ".claude")
    first.respond(7)
    first.transcript.at -= 120_000
    first.begin_session("hooked", ".claude")
    first.spend(1)
    wait_until(lambda: first.status() and team.total == 8)
    second = team.machine(user=first.user, BURN_HOME=str(first.user / "other"))
    second.begin_session("second", ".claude")
    second.spend(2)
    for machine in (second, first):
        machine.burn("budget", "--day", "500")  # This imports all the transcripts at once.
        assert machine.counted == 10
        machine.status()
    assert team.total == 10


@pytest.mark.parametrize("days", [1, -1])
def test_a_clock_that_jumps_by_a_day_and_back_gets_no_more_and_loses_nothing(team, days):
    cap(team, 6)
    machine = team.machine()
    for ahead in (0, days * 86_400):
        machine.set_clock(ahead)
        assert not machine.spend(2)
        machine.kill()
    machine.set_clock(0)
    assert "$6.00" in machine.spend(2)
    assert team.ask("select day::text, usd from burn.daily_spend") == [(time.strftime("%F", time.gmtime()), 6)]


def test_a_database_that_was_restored_from_a_backup_is_sent_everything_again(team):
    machine = team.machine()
    machine.spend(3)
    machine.status()
    team.ask("truncate burn.machines, burn.spend, burn.leases")
    machine.status()
    assert team.total == 3


def test_alerts_run_on_one_machine_once(team, home):
    cap(team, 10)
    told = home.parent / "told"
    machines = [team.machine(who, {"onWarn": f"cat >> {told}", "onStop": f"cat >> {told}"}) for who in ("alice", "bob")]
    machines[0].spend(4)
    machines[1].spend(4.5)
    wait_until(lambda: told.exists() and told.read_text())
    for machine in machines * 2:
        machine.spend(2)
        machine.status()
    wait_until(lambda: "STOP" in told.read_text())
    alerts = [json.loads(line) for line in told.read_text().splitlines()]
    assert [(each["verdict"], each["limit"], each["threshold"]) for each in alerts] == [
        ("WARN", "teamBudget", 10),
        ("STOP", "teamBudget", 10),
    ]


def test_a_job_reports_and_gives_back_at_its_end_under_its_git_remote(team):
    cap(team, 100, "month")
    machine = team.machine()
    remote = "https://bot:ghp_secret@Example.com/acme/shop.git"
    subprocess.run(f"git init -q && git remote add origin {remote}", shell=True, cwd=machine.project, check=True)
    job = "import burnguard; burnguard.Guard('job').before_call(1).complete(250, output=250, model='m')"
    machine.burn("run", "--", sys.executable, "-c", job, cwd=machine.project)
    assert team.ask("select person, project, host, model, tokens, usd from burn.daily_spend") == [
        ("alice", "example.com/acme/shop", "api", "m", 250, 0.25)
    ]
    assert team.leased == 0
    wait_until(lambda: not machine.has_keeper)
    assert team.leased == 0


def test_a_request_that_must_wait_off_an_event_loop_has_its_usage_counted_once(team, home, monkeypatch):
    cap(team, 100)
    machine = team.machine(user=home.parent)
    monkeypatch.setenv("BURN_TEAM_DATABASE", team.url("alice"))
    events = [e.Usage(session="s", tokens=e.Tokens(1), nanos=3 * e.NANOS_PER_USD), e.Tool(session="s")]
    gateway = Gateway(home)
    assert gateway.try_submit(events) is None
    assert (gateway.submit(events), machine.counted, team.total) == (e.Decision(), 3, 3)


def test_an_idle_machine_gives_back_its_lease_and_its_keeper_leaves(team, monkeypatch):
    cap(team, 100)
    machine = team.machine()
    machine.spend(0.25)
    machine.kill()
    assert team.leased > 0
    monkeypatch.setattr(keeper, "IDLE_AFTER", 0.2)
    monkeypatch.setenv("BURN_TEAM_DATABASE", team.url("alice"))
    keeper.main(machine.home)
    assert (team.leased, team.total) == (0, 0.25)
    assert machine.burn("status", "--check").returncode == 0


def test_doctor_checks_the_database_and_its_trial_does_not_join_the_team(team):
    machine = team.machine()
    machine.burn("init", "claude", "--write")

    def checks(**env):
        found = json.loads(machine.burn("doctor", "claude", "--json", check=False, **env).stdout)["checks"]
        assert any("refuses a would-be denial" in each["text"] for each in found)
        return [each["state"] for each in found if each["subject"] == "team"]

    assert (checks(), checks(BURN_TEAM_DATABASE=team.url("dave"))) == (["warn"], ["fail"])
    assert team.ask("select id from burn.machines") == []


def test_a_password_is_neither_stored_nor_shown(team, server):
    cap(team, 100)
    secret = postgres.PASSWORD
    machine = team.machine("dave", PGPASSWORD=secret)
    assert not machine.spend(1)
    in_policy = team.machine(policy={"team": {"database": team.url(f"dave:{secret}")}}, BURN_TEAM_DATABASE="")
    assert not in_policy.spend(1)
    said = [in_policy.burn(*words).stdout for words in (["policy"], ["policy", "--json"], ["journal", "dump"])]
    assert in_policy.status()["person"] == "dave"
    for address in (team.url(f"dave:{secret}x"), team.url(f"dave:a@{secret}"), f"postgres://[dave:{secret}@x", secret):
        failed = burn("team", "status", BURN_TEAM_DATABASE=address, check=False)
        assert failed.returncode == 1
        said.append(failed.stderr)
    assert "refuses this machine" in team.machine(f"dave:{secret}x").ask()
    assert [text for text in said if secret in text] == []
    stored = [path for each in team.machines for path in each.home.rglob("*") if path.is_file()]
    assert [path.name for path in stored if os.fsencode(secret) in path.read_bytes()] == ["burn-policy.json"]


def test_usage_reports_on_the_team_with_the_usual_options_and_the_documented_queries_run(team, home):
    cap(team, 100)
    alice, bob = team.machine(), team.machine("bob")
    subprocess.run("git init -q && git remote add origin git@example.com:a/b", shell=True, cwd=bob.project, check=True)
    alice.spend(3)
    bob.spend(2)
    report(team, "carol", usd=0, estimated=1, name="<script>")
    bob.status()

    def dollars(*options):
        found = json.loads(alice.burn("usage", "--team", "--json", *options, TZ="Pacific/Kiritimati").stdout)
        return {row["key"]: (row["usd"] or 0) + row["estimatedUsd"] for row in found["rows"]}

    assert dollars() == {time.strftime("%F", time.gmtime()): 6}
    assert dollars("--by", "person") == {"alice": 3, "bob": 2, "carol": 1}
    assert dollars("--by", "project", "--host", "claude") == {"shop": 3, "example.com/a/b": 2}
    assert dollars("--by", "person", "--project", bob.project, "--since", "7d") == {"bob": 2}
    assert dollars("--by", "model", "--until", "2020-01-01") == {}
    assert "daily totals" in alice.burn("usage", "--team", "--by", "session", check=False).stderr
    assert bob.member.machine in alice.burn("usage", "--team", "--by", "machine").stdout
    alice.burn("usage", "--team", "--html", home.parent / "team.html")
    page = (home.parent / "team.html").read_text()
    assert [text in page for text in ("$6.00 of $100.00", "People", "&lt;script&gt;", "<script>")] == [1, 1, 1, 0]
    queries = re.findall(r"^```sql\n(.*?)^```", (ROOT / "docs/team.md").read_text(), re.M | re.S)[-1].split(";")
    assert [team.ask(query, person="carol") for query in queries[:2]] == [
        [("shop", 3), ("example.com/a/b", 2), ("p", 1)],
        [],
    ]
