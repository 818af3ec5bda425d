"""Turn rulings into findings for the journal, with the keyed hashes to which a person's approval is bound."""

import re
import shlex

from burnguard import events as e
from burnguard.guards import fixed_rules
from burnguard.guards.action import Ruling, Shell
from burnguard.guards.rules import RULES
from burnguard.tool_calls import intents, payloads
from burnguard.tool_calls.call import Caller, ToolUse

# A command that only looks around, as an agent puts before or after the one that matters.
_LOOK = r"(?:git\s+(?:status|branch\s+--show-current)|pwd|ls|true)(?:\s+--?[\w-]+)*"


def of_ruling(caller: Caller, use: ToolUse, ruling: Ruling, action: str, *, can_ask: bool) -> e.Finding:
    """`action` is the digest of the whole call."""
    parts = sorted({target.retry for target in ruling.targets})
    return e.Finding(
        ruling.rule,
        "WARN" if ruling.answer == "warn" else "STOP",
        enforced=ruling.enforced,
        subject=ruling.subject,
        digest=action,
        question=can_ask and ruling.answer == "ask" and ruling.enforced,
        retry=_digest(caller, *parts) if parts and all(parts) else whole_call_digest(caller, use, action),
        scopes=scopes_of(caller, ruling),
        command=ruling.command,
        fixed_by=fixed_by(caller, ruling),
    )


def fixed_by(caller: Caller, ruling: Ruling) -> str:
    """Whom to ask, if the administrator does not let the user lift a ruling."""
    system = caller.policy.system
    if not system:
        return ""
    is_theirs = ruling.rule.startswith("actions.system.") and system.fixed_guards
    return system.contact if ruling.fixed or (is_theirs and not fixed_rules.may_be_lifted(ruling.rule, system)) else ""


def scopes_of(caller: Caller, ruling: Ruling) -> tuple[str, ...]:
    """What `burn resume --always` would remember. A denial has nothing."""
    scopes = sorted({target.scope for target in ruling.targets})
    is_rememberable = ruling.answer == "ask" and (ruling.rule not in RULES or RULES[ruling.rule].rememberable)
    if not (is_rememberable and all(scopes) and caller.policy.guards.remember_approvals):
        return ()
    return tuple(f"{each.partition(' ')[0]} {_digest(caller, caller.project, ruling.rule, each)}" for each in scopes)


def action_digest(caller: Caller, use: ToolUse, *, is_ruled: bool) -> str:
    """The same for the same call in the same folder. If `guards.actions` rules on it, also in the same session."""
    if use.intent:
        key = intents.intent_key(use.intent, caller.session, caller.cwd)
    elif is_ruled or not use.actions:
        key = payloads.call_key(f"{caller.session} {caller.cwd} {use.name}", use.mcp or use.input or use.actions)
    else:  # A host with two gates for one action gives them different names and inputs, but the same actions.
        key = payloads.call_key(caller.cwd, use.actions)
    return caller.gateway.digest(key)


def whole_call_digest(caller: Caller, use: ToolUse, action: str) -> str:
    """What a retry must have in common with a call, for a rule that is about all of it."""
    if use.intent:
        return action
    given = use.mcp or use.input or use.actions
    match use.actions:
        case [Shell(command)] if isinstance(given, dict):
            given = given | {"command": _bare_command(command, caller.cwd)}
    return caller.gateway.digest(payloads.call_key(f"{caller.cwd} {use.name}", given))


def _bare_command(command: str, cwd: str) -> str:
    """A short command with even spacing, and without the steps around it that change nothing."""
    if len(command) > 4096:
        return command
    step = rf"""(?:{_LOOK}|cd\s+(?:\.|{re.escape(shlex.quote(cwd))}|"{re.escape(cwd)}"))"""
    command = re.sub(rf"^(?:\s*{step}\s*(?:;|&&|\n))+", "", command).strip()
    if "\n" in command or "\\" in command:
        return command
    return re.sub(r"""('[^']*'|"[^"]*")|[ \t]+""", lambda found: found[1] or " ", command)


def _digest(caller: Caller, *parts: str) -> str:
    return caller.gateway.digest("\0".join(parts).encode(errors="backslashreplace"))
