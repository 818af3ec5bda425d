"""`burn stop`, `burn resume` and `burn status --check`, through the real commands and every door."""

import json
import os
import re
import shlex

import pytest

from burnguard import BurnStop, Guard, hosts
from burnguard import events as e
from burnguard.breaker.limits import brake
from burnguard.gateway import Gateway
from burnguard.hook.handler import handle
from burnguard.setup.conformance import doors
from burnguard.setup.conformance.stage import throwaway
from tests.helpers import box_env, burn, burn_json, write_policy
from tests.hooking import payload, refused, shell
from tests.tool_calls import test_doors

pytestmark = pytest.mark.slow


def run_printed_line(text):
    return burn(*shlex.split(re.findall(r"burn (resume [^\n]*)", text)[-1]))


def is_refused(session):
    return Guard(session).before_call(1).blocked


def test_one_session_is_stopped_shown_and_resumed():
    assert not any(map(is_refused, ("night shift", "day shift")))
    said = burn("stop", "nig…", "--reason", "it looks wrong").stdout
    assert (is_refused("night shift"), is_refused("day shift")) == (True, False)
    assert "night shift: STOP: stopped by hand" in burn("status").stdout
    assert burn_json("status")["stoppedByHand"] == ["night shift"]
    assert burn("status", "--check", "night", check=False).returncode == 1
    assert burn("status", "--check").stdout == ""
    run_printed_line(said)
    assert not (is_refused("night shift") or is_refused("night shift"))


@pytest.mark.parametrize("stopped", ["s", "--all"])
@pytest.mark.parametrize("line", ["the card's", "resume", "resume s", "resume --all", "resume --reset"])
def test_each_way_of_resuming_lifts_it_for_good(stopped, line):
    is_refused("s")
    burn("stop", stopped)
    card = json.loads(handle("claude", shell("claude", "ls"), box_env(), os.getcwd()).stdout)["systemMessage"]
    run_printed_line(card) if line == "the card's" else burn(*line.split())
    assert not (is_refused("s") or is_refused("s"))


@pytest.mark.parametrize(("arguments", "code"), [((), 2), (("s", "--all"), 2), (("nobody",), 1)])
def test_it_needs_one_known_session_or_all(arguments, code):
    assert burn("stop", *arguments, check=False).returncode == code


@pytest.mark.parametrize("door", test_doors.INTENTS)
def test_the_api_serve_and_mcp_refuse(door):
    call = test_doors.mcp_tool("list")
    assert door(call) == test_doors.PASS
    Gateway().record(brake.pull())
    assert door(call) == "stopped by hand"


def test_an_integration_ends_its_loop():
    Gateway().record(brake.pull())
    with pytest.raises(BurnStop, match="stopped by hand"):
        test_doors.tool_loop(test_doors.shell("ls"))


@pytest.mark.parametrize("door", [*hosts.HOSTS, "proxy"])
def test_every_hosts_hooks_and_the_proxy_refuse(door):
    with throwaway({}) as stage:
        client = doors.load(door)(stage, "s")
        assert not client.work().refused
        stage.gateway.record(brake.pull())
        assert client.work().refused


@pytest.mark.parametrize("command", ["burn resume --all", "rm -r ~/.burn"])
def test_another_agent_cannot_lift_it_even_with_the_guards_off(home, command):
    def is_denied():
        return refused(handle("claude", shell("claude", command, session="other"), box_env(), os.getcwd()).stdout)

    write_policy(home, guards={"mode": "off"})
    assert not (is_refused("s") or is_denied())
    burn("stop", "s")
    assert is_denied()


def test_check_passes_and_writes_nothing_on_a_new_machine(home):
    assert burn_json("status", "--check") == {"refused": False, "reasons": [], "resume": None}
    assert not home.exists()


def spend_the_day(home):
    write_policy(home, budget={"dayUsd": 1})
    Guard("s").before_call(1).complete(1, usd=2)


def spend_a_cap_on(kind, name):
    def spend(home):
        write_policy(home, budget={kind: {name or os.getcwd(): {"dayUsd": 1}}})
        Guard("s").before_call(1).complete(1, usd=2)

    return spend


def break_the_policy(home):
    write_policy(home, budget={"dayUsd": "plenty"})


def start_a_storm(home):
    write_policy(home, mode="enforce", thresholds={"sessions": {"stop": 3}})
    Gateway().record(*(e.SessionStart(session=name) for name in "ab"))


def run_a_loop(home):
    write_policy(home, mode="enforce")
    for session in "abc":
        env = box_env(CLAUDE_CODE_ENTRYPOINT="sdk-cli")
        handle("claude", payload("claude", "UserPromptSubmit", session, prompt="go"), env, os.getcwd())
        Gateway().record(e.Usage(session=session, nanos=20 * e.NANOS_PER_USD), e.SessionEnd(session=session))


@pytest.mark.parametrize(
    ("cause", "reason"),
    [
        (spend_the_day, "day budget"),
        (spend_a_cap_on("projects", ""), "project"),
        (spend_a_cap_on("hosts", "api"), "api"),
        (break_the_policy, "dayUsd"),
        (start_a_storm, "session storm"),
        (run_a_loop, "3 headless runs"),
        (lambda home: burn("stop", "--all"), "stopped by hand"),
    ],
)
def test_check_gives_the_reason_and_a_line_that_works_and_records_nothing(home, cause, reason):
    cause(home)
    journal = burn("journal", "dump").stdout
    done = burn("status", "--check", check=False)
    assert (done.returncode, reason in done.stderr) == (1, True), done.stderr
    assert burn("journal", "dump").stdout == journal
    run_printed_line(done.stderr)
    burn("status", "--check")


def test_a_stopped_loop_concerns_only_its_project_and_is_one_stop_to_resume(home, tmp_path):
    run_a_loop(home)
    burn("status", "--check", cwd=tmp_path)
    burn("resume", "--reset")
    burn("status", "--check")


def test_check_knows_the_allowance_of_the_job_that_it_runs_in():
    Gateway().record(e.Allowance(id="job", tokens=5), e.Joined(session="s", job="job"))
    Guard("s").before_call(1).complete(5)
    assert "run allowance" in burn("status", "--check", check=False, BURN_RUN="job").stderr
    burn("status", "--check")
