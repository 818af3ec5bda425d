"""The Claude Agent SDK: `ClaudeAgentOptions(hooks=burn_hooks())`. Its events go to Claude Code's hook."""

import json
import logging
import os
import threading
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from burnguard.gateway import shared
from burnguard.guards.project import checkout
from burnguard.hook import handler
from burnguard.hook.contract import TIMEOUT, Request, load_host
from burnguard.hook.transcripts import SETTLING
from burnguard.integrations import needs
from burnguard.store.home import state_dir
from burnguard.threads import in_thread

with needs("claude-agent-sdk"):
    from claude_agent_sdk import HookMatcher

_HOST = load_host("claude")
_EVENTS = [event for event in _HOST.EVENTS if not event.startswith("Session")]  # The SDK has no callback for those.
_log = logging.getLogger("burnguard")


def burn_hooks(
    hooks: Mapping[Any, Sequence[HookMatcher]] | None = None, *, home: str | os.PathLike[str] | None = None
) -> dict[Any, list[HookMatcher]]:
    """burn's hooks, after any of your own."""
    gateway = shared(state_dir(home))

    def answer(payload: Any) -> Any:
        # This process may itself run under Claude Code, whose variables say nothing of the agent that it drives.
        env = {
            **os.environ,
            "CLAUDE_CODE_ENTRYPOINT": "sdk-py",
            "CLAUDE_PROJECT_DIR": "",
            "BURN_HOME": str(gateway.home),
        }
        request = Request.of(json.dumps(payload).encode(), env, os.getcwd(), (), gateway, via="sdk", later=_later)
        reply = json.loads(handler.serve(_HOST.NAME, request).stdout or "{}")
        if card := reply.get("systemMessage") or reply.get("reason"):
            _log.warning("%s", card)
        return reply

    async def callback(payload: Any, tool_use_id: str | None, context: Any) -> Any:
        return await in_thread(answer, payload)

    closed = gateway.policy(checkout(os.getcwd())).failure_mode == "closed"
    merged = {event: list(matchers) for event, matchers in (hooks or {}).items()}
    for event in _EVENTS:
        matcher = HookMatcher(hooks=[callback], timeout=TIMEOUT)
        if closed and event in _HOST.GATES:
            matcher.on_failure = "block"
        merged.setdefault(event, []).append(matcher)
    return merged


def _later(name: str, steps: Iterator[None], seconds: float) -> None:
    """A turn's last usage reaches the transcript after its last hook, so the program waits for that before it exits.

    It does not wait for work that is due later, such as deleting a hold that has expired.
    """
    timer = threading.Timer(seconds, deque, (steps, 0))
    timer.daemon = seconds > max(SETTLING)
    timer.start()
