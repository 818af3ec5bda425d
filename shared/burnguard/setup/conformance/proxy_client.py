"""Requests through the addon's own methods, in the order that mitmproxy calls them."""

import asyncio
import json
from collections.abc import Callable
from typing import Any

from mitmproxy import http
from mitmproxy.test import taddons, tflow

from burnguard import hosts
from burnguard.notices import Notices
from burnguard.proxy.addon import Burn
from burnguard.setup.conformance.stage import MODEL, DoorAnswer, DoorClient, Stage

_URL = "http://127.0.0.1:8000/v1/responses"  # Nothing is sent there.
# The requests look like those of the first host whose headers name a sub-agent and its parent.
_HEADERS = next(host.requests for host in hosts.manifests() if host.requests and host.requests.agent)


class _CollectedNotices(Notices):
    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show

    def say(self, text: str, key: object = None) -> None:
        self._show(text)


class Client(DoorClient):
    SEES = ("spawns", "depth", "usage", "repeats")

    def __init__(self, stage: Stage, session: str = "") -> None:
        super().__init__(stage, session)
        self._addon = Burn(stage.gateway, _CollectedNotices(self.show))
        self._history: list[dict[str, str]] = [{"role": "user", "content": "Make the build pass."}]
        self._loop = stage.closing.enter_context(asyncio.Runner())
        self._loop.run(self._load())

    def work(self, command: str = "") -> DoorAnswer:
        return self._loop.run(self._exchange(command=command))

    def spawn(self, parent: str = "") -> DoorAnswer:
        child = self.stage.new_id()
        headers = {_HEADERS.agent[0]: child, _HEADERS.parent[0]: parent or self.session}
        return self._loop.run(self._exchange(asking=headers))._replace(child=child)

    def call(self, tokens: int) -> DoorAnswer:
        return self._loop.run(self._exchange(tokens))

    async def _load(self) -> None:
        self.stage.closing.enter_context(taddons.context(self._addon))

    async def _exchange(self, tokens: int = 1000, command: str = "", asking: Any = ()) -> DoorAnswer:
        addon, id = self._addon, self.stage.new_id("resp_")
        headers: Any = {"host": "127.0.0.1", _HEADERS.session[0]: self.session, **dict(asking)}
        if not asking:  # The request brings the step that the agent has just taken.
            arguments = json.dumps({"command": command or f"cat {id}"})
            self._history += [
                {"type": "function_call", "call_id": id, "name": "shell", "arguments": arguments},
                {"type": "function_call_output", "call_id": id, "output": "exit code 1"},
            ]
        body = json.dumps({"model": MODEL, "input": id if asking else self._history, "stream": True})
        flow = tflow.tflow(req=http.Request.make("POST", _URL, body, headers))
        addon.requestheaders(flow)
        await addon.request(flow)
        if (answer := self.answer(flow.response is not None)).refused:
            return answer
        usage = {"input_tokens": tokens - 100, "output_tokens": 100, "total_tokens": tokens}
        event = {"type": "response.completed", "response": {"id": id, "model": MODEL, "usage": usage}}
        flow.response = response = http.Response.make(200, b"", {"content-type": "text/event-stream"})
        addon.responseheaders(flow)
        if callable(response.stream):
            list(response.stream(f"event: response.completed\ndata: {json.dumps(event)}\n\n".encode()))
        addon.response(flow)
        return answer
