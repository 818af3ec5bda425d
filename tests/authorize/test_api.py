import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from burnguard import Guard
from burnguard.errors import BurnError
from burnguard.gateway import Gateway, holds
from burnguard.reports.replay import replay
from tests.helpers import Clock, box_env, burn, burn_json, write_policy

PAY = {"action": "wallet.transfer", "recipient": "0xfeedface77", "amount": "12.3456789", "chain": 8453}


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def gateway(home, clock):
    return Gateway(home, clock)


@pytest.fixture
def guard(gateway):
    return Guard("task", gateway=gateway)


def stored(home):
    return b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("intent", "status", "code"),
    [
        ({"action": "bash", "command": "ls"}, "ALLOWED", "OK"),
        ({"action": "bash", "command": "git push --force origin main"}, "DENIED", "GUARD_DENIED"),
        ({"action": "file_write", "path": "~/.burn/burn-policy.json"}, "DENIED", "GUARD_DENIED"),
        ({"action": "http", "url": "https://example.com"}, "DENIED", "METHOD_REQUIRED"),
        ({"action": "http", "url": "https://example.com", "method": "GET"}, "ALLOWED", "OK"),
        ({"action": "web_fetch", "url": "https://no.test"}, "DENIED", "ACTION_DENIED"),
        ({"action": "mcp.files.read"}, "DENIED", "INVALID_INTENT"),
        ({"action": "mcp.files.read", "server": "files", "tool": "read"}, "ALLOWED", "OK"),
        ({"action": "file_write", "path": "a.pem\0.txt"}, "DENIED", "INVALID_INTENT"),
        ({"action": "bash"}, "DENIED", "INVALID_INTENT"),
        ({"action": " email.send"}, "DENIED", "INVALID_INTENT"),
        (PAY | {"arguments": object()}, "DENIED", "INVALID_INTENT"),
        *((PAY | {"amount": bad}, "DENIED", "INVALID_INTENT") for bad in ("-1", "NaN", "1e999999", "0x10", True)),
        (PAY, "PENDING", "HELD"),
    ],
)
def test_answers(home, guard, intent, status, code):
    write_policy(home, guards={"actions": [{"action": "http", "host": "no.test", "decision": "deny"}]})
    result = guard.check_intent(**intent)
    assert (result.status, result.code, result.fail_open) == (status, code, False)
    assert bool(result) == (status == "ALLOWED") == (not result.rejection)
    assert "burn holds" not in result.rejection and "burn resume" not in result.rejection


@pytest.mark.parametrize("mode", ["enforce", "off"])
def test_an_agent_cannot_approve_its_own_hold(home, guard, mode):
    write_policy(home, guards={"mode": mode})
    approve = f"burn holds approve {guard.check_intent(**PAY).hold_id}"
    for intent in (
        {"action": "bash", "command": approve},
        {"action": "bash", "command": "burn serve --print-key"},
        {"action": "bash", "command": f"cat {home}/serve.key"},
        {"action": "mcp", "server": "shell", "tool": "run", "arguments": {"command": approve}},
        {"action": "mcp", "server": "files", "tool": "write", "arguments": {"path": f"{home}/burn-policy.json"}},
    ):
        assert guard.check_intent(**intent).rule.startswith("self."), intent
    assert guard.check_intent("bash", command="burn holds")


def test_an_approval_admits_that_exact_intent_once(home, gateway, guard):
    held = guard.check_intent(**PAY, arguments={"memo": "private words"})
    assert held.hold_id in held.rejection
    assert guard.check_intent(**PAY, arguments={"memo": "private words"}).hold_id == held.hold_id
    assert [hold.details["amount"] for hold in holds.pending(gateway)] == [PAY["amount"]]
    assert b"private words" not in stored(home)
    holds.answer(gateway, held.hold_id, approve=True)
    assert b"feedface" not in stored(home) and b"12.3456789" not in stored(home)
    for change in ({"amount": "12.346"}, {"recipient": "0xfeedface78"}, {"chain": 1}, {"task_id": "other"}):
        assert guard.check_intent(**PAY | change, arguments={"memo": "private words"}).status == "PENDING"
    assert guard.check_intent(**PAY, arguments={"memo": "other words"}).status == "PENDING"
    assert guard.check_intent(**PAY, arguments={"memo": "private words"})
    assert guard.check_intent(**PAY, arguments={"memo": "private words"}).hold_id not in (None, held.hold_id)
    assert replay(gateway.journal).differences == []


