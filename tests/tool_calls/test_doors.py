"""The same tool call gets the same answer through every door. Each difference is written down beside its case."""

import json
import os
import re
from typing import NamedTuple

import pytest
from click.testing import CliRunner

from burnguard import Guard
from burnguard.authorize import mcp, wire
from burnguard.commands import check
from burnguard.gateway import Gateway
from burnguard.hook.handler import handle
from burnguard.integrations.tool_loop import ToolLoop
from burnguard.tool_calls.call import Caller
from tests.guards.world import World
from tests.helpers import box_env, write_policy
from tests.hooking import payload, refused

PASS = "pass"
FAULT = "refused on a fault"


class Call(NamedTuple):
    """One tool call, as Claude Code spells it and as an intent."""

    tool: str
    input: dict
    action: str
    fields: dict


def shell(command):
    return Call("Bash", {"command": command}, "bash", {"command": command})


def read(path):
    return Call("Read", {"file_path": path}, "file_read", {"path": path})


def write(path, content=""):
    return Call("Write", {"file_path": path, "content": content}, "file_write", {"path": path, "content": content})


def fetch(url):
    return Call("WebFetch", {"url": url}, "web_fetch", {"url": url})


def mcp_tool(tool, **given):
    return Call(f"mcp__files__{tool}", given, "mcp", {"server": "files", "tool": tool, "arguments": given})


def own_tool(name, **given):
    return Call(name, given, name, given)


def outcome(refusal):
    """What the agent was told, in short: the rule that denied the call, or `hold` and the rule."""
    if not refusal:
        return PASS
    if "No rule was broken" in refusal:
        return FAULT
    word, rule = re.search(r"burn (STOP|DENY|HOLD)[^:]*: (?:rule )?([\w. ]+)", refusal).groups()
    return f"hold {rule}" if word == "HOLD" else rule


def through_hook(host, tool, given):
    sent = payload(host, "PreToolUse", cwd=os.getcwd(), tool_name=tool, tool_input=given)
    reply = handle(host, sent, box_env(), os.getcwd()).stdout
    said = json.loads(reply or "{}")
    return outcome(refused(reply) and (said.get("agent_message") or str(said["hookSpecificOutput"])))


def claude_hook(call):
    return through_hook("claude", call.tool, call.input)


def codex_hook(call):
    return None if call.tool in ("Read", "Write") else through_hook("codex", call.tool, call.input)


def cursor_hook(call):
    return None if call.action == "mcp" else through_hook("cursor", call.tool.replace("Bash", "Shell"), call.input)


def check_intent(call):
    return outcome(Guard("s").check_intent(call.action, **call.fields).rejection)


def serve(call):
    """As Sigil's adapters send it: the action's name, and the tool's own input as metadata."""
    intent = {"action": call.tool if call.action == "mcp" else call.action, "task_id": "s", "metadata": call.input}
    reply, _ = wire.authorize(Caller.here(Gateway(), "", wire.HOST), json.dumps({"intent": intent}).encode())
    return outcome(reply.get("message"))


def mcp_proxy(call):
    if call.action != "mcp":
        return None
    to_server, to_client = [], []
    proxy = mcp.Proxy(Caller.here(Gateway(), "s", mcp.HOST), "files", 0, to_server.append, to_client.append)
    params = {"name": call.fields["tool"], "arguments": call.input}
    proxy.from_client(json.dumps({"id": 1, "method": "tools/call", "params": params}).encode())
    assert len(to_server + to_client) == 1
    return outcome(b"".join(to_client).decode())


def tool_loop(call):
    block = {"type": "tool_use", "id": "c", "name": call.tool, "input": call.input}
    return outcome(ToolLoop("s").check({"content": [block]}).get("c"))


def burn_check(call):
    options = {
        "bash": ["--command", call.fields.get("command")],
        "file_read": ["--operation", "read", "--file", call.fields.get("path")],
        "file_write": ["--content", "-", "--file", call.fields.get("path")],
    }.get(call.action)
    if options is None:
        return None
    done = CliRunner().invoke(check.command, [*options, "--json"], call.fields.get("content"), catch_exceptions=False)
    report = json.loads(done.stdout)
    assert done.exit_code == (report["decision"] != "allow")
    if report["decision"] == "allow":
        return PASS
    if not report["rulings"]:
        return FAULT if report["faults"] else report["decision"]
    return "hold " * (report["decision"] == "hold") + report["rulings"][0]["rule"]


