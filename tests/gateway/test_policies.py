"""What is in force, and what the person is told, while the policy file is invalid."""

import json
import subprocess
import time

import pytest

from burnguard import events as e
from burnguard.gateway import Gateway, last_policy
from burnguard.reports.replay import replay
from tests.driver import USD, Driver
from tests.helpers import box_env, burn, burn_json, wait_until, write_policy
from tests.hooking import Hooks, payload, refused, run_hook, shell
from tests.proxy import rig

UNREADABLE = {
    "syntax": ('{\n"mode": "enforce"\n"budget": {}}', "line 3, column 1"),
    "value": ('{\n"budget": {\n"sessionUsd": "five"}}', "line 3: budget.sessionUsd: it must be a number"),
    "key": ('{"budget": {"sesionUsd": 9}}', "line 1: budget.sesionUsd: unknown key; did you mean 'sessionUsd'?"),
    "strange key": ('{"budget": {"zzz": 9}}', "budget.zzz: unknown key"),
    "section": ('{"bugdet": {"sessionUsd": 9}}', 'line 1: bugdet: unknown key; caps go in "budget"'),
    "misplaced": ('{"session_usd": 9}', "it belongs in the budget"),
    "host": ('{"budget": {"hosts": {"claud": {}}, "sessionUsd": 5}}', "budget.hosts.claud: 'claud' is not a host"),
    "number": ('{"budget": 9}', "line 1: budget: it must be keys"),
    "twice": ('{"budget": {"sessionUsd": 9, "session_usd": 90}}', "set twice"),
    "empty": ("// nothing\n", "the file is empty"),
    "link": (None, "which does not exist"),
}


def spoil(home, text):
    draft = home / "draft"
    draft.symlink_to(home / "gone.json") if text is None else draft.write_text(text)
    draft.replace(home / "burn-policy.json")


@pytest.mark.parametrize(("text", "cause"), UNREADABLE.values(), ids=UNREADABLE)
def test_an_unreadable_budget_refuses_new_prompts_while_running_work_goes_on_under_the_last_one(home, text, cause):
    Driver(home, budget={"sessionUsd": 5}).tool()
    spoil(home, text)
    run = Driver(home)
    for _ in range(2):
        (finding,) = run.send(e.Prompt).findings
        assert finding.refuses and cause in finding.subject
    assert not (run.tool().blocked or run.spawn().blocked or run.send(e.Prompt, person=False).blocked)
    assert run.other("script").send(e.Prompt, person=False, headless="digest").blocked
    run.use(1, nanos=5 * USD)
    assert [finding.limit for finding in run.tool().findings] == ["sessionUsd"]
    spoil(home, '{"budget": {"sessionUsd": 50}}')
    assert run.send(e.Prompt) == e.Decision()
    assert replay(run.gateway.journal).differences == []


def test_an_invalid_key_keeps_its_last_value_while_the_rest_applies_and_every_prompt_says_so(home):
    Driver(home, mode="enforce", thresholds={"depth": {"stop": 2}}, prices={"m": {"input": 1, "output": 2}}).tool()
    depth, prices = {"depth": {"stop": "deep", "warn": 1}}, {"m": {"input": 7}, "n": {"input": 3, "output": 4}}
    spoil(home, json.dumps({"mod": "shadow", "thresholds": depth, "prices": prices, "budget": {"dayUsd": 3}}))
    run = Driver(home)
    assert "3 invalid keys" in run.tool().warning and not run.other("s").tool().warning
    for process in (run, run.other("s")):
        policy, prompt = process.gateway.policy(), process.send(e.Prompt)
        assert (policy.mode, policy.thresholds.depth.stop, policy.thresholds.depth.warn) == ("enforce", 2, 1)
        assert (policy.budget.day_usd, policy.prices["m"].input, policy.prices["n"].input) == (3, 1, 3)
        assert not prompt.blocked and "line 1: mod: unknown key" in prompt.warning
    sources = burn_json("policy")["sources"]
    assert (sources["thresholds.depth.stop"], sources["thresholds.depth.warn"]) == ("last valid", "user")


def test_a_long_lived_process_learns_of_a_valid_policy_that_it_never_saw(home):
    first = Driver(home)
    first.tool()
    spoil(home, "{")
    first.tool()
    Driver(home, budget={"dayUsd": 7}).tool()
    spoil(home, "{")
    assert first.gateway.policy().budget.day_usd == 7


@pytest.mark.slow
@pytest.mark.parametrize(("alone", "options"), [("0", ["--for", "1h"]), ("1", [])])
def test_a_hook_shows_the_cause_in_its_first_line_and_resume_all_lifts_it(home, alone, options):
    home.mkdir()
    spoil(home, UNREADABLE["value"][0])
    reply = run_hook("claude", payload("claude", "UserPromptSubmit", prompt="go"), BURN_NO_WORKER=alone)
    assert refused(reply) and "line 3: budget.sessionUsd" in json.loads(reply)["reason"].splitlines()[0]
    assert not refused(run_hook("claude", shell("claude", "ls"), BURN_NO_WORKER=alone))
    burn("resume", "--all", *options)
    reply = run_hook("claude", payload("claude", "UserPromptSubmit", prompt="on"), BURN_NO_WORKER=alone)
    assert not refused(reply) and b"line 3" in reply


