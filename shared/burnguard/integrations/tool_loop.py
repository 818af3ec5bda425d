"""A tool loop of your own, on Anthropic's Messages or on OpenAI's or OpenRouter's Chat Completions or Responses."""

import inspect
import json
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple, Unpack

from burnguard.errors import BurnError
from burnguard.integrations._agent import Options, Setup, ToolCall, complete, with_note
from burnguard.threads import in_thread
from burnguard.tool_calls.payloads import nested, tokens_in
from burnguard.usage import server_tools

Message = dict[str, Any]
_UNSEEN_OPENING = 1000  # Tokens for the task and the tools' descriptions, which the loop is not shown.


class _RequestedCall(NamedTuple):
    kind: Literal["tool_use", "chat", "function_call", "custom_tool_call"]
    id: str
    name: str
    input: Any


class ToolLoop:
    """One agent. Made inside a tool that another loop runs, it is that loop's child."""

    def __init__(self, session_id: str | None = None, **options: Unpack[Options]) -> None:
        self._agent = Setup("tool-loop", session_id, **options).begin()
        self.session_id = self._agent.session
        self._context = _UNSEEN_OPENING  # An estimate of the next request, for a server that reports no usage.

    def run(self, response: Any, tool: Callable[[str, Any], Any]) -> list[Message]:
        """Count a response, and call `tool(name, input)` for each call that may run. Returns the messages to append."""
        results = []
        for asked in self._count(response):
            call, output = self._agent.before_tool(asked.name, asked.input), None
            if not call.refusal:
                with call.running():
                    output = tool(asked.name, asked.input)
            results.append(_result(asked, call, output))
            self._agent.raise_if_ended()
        return self._sent_next(_messages(results))

    async def arun(self, response: Any, tool: Callable[[str, Any], Any]) -> list[Message]:
        results = []
        for asked in await in_thread(self._count, response):
            call, output = await in_thread(self._agent.before_tool, asked.name, asked.input), None
            if not call.refusal:
                with call.running():
                    output = tool(asked.name, asked.input)
                    output = await output if inspect.isawaitable(output) else output
            results.append(await in_thread(_result, asked, call, output))
            self._agent.raise_if_ended()
        return self._sent_next(_messages(results))

    def check(self, response: Any) -> dict[str, str]:
        """For a loop that runs the tools itself: count a response, and give the reason for each refused call's id."""
        refusals = {}
        for asked in self._count(response):
            call = self._agent.before_tool(asked.name, asked.input, exact=False)
            if call.reserved:
                call.reserved.finished()  # Its end will not be seen.
            if call.refusal:
                refusals[asked.id] = call.refusal
            self._agent.raise_if_ended()
        return refusals

    async def acheck(self, response: Any) -> dict[str, str]:
        return await in_thread(self.check, response)

    def _sent_next(self, messages: list[Message]) -> list[Message]:
        self._context += tokens_in(messages)
        return messages

    def _count(self, response: Any) -> list[_RequestedCall]:
        body = response.model_dump(warnings=False) if hasattr(response, "model_dump") else response
        if not isinstance(body, dict) or not body.keys() & {"content", "choices", "output"}:
            raise BurnError(f"expected a model's whole response, not {type(response).__name__}; collect a stream first")
        usage, model = body.get("usage") or {}, body.get("model") or ""
        lease = self._agent.guard.before_call(0, model=model)
        tools = server_tools.in_output(item.get("type") for item in body.get("output") or ())
        written = tokens_in([body.get("content"), body.get("choices"), body.get("output")])
        if not complete(lease, usage, tier=body.get("service_tier"), tools=tools):
            lease.record_estimate(self._context, written)
        self._context += written
        lease.raise_if_blocked()
        return list(_calls(body))


def _calls(body: Message) -> Iterator[_RequestedCall]:
    for choice in (body.get("choices") or [])[:1]:
        for call in choice["message"].get("tool_calls") or ():
            named = call.get("function") or call["custom"]
            yield _RequestedCall("chat", call["id"], named["name"], _input(named))
    for item in body.get("content") or body.get("output") or ():
        if item["type"] in ("tool_use", "function_call", "custom_tool_call"):
            yield _RequestedCall(item["type"], item.get("call_id") or item["id"], item["name"], _input(item))


def _input(call: Message) -> Any:
    return nested(call["arguments"] or "{}") if "arguments" in call else call["input"]


def _result(asked: _RequestedCall, call: ToolCall, output: Any) -> Message:
    blocks = isinstance(output, list) and output and all(isinstance(it, dict) and "type" in it for it in output)
    if not isinstance(output, str) and not (blocks and asked.kind == "tool_use"):
        output = json.dumps(output, default=str, ensure_ascii=False)
    content = call.refusal or with_note(output, call.after(output))
    if asked.kind == "tool_use":
        return {"type": "tool_result", "tool_use_id": asked.id, "content": content, "is_error": bool(call.refusal)}
    if asked.kind == "chat":
        return {"role": "tool", "tool_call_id": asked.id, "content": content}
    return {"type": f"{asked.kind}_output", "call_id": asked.id, "output": content}


def _messages(results: list[Message]) -> list[Message]:
    """Anthropic wants all the results in one message."""
    return [{"role": "user", "content": results}] if results and "tool_use_id" in results[0] else results