HOOKS = (claude_hook, codex_hook, cursor_hook)
INTENTS = (check_intent, serve, mcp_proxy)
DOORS = (*HOOKS, *INTENTS, tool_loop, burn_check)


def rule(action, decision, mode="enforce", **conditions):
    return {"guards": {"mode": mode, "actions": [{"action": action, "decision": decision, **conditions}]}}


def at(doors, answer):
    return dict.fromkeys(doors, answer)


GUARDS_OFF = {"guards": {"mode": "off"}}
PAYMENT = own_tool("send_token", recipient="0xab", amount="5")
# A call, a policy, the answer, and the doors that give another. `DoorOptions` names those differences, but for one:
# an integration knows none of its tools, so it takes any argument `command` for a shell command.
CASES = {
    "a harmless command": (shell("ls"), {}, PASS, {}),
    "a forced push": (shell("git push --force"), {}, "git.push.force", {}),
    "a forced push in shadow mode": (shell("git push --force"), {"guards": {"mode": "shadow"}}, PASS, {}),
    "a command that a guard asks about": (shell("git reset --hard"), {}, "git.discard", {}),
    "reading a file": (read("README.md"), {}, PASS, {}),
    "reading a secret": (read(".env"), {}, "secrets.read", {}),
    "reading burn's key": (read("~/.burn/secret.key"), {}, "self.key", {}),
    "writing a file": (write("notes.txt"), {}, PASS, {}),
    "writing a shielded file": (write("tsconfig.json"), {}, "config.protected", {}),
    "writing eval": (write("a.js", "eval(x)"), {}, "source.noDirectEval", {}),
    "loosening burn": (shell("burn shadow"), {}, "self.command", {}),
    "loosening burn while nothing is enforced": (shell("burn shadow"), GUARDS_OFF, PASS, at(INTENTS, "self.command")),
    "a rule that denies commands": (shell("ls"), rule("bash", "deny"), "actions.1", {}),
    "a rule that holds commands": (shell("ls"), rule("bash", "hold"), "hold actions.1", {}),
    "a rule in shadow mode": (shell("ls"), rule("bash", "deny", "shadow"), PASS, {}),
    "a rule that allows lifts no guard": (shell("git push -f"), rule("bash", "allow"), "git.push.force", {}),
    "a rule on writes": (write("out/a"), rule("file_write", "deny", path="out"), "actions.1", {}),
    "a rule on other writes": (write("src/a"), rule("file_write", "deny", path="out"), PASS, {}),
    "a rule on reads": (read("docs/a"), rule("file_read", "hold", path="docs"), "hold actions.1", {}),
    "a rule on a site": (fetch("https://no.test/a"), rule("http", "deny", host="no.test"), "actions.1", {}),
    "a rule on another site": (fetch("https://yes.test/a"), rule("http", "deny", host="no.test"), PASS, {}),
    "an MCP call": (mcp_tool("list"), rule("mcp", "deny", tool="delete"), PASS, {}),
    "a rule that denies an MCP call": (mcp_tool("delete"), rule("mcp", "deny", tool="delete"), "actions.1", {}),
    "a rule that holds an MCP call": (mcp_tool("move"), rule("mcp", "hold", server="files"), "hold actions.1", {}),
    "an MCP call that loosens burn": (
        mcp_tool("run", command="burn shadow"),
        {},
        "self.command",
        {},
    ),
    "an MCP call with a forced push": (mcp_tool("run", command="git push -f"), {}, PASS, {tool_loop: "git.push.force"}),
    "a tool of the user's own": (own_tool("deploy"), {}, PASS, {}),
    "a rule on a tool of the user's own": (own_tool("deploy"), rule("deploy", "deny"), "actions.1", {}),
    "a signature": (own_tool("wallet_sign"), {}, "hold actions.money", {}),
    "a signature beside some other rule": (own_tool("wallet_sign"), rule("deploy", "deny"), "hold actions.money", {}),
    "a signature that a rule allows": (
        own_tool("wallet_sign", recipient="0xab", amount="1"),
        rule("wallet_sign", "allow", recipient="0xab", maxAmount="1"),
        PASS,
        {},
    ),
    "a signature while the guards are off": (own_tool("wallet_sign"), GUARDS_OFF, "hold actions.money", {}),
    "a mail": (own_tool("email.send", recipient="a@example.com"), {}, "hold actions.mail", {}),
    "an MCP call on a folder above burn's": (mcp_tool("list", path="~"), {}, PASS, {}),
    "an MCP call on burn's key": (mcp_tool("send", path="~/.burn/secret.key"), {}, "self.settings", {}),
    "a payment": (PAYMENT, {}, "hold actions.money", {}),
}


