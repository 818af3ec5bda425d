"""What the model answered, for the few requests whose successor cannot be understood without it."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from burnguard.proxy.conversation.history import CONTEXT_END, Round
from burnguard.proxy.conversation.messages import parse, read_message

_ID = re.compile(rb'"(?:call_)?id":\s?"([^"\\]{1,200})"')
_MOST_IDS = 32
_SAID = frozenset({"content", "text", "response", "delta", "name", "arguments", "partial_json", "input", "args"})
_ARGUMENTS = ("arguments", "input", "args")
_NOT_SAID = frozenset({"usage", "logprobs", "context", "summary", "generation_settings", "completion_probabilities"})


def ids_in(body: bytes) -> list[str]:
    """The ids of the response and of its tool calls."""
    return [id.decode(errors="replace") for id in list(dict.fromkeys(_ID.findall(body)))[:_MOST_IDS]]


def words_in(body: bytes) -> str:
    """The text and the calls, however they were cut into events, without ids, times or figures."""
    return "".join(word for value in _values(body) for word in _words(value))


def stored_response(body: bytes) -> tuple[str, Round]:
    """The name by which a later request can continue a response that the server keeps, and the response."""
    name, items = "", list[object]()
    for value in _values(body, b"output_item.done", b'"output"', b'"context"'):
        match value:
            case {"type": "response.output_item.done", "item": item}:
                items.append(item)
            case {"response": {"output": [_, *_] as output}} | {"output": [_, *_] as output}:
                items = output
            case {"context": list(tokens)}:
                name = str(tokens[-CONTEXT_END:])
                items = [{"role": "assistant", "content": words_in(body)}]
    messages = [message for item in items if (message := read_message(item)).role == "assistant"]
    text, calls = "\n".join(each.text for each in messages), [call for each in messages for call in each.calls]
    return name, Round(text=text.strip(), calls=calls)


def _values(body: bytes, *signs: bytes) -> Iterator[Any]:
    """The JSON values of a body. Of a stream, only the events that hold one of the signs, if any is given."""
    with suppress(ValueError):
        yield parse(body)
        return
    for line in body.splitlines():
        data = line.removeprefix(b"data:").lstrip()
        if data.startswith(b"{") and (not signs or any(sign in data for sign in signs)):
            with suppress(ValueError):
                yield parse(data)


def _words(value: object) -> Iterator[str]:
    if type(value) is list:
        for item in value:
            yield from _words(item)
    elif type(value) is dict and not (value.get("thought") or "reasoning" in str(value.get("type"))):
        for key, item in value.items():
            if key in _ARGUMENTS or (key in _SAID and type(item) is str):
                yield str(item)
            elif key not in _NOT_SAID:
                yield from _words(item)
