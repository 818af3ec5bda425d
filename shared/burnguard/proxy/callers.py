"""Whose request this is: the host, the session, and the agent's place in its tree. The manifests name the headers."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import msgspec

from burnguard import hosts
from burnguard.hosts.schema import Requests
from burnguard.store.last_call import last_called

Headers = Mapping[str, str]  # By lower-case name.

_MAX_CHILDREN = 10_000
_HOOK_BEFORE_MS = 30_000
_REQUESTS = {host.name: host.requests for host in hosts.manifests() if host.requests}
_SIGNS = [(name, tuple(sign.items())) for name, requests in _REQUESTS.items() for sign in requests.signs]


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
    hosts_session: str | None = None  # If the session has been given another name: the host's own, if it sends one.


class Callers:
    def __init__(self) -> None:
        self._children: dict[str, None] = {}

    def identify(self, headers: Headers, from_path: str) -> Caller:
        host = _host_of(headers)
        caller = _caller(host, _REQUESTS[host], headers) if host else Caller()
        named = unquote(headers.get("x-burn-session") or headers.get("x-agentguard-session", "")) or from_path
        if not named:
            return caller
        caller = caller._replace(hosts_session=caller.session)
        if not caller.own_session:
            return caller._replace(session=named)
        # The parent's session may be the root's, which is no agent. It is an agent only if it was seen as a child.
        self._children[caller.agent] = None
        if len(self._children) > _MAX_CHILDREN:
            del self._children[next(iter(self._children))]
        parent = caller.session if caller.session in self._children else ""
        return caller._replace(session=named, parent=parent, own_session=False)


def is_hooked_elsewhere(caller: Caller, home: Path, now: int) -> bool:
    """Whether hooks see this request under a session that the proxy cannot know, since no header names it.

    Such a host runs a hook just before each request. That it is wired proves less, as hooks can be switched off.
    """
    if not caller.client or _REQUESTS[caller.client].session:
        return False
    called = last_called(home, caller.client)
    return called is not None and abs(now - called) < _HOOK_BEFORE_MS


def _host_of(headers: Headers) -> str:
    for host, sign in _SIGNS:
        for name, start in sign:
            if not (value := headers.get(name)) or not value.startswith(start):
                break
        else:
            return host
    return ""


def _caller(host: str, requests: Requests, headers: Headers) -> Caller:
    session, agent = (
        _first(headers, requests.session).removeprefix(requests.title_prefix),
        _first(headers, requests.agent),
    )
    if requests.child_sessions:
        if session and (parent := _first(headers, requests.parent)):
            return Caller(host, parent, session, spawned=True, own_session=True, tree=True, relayed=True)
        return Caller(host, session, tree=bool(session))
    if not agent or agent == session:
        tree = bool(agent if requests.root_names_itself else requests.agent)
        mark = requests.sub_agent_if
        return Caller(host, session, tree=tree, relayed=mark is not None and headers.get(mark[0]) == mark[1])
    parent = _first(headers, requests.parent)
    parent = "" if parent == session else parent
    depth = _depth_in_path(requests, headers) or (None if parent else 1)
    mark = requests.spawned_if
    spawned = mark is None or headers.get(mark[0]) in (None, mark[1])
    return Caller(host, session, agent, parent, depth, spawned, tree=True, relayed=True)


def _first(headers: Headers, names: tuple[str, ...]) -> str:
    for name in names:
        if value := headers.get(name):
            return value
    return ""


def _depth_in_path(requests: Requests, headers: Headers) -> int:
    """/root/a/c is at depth 2, even if the proxy never saw /root/a. It is 0 if the headers do not say."""
    if requests.agent_path is None:
        return 0
    header, key = requests.agent_path
    try:
        fields = msgspec.json.decode(headers.get(header, "{}"), type=dict[str, msgspec.Raw])
        return max(0, msgspec.json.decode(fields[key], type=str).count("/") - 1)
    except (ValueError, KeyError, RecursionError):
        return 0
