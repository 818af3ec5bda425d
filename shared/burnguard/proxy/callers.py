"""Whose request this is: the client, the session, and the agent's place in its tree."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import msgspec

from burnguard.hook.entry import last_called

Headers = Mapping[str, str]  # By lower-case name.
_MAX_CHILDREN = 10_000
# Their requests name no session, so the proxy's record of a call cannot be joined to the hooks'.
_UNJOINED = ("gemini", "copilot")
_HOOK_BEFORE_MS = 30_000


class Caller(NamedTuple):
    client: str = ""  # The host's name in burn, if it is a known one.
    session: str = ""  # Empty if nobody named it.
    agent: str = ""
    parent: str = ""
    depth: int | None = None
    spawned: bool = False  # The agent is a sub-agent, and not a helper that the host runs for itself.
    own_session: bool = False  # `session` is its parent's own id, and the breaker knows the root.
    tree: bool = False  # This client's headers show its sub-agents.
    relayed: bool = False  # An error goes to a parent model, not to a person.


class _Turn(msgspec.Struct):
    agent_name: str = ""


class Callers:
    def __init__(self) -> None:
        self._children: dict[str, None] = {}

    def identify(self, headers: Headers, from_path: str) -> Caller:
        caller = _claude(headers) or _codex(headers) or _opencode(headers) or _other(headers)
        named = unquote(headers.get("x-burn-session") or headers.get("x-agentguard-session", "")) or from_path
        if not named:
            return caller
        if not caller.own_session:
            return caller._replace(session=named)
        # The parent may be the root, which is no agent. Only having seen it as a child tells.
        self._children[caller.agent] = None
        if len(self._children) > _MAX_CHILDREN:
            del self._children[next(iter(self._children))]
        parent = caller.session if caller.session in self._children else ""
        return caller._replace(session=named, parent=parent, own_session=False)


def counted_by_hooks(caller: Caller, home: Path, now: int) -> bool:
    """These hosts run a hook just before each request. Being wired proves less: hooks can be switched off."""
    called = last_called(home, caller.client) if caller.client in _UNJOINED else None
    return called is not None and abs(now - called) < _HOOK_BEFORE_MS


def _claude(headers: Headers) -> Caller | None:
    if not (session := headers.get("x-claude-code-session-id")):
        return None
    agent, parent = headers.get("x-claude-code-agent-id", ""), headers.get("x-claude-code-parent-agent-id", "")
    child = bool(agent)
    return Caller("claude", session, agent, parent, None if parent else 1, spawned=child, tree=True, relayed=child)


def _codex(headers: Headers) -> Caller | None:
    session, thread = headers.get("session-id") or headers.get("session_id"), headers.get("thread-id")
    if not (session and (thread or "originator" in headers)):
        return None
    if not thread or thread == session:
        return Caller("codex", session, tree=bool(thread))
    parent = headers.get("x-codex-parent-thread-id", session)
    try:  # /root/a/c is at depth 2, even if the proxy never saw /root/a.
        depth = msgspec.json.decode(headers.get("x-codex-turn-metadata", "{}"), type=_Turn).agent_name.count("/") - 1
    except ValueError:
        depth = 0
    return Caller(
        "codex",
        session,
        thread,
        parent="" if parent == session else parent,
        depth=depth if depth > 0 else 1 if parent == session else None,
        spawned=headers.get("x-openai-subagent", "collab_spawn") == "collab_spawn",
        tree=True,
        relayed=True,
    )


def _opencode(headers: Headers) -> Caller | None:
    own = headers.get("x-opencode-session-id")
    if not own and not headers.get("user-agent", "").startswith("opencode/"):
        return None
    own = own or headers.get("x-session-id") or headers.get("x-session-affinity", "")
    parent = headers.get("x-opencode-parent-session-id") or headers.get("x-parent-session-id")
    if not (own and parent):
        return Caller("opencode", own, tree=bool(own))
    return Caller("opencode", parent, own, spawned=True, own_session=True, tree=True, relayed=True)


def _other(headers: Headers) -> Caller:
    if "x-initiator" in headers:  # After a tool's result, the root sends no other header of its own.
        return Caller("copilot", relayed=headers.get("x-interaction-type") == "conversation-subagent")
    return Caller("gemini" if headers.get("user-agent", "").startswith("GeminiCLI") else "")