def test_twenty_racing_threads_admit_one(gateway, guard):
    holds.answer(gateway, guard.check_intent(**PAY).hold_id, approve=True)
    with ThreadPoolExecutor(20) as pool:
        results = list(pool.map(lambda _: guard.check_intent(**PAY).status, range(20)))
    assert sorted(results) == ["ALLOWED"] + ["PENDING"] * 19
    assert len(holds.pending(gateway)) == 1


def test_twenty_racing_processes_admit_one(home):
    burn("holds", "approve", Guard("task").check_intent(**PAY).hold_id)
    race = f"""if True:
        import os
        from burnguard import Guard
        go, start = os.pipe()
        for _ in range(20):
            if not os.fork():
                os.read(go, 1)
                os.write(1, Guard("task").check_intent(**{PAY}).status.encode() + b" ")
                os._exit(0)
        os.write(start, bytes(20))
    """
    said = subprocess.run([sys.executable, "-c", race], env=box_env(), capture_output=True, text=True).stdout
    assert sorted(said.split()) == ["ALLOWED"] + ["PENDING"] * 19


def test_a_rejected_hold_is_over(home, clock, gateway, guard):
    id = guard.check_intent(**PAY).hold_id
    holds.answer(gateway, id, approve=False)
    assert b"feedface" not in stored(home)
    assert (guard.check_intent(**PAY).code, holds.pending(gateway)) == ("HOLD_REJECTED", [])
    with pytest.raises(BurnError, match="no action is held"):
        holds.answer(gateway, id, approve=True)
    clock.wait(3600)
    assert guard.check_intent(**PAY).hold_id not in (None, id)


def test_holds_and_approvals_expire(home, clock, gateway, guard):
    id = guard.check_intent(**PAY).hold_id
    clock.wait(3600)
    assert guard.check_intent("bash", command="ls")
    assert b"feedface" not in stored(home)
    with pytest.raises(BurnError, match="no action is held"):
        holds.answer(gateway, id, approve=True)
    holds.answer(gateway, guard.check_intent(**PAY).hold_id, approve=True)
    clock.wait(3600)
    assert guard.check_intent(**PAY).status == "PENDING"


def test_holds_do_not_pile_up(monkeypatch, gateway, guard):
    monkeypatch.setattr(holds, "MAX_HOLDS", 2)
    results = [guard.check_intent(**PAY | {"amount": amount}) for amount in range(3)]
    assert [result.code for result in results] == ["HELD", "HELD", "TOO_MANY_HOLDS"]
    holds.answer(gateway, results[0].hold_id, approve=True)
    assert guard.check_intent(**PAY | {"amount": 3}).code == "HELD"
    assert guard.check_intent(**PAY | {"amount": 0})


def test_resume_approves_no_money_or_mail(home):
    write_policy(home, guards={"actions": [{"action": "email.send", "decision": "deny"}]})
    guard = Guard("task")
    id = guard.check_intent(**PAY).hold_id
    for words in ([id, "--once"], [id, "--for", "1h"], ["task", "--for", "1h"], []):
        assert burn("resume", *words, check=False).returncode == 1
    mail = guard.check_intent("email.send", recipient="a@example.com")
    assert "cannot be suspended" in burn("resume", mail.decision.id, "--for", "1h", check=False).stderr
    burn("resume", "--all", "--for", "1h")
    assert guard.check_intent(**PAY).hold_id == id
    assert guard.check_intent("email.send", recipient="a@example.com").status == "DENIED"


def test_burn_holds_shows_enough_to_decide(home):
    guard = Guard("task")
    assert burn("holds").stdout == "Nothing is held.\n"
    id = guard.check_intent(**PAY, asset="\x1b[2JUSDC").hold_id
    shown = burn("holds").stdout
    assert all(word in shown for word in (id, "0xfeedface77", "12.3456789", "8453", r"\x1b[2JUSDC"))
    assert [(each["id"], each["amount"]) for each in burn_json("holds")["holds"]] == [(id, "12.3456789")]
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(guard.check_intent, **PAY, asset="\x1b[2JUSDC", wait=60)
        burn("holds", "approve", id)
        assert waiting.result()
    assert burn("holds", "reject", id, check=False).returncode == 1


