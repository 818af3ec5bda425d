"""Read a model request before it runs: its model, an estimate of its size, and its conversation."""

import json
import re
import zlib
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw

from burnguard.events import BYTES_PER_TOKEN
from burnguard.proxy.conversation.history import History, history_of
from burnguard.proxy.conversation.messages import decoded, parse
from burnguard.proxy.decoding import decoder
from burnguard.proxy.input_size import input_tokens
from burnguard.proxy.output_cap import DEFAULT_OUTPUT_CAP, output_cap
from burnguard.proxy.paid_paths import AGENT, TEXT
from burnguard.proxy.routes import Route

# These lists are most of a long request, so their items are decoded only where they are needed.
_LONG_LISTS = ("messages", "contents", "input", "tools")
_decode_fields = msgspec.json.Decoder(dict[str, list[Raw] | dict[str, Any] | str | int | float | bool | None]).decode
_FORM_MODEL = re.compile(rb'name="model"\r\n(?:[^\r]{1,200}\r\n){0,4}\r\n([^\r]{1,1024})\r\n')


class RequestSummary(NamedTuple):
    model: str
    estimate: int  # In tokens.
    fingerprint: bytes  # The same for two requests only if they are the same.
    history: History | None = None
    max_output: int = 0
    several_prompts: bool = False
    only_stops: bool = False  # It unloads a model or interrupts a hosted agent. That must work during a STOP.
    with_usage: bytes = b""  # The body changed to ask for usage, if the server would otherwise report none.
    body: bytes = b""  # With its compression undone.


def read_request(body: bytes, content_encoding: str, route: Route, *, ask_for_usage: bool) -> RequestSummary:
    # A checksum takes a fifth of the time of a hash, and nobody gains by making two requests look alike.
    fingerprint = b"%d %d %s" % (len(body), zlib.crc32(body), route.endpoint.encode(errors="replace"))
    work = route.work or TEXT
    default_output = DEFAULT_OUTPUT_CAP if work.has_output else 0
    try:
        body = b"".join(decoder(content_encoding)(body)) if content_encoding else body
        fields = _parse(body)
        estimate = input_tokens(fields) if work.is_text else 0
        history = history_of(fields) if work is TEXT else None
    except Exception:  # It is a form with a file, or in a format that burn does not know, or damaged.
        named = found[1].decode(errors="replace") if (found := _FORM_MODEL.search(body)) else route.model
        estimate = len(body) // BYTES_PER_TOKEN if work.is_text else 0
        return RequestSummary(named, estimate, fingerprint, max_output=default_output)
    model, prompt = fields.get("model"), fields.get("prompt")
    has_no_input = route.api == "ollama" and not (prompt or fields.get("messages") or fields.get("input"))
    unloads = has_no_input and fields.get("keep_alive") in (0, "0", "0s")
    return RequestSummary(
        model if isinstance(model, str) else route.model,
        estimate,
        fingerprint,
        history,
        max_output=default_output and output_cap(fields),
        several_prompts=isinstance(prompt, list) and len(prompt) > 1 and not isinstance(prompt[0], int),
        only_stops=unloads or (work is AGENT and _only_interrupts(fields.get("events"))),
        with_usage=_with_usage(fields, body) if ask_for_usage and route.endpoint.endswith("/completions") else b"",
        body=body,
    )


def _parse(body: bytes) -> dict[str, Any]:
    try:
        fields: dict[str, Any] = _decode_fields(body)
    except ValueError:  # JavaScript clients send half a character where they have cut a text.
        return {**json.loads(body)}
    for name, value in fields.items():
        if type(value) is list and value and (name not in _LONG_LISTS or type(decoded(value[-1])) is int):
            fields[name] = parse(b"[%s]" % b",".join(value))
    return fields


def _only_interrupts(events: object) -> bool:
    kinds = [type(event) is dict and event.get("type") for event in events] if type(events) is list else []
    return bool(kinds) and all(str(kind).endswith((".interrupt", ".cancel")) for kind in kinds)


def _with_usage(fields: dict[str, Any], body: bytes) -> bytes:
    options = fields.get("stream_options") or {}
    if fields.get("stream") is not True or not isinstance(options, dict) or options.get("include_usage"):
        return b""
    return json.dumps(parse(body) | {"stream_options": options | {"include_usage": True}}).encode()
