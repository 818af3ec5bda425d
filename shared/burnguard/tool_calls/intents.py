"""A host's tool call in the vocabulary of `guards.actions`. It is imported only where there are such rules."""

import re
from collections.abc import Callable, Iterator

from msgspec.structs import replace

from burnguard.events import AnyEvent, Decision, Tool
from burnguard.gateway import Gateway, holds
from burnguard.guards.action import ActionContext, Patch, Read, Ruling, Shell
from burnguard.guards.action_rules import rule_on
from burnguard.guards.intents import Intent, mcp_spelling
from burnguard.hook.contract import Request, ToolUse
from burnguard.policy import Policy
from burnguard.tool_calls import payloads

_PATCHED = re.compile(r"(?m)^[ \t]*+\*\*\* (?:(?:Add|Update|Delete) File|Move to): *(.*)")
_FETCHES = frozenset({"webfetch", "web_fetch", "fetch", "web_extract", "read_url_content"})
_URL = re.compile(r"(?i)https?://[^\s<>\"')]+")


def apply_rules(
    tool: Tool, use: ToolUse, rulings: list[Ruling], session: str, cwd: str, policy: Policy, request: Request
) -> tuple[Tool, Callable[[list[AnyEvent], str], Decision]]:
    """The event with what the rules add, and how to submit it. The words are added to `rulings`."""
    gateway = request.gateway
    holds.tidy(gateway)
    context = ActionContext(cwd, str(gateway.home), dict(request.env))
    found = [ruled for intent in intents_of(use) if (ruled := rule_on(intent, context, policy.guards))]
    ruled = min(found, key=lambda each: each.hold_minutes is not None, default=None)
    if ruled is None or use.again:
        return tool, gateway.submit
    rulings += ruled.ruling, *holds.RULINGS
    digest = gateway.digest(payloads.call_key(f"{session} {cwd} {use.name}", use.mcp or use.input or use.actions))
    # A yes to the host's own question must not get past a rule. One digest lets `resume --once` pass them all.
    others = (replace(f, question=f.question and not ruled.ruling.enforced, digest=digest) for f in tool.rulings)
    tool = replace(tool, rulings=(*others, holds.finding(ruled, digest)))

    def submit(events: list[AnyEvent], root: str) -> Decision:
        decision = holds.submit(gateway, events, root, ruled)
        if request.later and (left := holds.time_left(gateway, digest)):
            request.later(f"hold {digest}", _forget_expired(gateway), left / 1000 + 1)
        return decision

    return tool, submit


def _forget_expired(gateway: Gateway) -> Iterator[None]:
    """The worker stays for this, so that a hold's details go even if no agent calls again."""
    holds.pending(gateway)
    yield


def intents_of(use: ToolUse) -> list[Intent]:
    if use.mcp:
        return [Intent("mcp", server=use.mcp[0], tool=use.mcp[1])]
    if spelled := mcp_spelling(use.name):
        return [Intent("mcp", spelled=spelled)]
    if use.name.lower() in _FETCHES:
        return [Intent("web_fetch", url=url) for url in _urls(use.input) or [""]]
    intents = []
    for action in use.actions:
        if isinstance(action, Shell):
            intents.append(Intent("bash", command=action.command))
        else:
            paths = patched_paths(action.text) if isinstance(action, Patch) else (action.path,)
            intents.append(Intent("file_read" if isinstance(action, Read) else "file_write", paths=paths))
    return intents or [Intent(use.name.lower())]


def patched_paths(patch: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name.strip() for name in _PATCHED.findall(patch)))


def _urls(given: object) -> list[str]:
    match given:
        case {"url": str(url)}:
            return [url]
        case {"urls": list(urls)}:
            return [url for url in urls if isinstance(url, str)]
        case {"prompt": str(prompt)}:  # Gemini CLI finds the addresses in a sentence.
            return _URL.findall(prompt)
    return []
