"""What burn can enforce through each integration. `burn hosts` and docs/hosts.md both come from here."""

from burnguard import hosts
from burnguard.breaker.standing import planes
from burnguard.events import Coverage
from burnguard.hosts.schema import ALL_EXACT, Cover, Profile
from burnguard.report_base import Report

KINDS = {
    "in path, fails closed": "Calls go through burn, so none is made while it is down.",
    "best-effort callback": "The host asks burn and obeys its answer, but can run without asking.",
    "decision helper": "burn answers, and your code must ask and obey.",
    "signal only": "burn can watch, and promises no refusal.",
}
_NOTHING: tuple[Cover, Cover, Cover] = ("missing", "missing", "missing")
_USAGE_ONLY: tuple[Cover, Cover, Cover] = ("missing", "missing", "authoritative")
*_EARLIER, _LAST = (host.title for host in hosts.manifests() if host.requests and host.requests.parent)
_IN_PROCESS = 'It runs in your process. A fault is logged and the call runs, unless `failureMode` is `"closed"`.'
# What is not a host with hooks. A host's own row is in its manifest.
_OTHERS = {
    "proxy": (
        "The proxy",
        Profile(
            kind="in path, fails closed",
            coverage=_USAGE_ONLY,
            sees="Every model request sent through it, and the usage that the server reports. Spawns and depth "
            f"only from the headers of {', '.join(_EARLIER)} and {_LAST}. It finds loops, but has no guards.",
            on_fault="While it is down, no call gets through. A fault in one verdict lets that call pass, unless "
            '`failureMode` is `"closed"`.',
            gets_round="A client that calls the server's own address.",
            verified="mitmproxy 12.3.2",
        ),
    ),
    "api": (
        "The Python API",
        Profile(
            kind="decision helper",
            coverage=ALL_EXACT,
            sees="The spawns, calls and usage that your code reports.",
            on_fault='The lease is granted with a logged warning, unless `failureMode` is `"closed"`.',
            gets_round="Code that does not ask, or that ignores a blocked lease.",
            verified="Python 3.13",
        ),
    ),
    "langchain": (
        "LangChain",
        Profile(
            kind="best-effort callback",
            coverage=ALL_EXACT,
            sees="Each model request, tool call and result of an agent that has the middleware. Such an agent that "
            "starts inside another's tool call is a spawn.",
            on_fault=_IN_PROCESS,
            gets_round="An agent without the middleware, a model called directly, and tools that the provider runs.",
            verified="1.7.1",
        ),
    ),
    "openai-agents": (
        "OpenAI Agents SDK",
        Profile(
            kind="best-effort callback",
            coverage=ALL_EXACT,
            sees="Each model request, local tool call and result of a protected agent, of the agents that it uses "
            "as tools, which are spawns, and of those it hands off to.",
            on_fault=_IN_PROCESS,
            gets_round="Replacing the agent's `hooks` afterwards, an unprotected agent that your own code runs, "
            "hosted tools and computer use.",
            verified="0.30.0",
        ),
    ),
    "tool-loop": (
        "A plain tool loop",
        Profile(
            kind="decision helper",
            coverage=ALL_EXACT,
            sees="Each Anthropic, OpenAI or OpenRouter response that your loop hands over, its tool calls and, "
            "with `run`, their results.",
            on_fault=_IN_PROCESS,
            gets_round="Code that does not hand a response over, or that runs a refused call.",
            verified="openai 3.77.0",
        ),
    ),
    "mcp": (
        "The MCP proxy",
        Profile(
            kind="in path, fails closed",
            coverage=_NOTHING,
            sees="Each tool call and result of the one stdio server that `burn mcp` wraps.",
            on_fault="A fault refuses the call, and the server's input closes when the proxy ends.",
            gets_round="Any traffic that is not routed through it, such as a second entry for the same server.",
            verified="mcp 2.4.1",
        ),
    ),
    "eliza": (
        "ELIZA",
        Profile(
            kind="decision helper",
            coverage=_USAGE_ONLY,
            sees="The actions and model usage that an adapter sends to `burn serve`.",
            on_fault="While `burn serve` is down the adapter allows, unless its `failMode` is `closed`.",
            gets_round="An action whose handler is not wrapped: ELIZA has no hook that blocks.",
        ),
    ),
    "ironclaw": (
        "IronClaw",
        Profile(
            kind="best-effort callback",
            coverage=_NOTHING,
            sees="The tool calls that a compiled `BeforeToolCall` hook sends to `burn serve`, over HTTPS.",
            on_fault="The hook's own failure mode decides; declare `FailClosed`.",
            gets_round="A build without the hook.",
        ),
    ),
    "payments": (
        "Payment hosts",
        Profile(
            kind="decision helper",
            coverage=_NOTHING,
            sees="The recipient, amount and chain that the host sends to `burn serve` before it signs.",
            on_fault="A fault in burn refuses. While `burn serve` is down, only a `failMode` of `closed` does.",
            gets_round="Any code that holds the wallet's key and does not ask.",
        ),
    ),
}
_ROWS = {
    **{host.name: (host.title, host.profile) for host in hosts.manifests()},
    **_OTHERS,
    **{name: (title, profile) for host in hosts.manifests() for name, title, profile in host.relatives},
}
NAMES = tuple(_ROWS)


class Integration(Report):
    name: str
    title: str
    coverage: dict[str, str]
    kind: str
    sees: str
    on_fault: str
    gets_round: str
    verified: str  # The version on which a real denial was seen, or "unverified".
    if_ignored: str  # What becomes of an agent that keeps going after a STOP. Empty for what is not a host.


def integrations() -> list[Integration]:
    return [
        Integration(
            name,
            title,
            planes(Coverage(*row.coverage)),
            row.kind,
            row.sees,
            row.on_fault,
            row.gets_round,
            row.verified or "unverified",
            row.if_ignored,
        )
        for name, (title, row) in _ROWS.items()
    ]
