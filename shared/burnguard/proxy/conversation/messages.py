"""One message of a request, whichever API it came in. Whatever has an unknown shape is passed over."""

import json
from typing import Any, Literal

import msgspec
from msgspec import Raw, Struct

_TOOL_ROLES = ("tool", "function", "ipython")
_ARGUMENT_KEYS = ("arguments", "input", "action", "operation")
_decode = msgspec.json.Decoder().decode


class ToolCall(Struct, gc=False):
    id: str
    name: str
    given: object  # Some APIs send the arguments as JSON inside a string.


class ToolResult(Struct, gc=False):
    id: str
    output: object


class Message(Struct, gc=False):
    # A tool's result is on the user's side. An item with the role "tools" only offers some.
    role: Literal["assistant", "user", "system", "tools", "other"]
    text: str = ""
    calls: list[ToolCall] = []
    results: list[ToolResult] = []
    media: list[object] = []


def parse(data: bytes | Raw) -> Any:
    try:
        return _decode(data)
    except ValueError:  # JavaScript clients send half a character where they have cut a text.
        return json.loads(bytes(data))


def decoded(item: object) -> Any:
    return parse(item) if type(item) is Raw else item


def read_message(item: object) -> Message:
    if type(item) is Message:
        return item
    fields = decoded(item)
    if type(fields) is not dict:
        return Message("other")
    role, parts = fields.get("role"), fields.get("parts")
    if role in _TOOL_ROLES and parts is None:
        content = fields.get("content")
        output = [content, fields["images"]] if fields.get("images") else content
        return Message("user", results=[ToolResult(_text(fields.get("tool_call_id")), output)])
    if role in ("assistant", "model"):
        return _with_content(Message("assistant"), fields)
    if role in ("system", "developer"):
        return Message("tools") if fields.get("tools") else _with_content(Message("system"), fields)
    if role == "user" or parts is not None:
        return _with_content(Message("user"), fields)
    return _responses_item(fields)


def _responses_item(fields: dict[str, Any]) -> Message:
    """The Responses API has calls and their outputs as items of their own, such as `shell_call_output`."""
    kind, id = _text(fields.get("type")), _text(fields.get("call_id"))
    if kind.endswith("_call_output"):
        return Message("user", results=[ToolResult(id, fields.get("output"))])
    if kind.endswith("_call") and id:
        given = next((fields[key] for key in _ARGUMENT_KEYS if key in fields), None)
        return Message("assistant", calls=[ToolCall(id, _text(fields.get("name")) or kind[: -len("_call")], given)])
    return Message("other")


def _with_content(message: Message, fields: dict[str, Any]) -> Message:
    content = fields.get("content") or fields.get("parts")
    if type(content) is str:
        message.text = content
    elif content:
        texts = [text for part in _listed(content) if (text := _add_part(message, part))]
        message.text = "\n".join(texts)
    if images := fields.get("images"):
        message.media.append(images)
    for call in _listed(fields.get("tool_calls") or fields.get("function_call")):
        if type(call) is dict and type(function := call.get("function") or call.get("custom") or call) is dict:
            given = function.get("arguments", function.get("input"))
            message.calls.append(ToolCall(_text(call.get("id")), _text(function.get("name")), given))
    return message


def _add_part(message: Message, part: object) -> str:
    """Add a part that is a call, a result or a picture to the message. Return its text if it is text."""
    if type(part) is not dict:
        return _text(part)
    kind = part.get("type")
    if "text" in part:
        return "" if part.get("thought") else _text(part["text"])
    if kind == "tool_use":
        message.calls.append(ToolCall(_text(part.get("id")), _text(part.get("name")), part.get("input")))
    elif kind == "tool_result":
        message.results.append(ToolResult(_text(part.get("tool_use_id")), part.get("content")))
    elif type(call := part.get("functionCall") or part.get("function_call")) is dict:
        message.calls.append(ToolCall(_text(call.get("id")), _text(call.get("name")), call.get("args")))
    elif type(result := part.get("functionResponse") or part.get("function_response")) is dict:
        output = [result.get("response"), result["parts"]] if result.get("parts") else result.get("response")
        message.results.append(ToolResult(_text(result.get("id")), output))
    elif type(call := part.get("toolUse")) is dict:  # Bedrock
        message.calls.append(ToolCall(_text(call.get("toolUseId")), _text(call.get("name")), call.get("input")))
    elif type(result := part.get("toolResult")) is dict:
        message.results.append(ToolResult(_text(result.get("toolUseId")), result.get("content")))
    elif message.role == "user" and "cachePoint" not in part:
        message.media.append(part)
    return ""


def _listed(value: object) -> list[object]:
    return value if type(value) is list else [value] if value else []


def _text(value: object) -> str:
    return value if type(value) is str else ""
