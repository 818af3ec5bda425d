import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from burnguard.authorize import budgets, wire
from burnguard.gateway import Gateway, holds
from burnguard.reports.replay import replay
from burnguard.tool_calls.call import Caller
from tests.helpers import Clock, write_policy


@pytest.fixture
def caller(home):
    return Caller.here(Gateway(home, Clock()), "t1", wire.HOST)


def ask(caller, intent, **top):
    return wire.authorize(caller, json.dumps({"intent": {"task_id": "t1"} | intent, **top}).encode())[0]


def usage(caller, total, usd=None):
    figures = {"total_tokens": total, "estimated_spend_usd": usd}
    return ask(caller, {"action": "model.inference", "metadata": {"model_usage": figures}}, chainId=1)


@pytest.mark.parametrize(
    ("intent", "expected"),
    [
        ({"action": "file_write", "metadata": {"file_path": "/srv/a", "content": "x"}}, "BURN_ACTION_DENIED"),
        ({"action": "file_write", "metadata": {"file_path": "a.txt", "content": "cut \ud83d"}}, "APPROVED"),
        ({"action": "file_write", "command": "*** Begin Patch\n*** Add File: /srv/a\n+x"}, "BURN_ACTION_DENIED"),
        ({"action": "bash", "metadata": {"command": "git push --force origin main"}}, "BURN_GUARD_DENIED"),
        ({"action": "http", "url": "https://example.com"}, "BURN_METHOD_REQUIRED"),
        ({"action": "mcp.a.b", "metadata": {"serverId": "files", "toolName": "delete"}}, "BURN_ACTION_DENIED"),
        ({"action": "mcp.files.delete", "arguments": {"serverId": "a", "toolName": "b"}}, "BURN_INVALID_INTENT"),
        ({"action": "mcp__files__delete", "metadata": {"serverId": "a", "toolName": "b"}}, "BURN_ACTION_DENIED"),
        ({"action": "wallet.transfer", "targetAddress": "0xab", "amount": "0.1"}, "APPROVED"),
        ({"action": "wallet.transfer", "targetAddress": "0xab", "amount": 0.1}, "APPROVED"),
        ({"action": "wallet.transfer", "targetAddress": "0xab", "amount": "0.11"}, "PENDING"),
        ({"action": "send_token", "targetAddress": "0xab", "amount": "1"}, "PENDING"),
        ({"action": "http", "method": "POST", "url": "a.test", "targetAddress": "0xab", "amount": "1"}, "PENDING"),
        ({"action": "file_read", "metadata": {"pattern": "*.py"}}, "APPROVED"),
        ({"action": "erase", "path": "/srv/a"}, "BURN_ACTION_DENIED"),
        ({"action": "refund", "amount": "100"}, "PENDING"),
        ({"action": "refund", "amount": "99.9"}, "APPROVED"),
        ({"action": "refund", "amount": "all"}, "PENDING"),
        ({"action": "scroll", "amount": -3}, "APPROVED"),
        ({"action": "pay", "targetAddress": "0xab", "amount": "all"}, "BURN_INVALID_INTENT"),
        ({"action": "email.send", "metadata": {"to": "a@example.com"}}, "APPROVED"),
        ({"action": "email.send", "metadata": {"to": "a@example.com", "bcc": ["b@other.test"]}}, "PENDING"),
        ({"action": "model.inference", "metadata": {"model_usage": {"total_tokens": -1}}}, "BURN_INVALID_INTENT"),
    ],
)
def test_requests(home, caller, intent, expected):
    rules = [
        {"action": ["file_write", "erase"], "path": "/srv", "decision": "deny"},
        {"action": "refund", "minAmount": "100", "decision": "hold"},
        {"action": "mcp", "server": "files", "tool": "delete", "decision": "deny"},
        {"action": "wallet.transfer", "recipient": "0xab", "chain": 1, "maxAmount": "0.1", "decision": "allow"},
        {"action": "email.send", "recipient": "*@example.com", "decision": "allow"},
    ]
    write_policy(home, guards={"actions": rules})
    reply = ask(caller, intent, chainId=1)
    assert reply.get("error_code", reply["status"]) == expected


KEY = "~/.burn/secret.key"
PUSH = "git push --force"
GUARDED, RULED = "BURN_GUARD_DENIED", "BURN_ACTION_DENIED"


