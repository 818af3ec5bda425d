"""A tool call or its result as an event, with what the guards make of it."""

import re

from burnguard.events import Effect, Finding, Tool, ToolResult, Verdict
from burnguard.guards.action import ActionContext, Ruling
from burnguard.hook.contract import Request, ToolUse
from burnguard.policy import Policy
from burnguard.tool_calls import payloads

_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_WAITS = frozenset({"wait", "sleep", "watch"})
_POLLS = frozenset({"poll", "status", "progress", "logs", "health"})
_LOOKS = frozenset({"get", "list", "read", "search", "find", "fetch", "grep", "view", "screenshot", "snapshot"})
_CHANGES = frozenset({"set", "update", "create", "write", "edit", "replace", "delete"})


def examine(
    use: ToolUse, agent: str, cwd: str, policy: Policy, request: Request
) -> tuple[Tool | ToolResult, list[Ruling]]:
    digest = request.gateway.digest
    call = "" if use.input is None else digest(payloads.call_key(use.name, use.input))
    if use.done:
        rulings = _scan(use, policy)
        found = tuple(_finding(ruling, "", False) for ruling in rulings)
        return ToolResult(
            agent=agent, digest=call, result=digest(payloads.result_key(use.output)), rulings=found
        ), rulings
    rulings, effect = [], use.effect
    for action in use.actions:
        from burnguard.guards.judge import judge

        judged = judge(action, ActionContext(cwd, str(request.gateway.home), dict(request.env)), policy)
        rulings += judged.rulings
        effect = judged.effect if effect == "other" else effect
    if effect == "other":
        effect = mcp_effect(f"mcp__{use.mcp[1]}" if use.mcp else use.name)
    # Of the actions, not the call: a host with two gates for one action gives them different shapes.
    what = digest(payloads.call_key(cwd, use.actions)) if rulings else ""
    can_ask = use.can_ask and not any(ruling.answer == "deny" and ruling.enforced for ruling in rulings)
    found = tuple(_finding(ruling, what, can_ask) for ruling in rulings)
    return Tool(agent=agent, name=use.name[:200], digest=call, effect=effect, exact=use.exact, rulings=found), rulings


def mcp_effect(name: str) -> Effect:
    """Its name is all that burn knows of such a tool."""
    if not name.startswith("mcp_"):
        return "other"
    words = {word.lower() for word in _WORDS.findall(name.rpartition("__")[2][:200])}
    if words & _CHANGES:
        return "act"
    return "wait" if words & _WAITS else "poll" if words & _POLLS else "other" if words & _LOOKS else "act"


def _scan(use: ToolUse, policy: Policy) -> list[Ruling]:
    if use.effect == "edit":  # What comes back is the agent's own text.
        return []
    from burnguard.guards.injection import scan

    ruling = scan("\n".join(payloads.texts(use.output)), policy.guards)
    return [ruling] if ruling else []


def _finding(ruling: Ruling, digest: str, can_ask: bool) -> Finding:
    verdict: Verdict = "WARN" if ruling.answer == "warn" else "STOP"
    question = can_ask and ruling.answer == "ask" and ruling.enforced
    return Finding(
        ruling.rule, verdict, enforced=ruling.enforced, subject=ruling.subject, digest=digest, question=question
    )