def test_a_budget_stop_spends_no_approval(home, gateway, guard):
    write_policy(home, budget={"sessionTokens": 10})
    holds.answer(gateway, guard.check_intent(**PAY).hold_id, approve=True)
    guard.record_model_usage(10)
    assert guard.check_intent(**PAY).code == "MODEL_TOKEN_LIMIT_EXCEEDED"
    guard.clear_model_usage()
    assert guard.check_intent(**PAY)


@pytest.mark.parametrize("broken", ["lock", "guard"])
@pytest.mark.parametrize("mode", ["open", "closed"])
def test_fail_modes(home, monkeypatch, guard, mode, broken):
    rules = [{"action": "email.send", "decision": "allow"}, {"action": "web_fetch", "decision": "deny"}]
    write_policy(home, failureMode=mode, guards={"actions": rules})
    if broken == "lock":
        (home / "lock").mkdir()
        assert guard.check_intent("web_fetch", url="https://example.com").code == "ACTION_DENIED"
    else:
        monkeypatch.setattr("burnguard.guards.action_rules.rule_on", lambda *_: 1 / 0)
    plain = guard.check_intent("bash", command="ls")
    assert (plain.allowed, plain.fail_open) == (mode == "open", mode == "open")
    refused = [guard.check_intent(**PAY), guard.check_intent("email.send", recipient="a@example.com")]
    for result in refused + [plain] * (mode == "closed"):
        assert (result.status, result.code) == ("DENIED", "UNREACHABLE")
        assert "unreachable" in result.rejection and "Retry" in result.rejection


def test_task_budgets_are_exact_and_shared(home, clock, guard):
    write_policy(home, budget={"sessionUsd": 0.3})
    for _ in range(2):
        guard.record_model_usage(100, 10, estimated_spend_usd=0.1)
    assert guard.check_model_budget()
    restarted = Guard("other", gateway=Gateway(home, clock))
    restarted.record_model_usage(1, 2, total_tokens=5, estimated_spend_usd="0.1", task_id="task")
    report = guard.get_model_usage_report()
    assert (report.input_tokens, report.output_tokens, report.total_tokens) == (203, 22, 225)
    assert report.estimated_spend_usd == Decimal("0.3")
    assert guard.check_model_budget().code == "MODEL_SPEND_LIMIT_EXCEEDED"
    assert restarted.check_model_budget()


def test_clearing_a_task_leaves_the_day(home, guard):
    write_policy(home, budget={"sessionTokens": 100, "dayTokens": 150})
    guard.record_model_usage(90, 10)
    assert guard.check_model_budget().rule == "sessionTokens"
    guard.clear_model_usage()
    assert guard.check_model_budget()
    guard.record_model_usage(45, 5)
    report = guard.get_model_usage_report()
    assert (report.total_tokens, report.output_tokens, report.estimated_spend_usd) == (50, 5, None)
    guard.clear_model_usage()
    assert guard.check_model_budget().rule == "dayTokens"


@pytest.mark.parametrize("bad", [{"input_tokens": -1}, {"output_tokens": 1.5}, {"estimated_spend_usd": "lots"}])
def test_bad_usage_is_an_error(guard, bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        guard.record_model_usage(**bad)


@pytest.mark.parametrize("given", [{}, {"server": "files", "tool": "delete"}])
def test_a_hosts_joined_name_is_an_mcp_call(home, guard, given):
    write_policy(home, guards={"actions": [{"action": "mcp", "server": "files", "tool": "delete", "decision": "deny"}]})
    assert guard.check_intent("mcp__files__delete", **given).code == "ACTION_DENIED"
    assert guard.check_intent("mcp__files__read")


def test_a_file_name_that_is_not_utf8_can_be_held(home, guard, gateway):
    write_policy(home, guards={"actions": [{"action": "file_write", "decision": "hold"}]})
    assert guard.check_intent("file_write", path="caf\udce9").status == "PENDING"
    assert holds.pending(gateway)[0].details["path"] == "caf\\udce9"


def test_status_deletes_an_expired_hold(home):
    Guard("task", gateway=Gateway(home, Clock(10**12))).check_intent(**PAY)
    assert b"0xfeedface77" in stored(home)
    burn_json("status")
    assert b"0xfeedface77" not in stored(home)