@pytest.mark.parametrize(
    ("action", "top", "metadata", "expected"),
    [
        # Adapters copy only some of a payment's fields to the top of the intent.
        ("send_token", {}, {"recipient": "0xab", "amount": "5"}, "PENDING"),
        ("send_token", {}, {"to": "0xab", "amount": 5}, "PENDING"),
        ("send_token", {"targetAddress": "0xab"}, {"to": "0xab", "amount": 0.5}, "PENDING"),
        ("send_token", {"amount": "5"}, {"recipient": "0xab", "amount": "5"}, "PENDING"),
        ("send_token", {}, {"recipient": {"name": "Al"}, "amount": "all"}, "PENDING"),
        ("send_token", {}, {"input": '{"recipient": "0xab", "amount": 5}'}, "PENDING"),
        ("send_token", {"arguments": {"recipient": "0xab", "amount": 5}}, None, "PENDING"),
        ("web_fetch", {"url": "https://a.test"}, {"recipient": "0xab", "amount": 5}, "PENDING"),
        ("notify", {}, {"recipient": "0xab"}, "APPROVED"),
        ("refund", {}, {"amount": 100}, "PENDING"),
        ("refund", {}, {"amount": 99}, "APPROVED"),
        ("wallet.transfer", {"targetAddress": "0xab", "amount": "1"}, {"agentpay": {"token": "USDC"}}, "APPROVED"),
        ("wallet.transfer", {"targetAddress": "0xab", "amount": "1"}, {"agentpay": {"token": "ETH"}}, "PENDING"),
        ("wallet.transfer", {"amount": "1"}, {"asset": "USDC", "agentpay": {"token": "ETH"}}, "PENDING"),
        ("email.send", {}, {"to": "a@example.com", "bcc": [{"address": "b@other.test"}]}, "PENDING"),
        # A tool that an adapter has no action for keeps its own name, in lower case.
        ("read", {"path": KEY}, {"path": KEY}, GUARDED),
        ("read", {}, {"file_path": "~/.burn/serve.key"}, GUARDED),
        ("read", {}, {"input": KEY}, GUARDED),
        ("read_file", {}, {"path": ".env"}, GUARDED),
        ("readfile", {}, {"filePath": ".env"}, GUARDED),
        ("upload", {"path": KEY}, None, GUARDED),
        ("notebookedit", {}, {"notebook_path": "~/.burn/burn-policy.json"}, GUARDED),
        ("exec", {"command": PUSH}, None, GUARDED),
        ("read", {}, {"file_path": "README.md"}, "APPROVED"),
        ("read", {}, {"file_path": "/srv/a"}, RULED),
        ("list_directory", {"path": "~"}, None, "APPROVED"),
        ("view", {"path": "README.md"}, None, RULED),
        # Adapters send these tools as `bash`, although they have no command.
        ("bash", {}, {"action": "poll", "sessionId": "a"}, "APPROVED"),
        ("bash", {}, {"action": "write", "data": "y\n"}, "APPROVED"),
        ("bash", {}, {"action": "write", "data": f"{PUSH}\r"}, GUARDED),
        ("bash", {}, {"action": "left_click", "coordinate": [1, 2]}, "APPROVED"),
        ("bash", {}, {"action": "type", "text": "it's (nearly) done"}, "APPROVED"),
        ("bash", {}, {"code": "print(1)"}, "APPROVED"),
        ("bash", {}, {"code": f"import os; os.system('{PUSH}')"}, GUARDED),
        ("bash", {}, {"task": "Add up the sales"}, "APPROVED"),
        ("bash", {}, {"restart": True}, "APPROVED"),
        ("bash", {}, {"input": "ls -l"}, "APPROVED"),
        ("bash", {}, {"input": PUSH}, GUARDED),
        ("bash", {}, {"input": json.dumps({"commands": ["ls", PUSH]})}, GUARDED),
        ("bash", {}, {"command": ["git", "push", "--force"]}, GUARDED),
        ("bash", {}, None, "BURN_INVALID_INTENT"),
    ],
)
def test_what_adapters_send(home, caller, action, top, metadata, expected):
    rules = [
        {"action": "wallet.transfer", "asset": "USDC", "decision": "allow"},
        {"action": "refund", "minAmount": "100", "decision": "hold"},
        {"action": "email.send", "recipient": "*@example.com", "decision": "allow"},
        {"action": "file_read", "path": "/srv", "decision": "deny"},
        {"action": "view", "decision": "deny"},
    ]
    write_policy(home, guards={"actions": rules})
    reply = ask(caller, {"action": action, **top, "metadata": metadata})
    assert reply.get("error_code", reply["status"]) == expected


