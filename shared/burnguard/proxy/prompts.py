"""Read a model request before it runs: its model, and an estimate of its size. None of its content is kept."""

import json
from typing import Any, NamedTuple

import msgspec

from burnguard.proxy.decoding import decoder
from burnguard.proxy.routes import Route
from burnguard.usage.response_reader import BYTES_PER_TOKEN

# Media, encrypted reasoning and labels are not text that the model reads.
_NOT_TEXT_FIELDS = frozenset(
    """images image image_url image_data input_audio audio_url audio_data video_url video_data multimodal_data
    inlineData inline_data file_data data_url encrypted_content signature thoughtSignature thought_signature
    model role type metadata client_metadata""".split()  # noqa: SIM905
)
_OPAQUE_TYPES = ("base64", "redacted_thinking", "image_generation_call", "image")


class RequestSummary(NamedTuple):
    model: str
    estimate: int  # In tokens.
    several_prompts: bool = False
    unloads: bool = False  # It only unloads a model, as `ollama stop` does. That must work during a STOP.
    with_usage: bytes = b""  # The body changed to ask for usage, if the server would otherwise report none.


def read_request(body: bytes, content_encoding: str, route: Route, *, ask_for_usage: bool) -> RequestSummary:
    try:
        body = b"".join(decoder(content_encoding)(body)) if content_encoding else body
        fields = _parse(body)
        model, prompt = fields.get("model"), fields.get("prompt")
    except Exception:  # The server will refuse it too, or else it knows a format that burn does not.
        return RequestSummary(route.model, len(body) // BYTES_PER_TOKEN)
    has_no_input = route.api == "ollama" and not (prompt or fields.get("messages") or fields.get("input"))
    return RequestSummary(
        model if isinstance(model, str) else route.model,
        -(-_text_bytes(fields) // BYTES_PER_TOKEN),
        several_prompts=isinstance(prompt, list) and len(prompt) > 1 and not isinstance(prompt[0], int),
        unloads=has_no_input and fields.get("keep_alive") in (0, "0", "0s"),
        with_usage=_with_usage(fields) if ask_for_usage and route.endpoint.endswith("/completions") else b"",
    )


def _parse(body: bytes) -> Any:
    try:
        return msgspec.json.decode(body)
    except ValueError:  # JavaScript clients send half a character where they have cut a text.
        return json.loads(body)


def _text_bytes(fields: dict[str, Any]) -> int:
    size, pending = 0, list[Any]([fields])
    for value in pending:  # The list grows during the loop.
        kind = type(value)
        if kind is str:
            size += len(value) if value.isascii() else len(value.encode(errors="replace"))
        elif kind is dict:
            if value.get("type") not in _OPAQUE_TYPES:
                pending += [item for name, item in value.items() if name not in _NOT_TEXT_FIELDS]
        elif kind is list and value:
            if type(value[0]) is int:  # Token ids.
                size += len(value) * BYTES_PER_TOKEN
            else:
                pending += value
    return size


def _with_usage(fields: dict[str, Any]) -> bytes:
    options = fields.get("stream_options") or {}
    if fields.get("stream") is not True or not isinstance(options, dict) or options.get("include_usage"):
        return b""
    return json.dumps(fields | {"stream_options": options | {"include_usage": True}}).encode()