def test_where_a_prompt_cannot_be_refused_the_work_that_it_starts_is(home):
    run = Driver(home, mode="shadow")
    spoil(home, "{")
    assert not run.tool().blocked
    run.send(e.Prompt, refusable=False)
    assert "line 1" in run.tool().findings[0].subject and run.send(e.Call, id="c").blocked
    spoil(home, "{}")
    assert not run.tool().blocked
    spoil(home, "{")
    assert not run.tool().blocked


def test_a_repositorys_invalid_file_refuses_nothing_and_its_valid_keys_apply(home):
    hooks, project = Hooks("claude", home), home.parent / "project"
    (project / ".git").mkdir(parents=True)
    for text in ("{", '{"budget": {"dayUsd": "x", "session_usd": 2,},}'):
        (project / "burn-policy.json").write_text(text)
        for _ in range(2):
            reply = hooks.send(payload("claude", "UserPromptSubmit", prompt="go", cwd=str(project)))
            assert not refused(reply) and b"burn policy" in reply
    assert hooks.gateway.policy(str(project)).budget.session_usd == 2


def test_on_stop_runs_for_as_long_as_the_broken_file_still_has_it(home, tmp_path):
    command = f'cat > "{tmp_path}/told"'
    Driver(home, budget={"sessionTokens": 1}, onStop=command).use(1)
    spoil(home, f'{{"mode": "shadow,\n"onStop": {json.dumps(command)}')
    assert Driver(home).tool().blocked
    wait_until((tmp_path / "told").exists)
    spoil(home, '{"onStop": "half of another command"')
    policy, warning = Gateway(home).user_policy()
    assert policy.on_stop is None and "without onStop" in warning


@pytest.mark.slow
@pytest.mark.parametrize("script", [None, rig.ADDON])
def test_the_proxy_will_not_start_but_one_that_runs_goes_on(home, script):
    Driver(home, budget={"sessionTokens": 200})
    with rig.upstream() as upstream, rig.proxy(upstream.url) as proxy:
        assert proxy.ask().status == 200
        spoil(home, UNREADABLE["syntax"][0])
        words = map(str, rig.command(upstream.url, script=script))
        second = subprocess.run([*words], env=box_env(), capture_output=True, text=True, timeout=60)
        assert second.returncode == 1 and "line 3, column 1" in second.stdout + second.stderr
        assert proxy.ask().status == 200 and rig.settled().tokens == 220
        assert proxy.ask().status == 429


@pytest.mark.parametrize(
    "name", [".burn/burn_policy.json", ".burn/policy.json", ".burn/burn-policy.json.txt", ".burn-policy.jsonc"]
)
def test_doctor_notices_a_file_with_nearly_the_right_name(home, name):
    home.mkdir()
    for harmless in ("burn-policy.json.bak", "burn-policy.schema.json", "../policy.json", "../burn"):
        (home / harmless).touch()
    (home.parent / name).write_text("{}")
    failed = [c for c in burn_json("doctor", check=False)["checks"] if (c["subject"], c["state"]) == ("policy", "fail")]
    assert [check["text"] for check in failed] == [f"~/{name} is not read"]


@pytest.mark.parametrize("is_one_process", [True, False])
@pytest.mark.parametrize(("gone_for", "cap"), [(0, 5), (3600, None)])
def test_the_last_valid_policy_outlasts_a_save_that_removes_the_file(home, monkeypatch, is_one_process, gone_for, cap):
    run = Driver(home, budget={"sessionUsd": 5})
    run.tool()
    (home / "burn-policy.json").unlink()
    reader = run if is_one_process else Driver(home)
    reader.tool()
    assert reader.gateway.policy().budget.session_usd is None
    later = time.time() + gone_for
    monkeypatch.setattr(last_policy.time, "time", lambda: later)
    spoil(home, "{")
    assert (run if is_one_process else Driver(home)).gateway.policy().budget.session_usd == cap


def test_a_request_in_the_middle_of_a_save_waits_for_the_new_file(home, monkeypatch):
    run = Driver(home, budget={"sessionUsd": 5})
    run.use(1, nanos=5 * USD)
    (home / "burn-policy.json").unlink()
    monkeypatch.setattr(last_policy.time, "sleep", lambda _: spoil(home, '{"budget": {"sessionUsd": 4}}'))
    assert run.tool().blocked


def test_usage_that_is_recorded_without_reading_the_file_does_not_undo_an_edit(home):
    proxy = Driver(home, budget={"dayUsd": 1})
    proxy.tool()
    write_policy(home, budget={"dayUsd": 2})
    proxy.other("hook").tool()
    assert proxy.gateway.try_submit([e.Usage(session="s", id="call", source="proxy", nanos=5)]) == e.Decision()
    recorded = [type(record.event) for record in proxy.gateway.journal.records()]
    assert (recorded.count(e.PolicySet), recorded[-1]) == (2, e.Usage)