def test_a_rule_on_commands_covers_a_shell_tool_that_has_none(home, caller):
    write_policy(home, guards={"actions": [{"action": "bash", "decision": "deny"}]})
    assert ask(caller, {"action": "bash", "metadata": {"restart": True}})["error_code"] == RULED


def test_an_approval_is_bound_to_agentpays_token(caller):
    def pay(token):
        intent = {"targetAddress": "0xab", "amount": "1", "metadata": {"agentpay": {"token": token}}}
        return ask(caller, {"action": "wallet.transfer", **intent}, framework="agentpay")

    assert holds.answer(caller.gateway, pay("USDC")["hold_id"], approve=True).details["asset"] == "USDC"
    assert [pay(token)["status"] for token in ("ETH", "USDC")] == ["PENDING", "APPROVED"]


def test_a_retry_is_known_by_its_intent_alone(caller):
    def pay(call, calldata="0x01"):
        intent = {"action": "contract.call", "calldata": calldata, "metadata": {"openclaw": {"toolCallId": call}}}
        return ask(caller, intent, txCommit=call, request_nonce=call)

    holds.answer(caller.gateway, pay("first")["hold_id"], approve=True)
    assert pay("second", calldata="0x02")["status"] == "PENDING"
    assert [pay("second")["status"] for _ in range(2)] == ["APPROVED", "PENDING"]


@pytest.mark.parametrize(
    ("figures", "total"), [([100, 300, 300], 300), ([300, 50, 80], 380), ([300, 0, 400], 700), ([9, 5, 5, 2, 3], 17)]
)
def test_a_total_replaces_the_last_and_a_lower_one_is_a_restart(home, caller, figures, total):
    for figure in figures:
        usage(replace(caller, gateway=Gateway(home, Clock())), figure, str(Decimal(figure) / 1000))
    report = budgets.report(caller)
    assert (report.total_tokens, report.estimated_spend_usd) == (total, Decimal(total) / 1000)
    assert replay(caller.gateway.journal).differences == []


def test_a_restarted_client_cannot_get_under_its_cap(home, caller):
    write_policy(home, budget={"sessionTokens": 100})
    assert usage(caller, 90)["status"] == "APPROVED"
    assert usage(caller, 10)["error_code"] == "SIGIL_MODEL_TOKEN_LIMIT_EXCEEDED"
    assert ask(caller, {"action": "model.inference"})["status"] == "DENIED"


def test_yesterdays_part_of_a_total_stays_on_yesterday(home, caller):
    write_policy(home, budget={"dayTokens": 100})
    usage(caller, 90)
    caller.gateway.clock.wait(86_400)
    assert [usage(caller, total)["status"] for total in (150, 190)] == ["APPROVED", "DENIED"]


def test_a_total_that_met_a_fault_counts_once(home, caller):
    usage(caller, 100)
    (home / "lock").unlink()
    (home / "lock").mkdir()
    usage(caller, 150)
    (home / "lock").rmdir()
    usage(caller, 170)
    assert budgets.report(caller).total_tokens == 170


def test_spawns_meet_the_spawn_limits(home, caller):
    write_policy(home, mode="enforce", thresholds={"fanout": {"stop": 3}})
    assert [ask(caller, {"action": "spawn_agent"})["status"] for _ in range(3)] == ["APPROVED", "APPROVED", "DENIED"]


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(), inner, max_size=2),
    max_leaves=4,
)
KEYS = st.sampled_from(["to", "amount", "cwd", "token", "chainId", "path", "url", "command", "model_usage", "edits"])


@given(st.sampled_from(["wallet.transfer", "email.send"]), st.dictionaries(KEYS, VALUES))
@pytest.mark.slow
def test_no_metadata_gets_money_or_mail_allowed(caller, action, metadata):
    assert ask(caller, {"action": action, "metadata": metadata})["status"] in ("DENIED", "PENDING")


def test_a_null_stands_for_a_field_that_is_left_out(caller):
    assert ask(caller, {"action": "bash", "command": "ls"}, agentId=None, framework=None)["status"] == "APPROVED"