@pytest.fixture(autouse=True)
def project(home, monkeypatch):
    monkeypatch.chdir(World(home.parent).project)
    (home / "secret.key").unlink()  # The world's is empty, and burn needs a real one.


def assert_answers(call, answer, differences, doors=DOORS):
    answers = {door: found for door in doors if (found := door(call)) is not None}
    expected = {door.__name__: differences.get(door, answer) for door in answers}
    assert {door.__name__: found for door, found in answers.items()} == expected


@pytest.mark.parametrize("case", CASES)
def test_every_door_gives_the_same_answer(home, case):
    call, policy, answer, differences = CASES[case]
    write_policy(home, **policy)
    assert_answers(call, answer, differences)


@pytest.mark.parametrize("call", [shell("ls"), mcp_tool("list")], ids=["shell", "mcp"])
def test_a_spent_budget_refuses_at_every_door(home, call):
    write_policy(home, budget={"sessionTokens": 100})
    Guard("s").record_model_usage(100)
    assert_answers(call, "session budget", {}, (*HOOKS, *INTENTS))


# The same, while the journal cannot be written. `burn mcp` is the one door that never lets a call through on a fault.
FAULTS = {
    "a harmless command": (shell("ls"), {}, PASS, {}),
    "a forced push": (shell("git push --force"), {}, "git.push.force", {}),
    "a rule that denies": (shell("ls"), rule("bash", "deny"), "actions.1", {}),
    "a rule that holds": (shell("ls"), rule("bash", "hold"), FAULT, {}),
    "an MCP call": (mcp_tool("list"), {}, PASS, {mcp_proxy: FAULT}),
    "a signature that a rule allows": (
        own_tool("wallet_sign"),
        rule("wallet_sign", "allow"),
        FAULT,
        {},
    ),
}


@pytest.mark.parametrize("case", FAULTS)
def test_every_door_keeps_the_same_rule_on_faults(home, case):
    call, policy, answer, differences = FAULTS[case]
    write_policy(home, **policy)
    (home / "lock").mkdir()
    assert_answers(call, answer, differences, (*HOOKS, *INTENTS, tool_loop))


@pytest.mark.parametrize("mode", ["open", "closed"])
@pytest.mark.parametrize(
    "broken", ["burnguard.guards.action_rules.rule_on", "burnguard.guards.shell.command_line.examine"]
)
def test_a_step_that_fails_hides_no_other_steps_denial(home, monkeypatch, mode, broken):
    monkeypatch.setattr(broken, lambda *_: 1 / 0)
    write_policy(home, failureMode=mode, **rule("bash", "deny"))
    assert_answers(shell("git push --force"), "git.push.force" if "rule_on" in broken else "actions.1", {})
    write_policy(home, failureMode=mode, **rule("bash", "allow"))
    assert_answers(shell("ls"), PASS if mode == "open" else FAULT, {})


@pytest.mark.parametrize("call", [shell("ls"), mcp_tool("list")], ids=["shell", "mcp"])
def test_a_fault_refuses_at_every_door_when_the_failure_mode_is_closed(home, call):
    write_policy(home, failureMode="closed")
    (home / "lock").mkdir()
    assert_answers(call, FAULT, {}, (*HOOKS, *INTENTS))
