"""A scripted upstream that answers as the cloud vendors' paid paths do. Each answer with usage has 100 + 10 tokens."""

import json
import re
import struct
from base64 import b64encode
from binascii import crc32

from wsproto import ConnectionType, WSConnection, events

from tests.proxy.rig import END, SSE_HEAD, answer, chunk, sse, usage

AWS_HEAD = SSE_HEAD.replace(b"text/event-stream", b"application/vnd.amazon.eventstream")
COUNTS = {"input_tokens": 100, "output_tokens": 10}
AWS_COUNTS = {"inputTokens": 100, "outputTokens": 10, "totalTokens": 110}
GEMINI = {"usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 10, "totalTokenCount": 110}}
INTERACTION = {"total_input_tokens": 100, "total_output_tokens": 4, "total_thought_tokens": 6, "total_tokens": 110}
MESSAGE = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-sonnet-4-5", "content": []}
MESSAGE_EVENTS = [
    {"type": "message_start", "message": MESSAGE | {"usage": {"input_tokens": 100, "output_tokens": 1}}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
    {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "Hello"}},
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 10}},
]
METRICS = {"amazon-bedrock-invocationMetrics": {"inputTokenCount": 100, "outputTokenCount": 10}}
TOKEN_HEADERS = b"x-amzn-bedrock-input-token-count: 100\r\nx-amzn-bedrock-output-token-count: 10\r\n"


def aws_event(kind, value, other_headers=b""):
    fields = ((":event-type", kind), (":message-type", "event"), (":content-type", "application/json"))
    headers = other_headers + b"".join(
        struct.pack(f"!B{len(k)}sBH{len(v)}s", len(k), k.encode(), 7, len(v), v.encode()) for k, v in fields
    )
    payload = json.dumps(value).encode()
    prelude = struct.pack("!II", 16 + len(headers) + len(payload), len(headers))
    message = prelude + struct.pack("!I", crc32(prelude)) + headers + payload
    return message + struct.pack("!I", crc32(message))


def invoke_events(*values):
    return b"".join(aws_event("chunk", {"bytes": b64encode(json.dumps(each).encode()).decode()}) for each in values)


CONVERSE_EVENTS = (
    aws_event("messageStart", {"role": "assistant"})
    + aws_event("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": "Hello"}})
    + aws_event("messageStop", {"stopReason": "end_turn"})
    + aws_event("metadata", {"usage": AWS_COUNTS, "metrics": {"latencyMs": 1}})
)


def typed(content_type, body):
    return answer(body).replace(b"application/json", content_type)


def named_events(values, key="type"):
    return SSE_HEAD + b"".join(chunk(f"event: {value[key]}\n".encode() + sse(value)) for value in values) + END


def _response(status, **more):
    return {"id": "resp_1", "object": "response", "model": "gpt-5", "background": True, "status": status, **more}


def _interaction(status, **more):
    return {"id": "int_1", "model": "gemini-2.5-pro", "status": status, **more}


def _interactions(body):
    done = _interaction("completed", usage=INTERACTION)
    if b'"background"' in body:
        return answer(_interaction("in_progress"))
    created = {"event_type": "interaction.created", "interaction": _interaction("in_progress")}
    completed = {"event_type": "interaction.completed", "interaction": done}
    return named_events([created, completed], "event_type") if re.search(rb'"stream": ?true', body) else answer(done)


_RESULT = {"type": "succeeded", "message": MESSAGE | {"usage": {"input_tokens": 50, "output_tokens": 5}}}
_RESULTS = "".join(f"{json.dumps({'custom_id': name, 'result': _RESULT})}\n" for name in "ab").encode()
_MESSAGE_BATCH = {"id": "msgbatch_1", "type": "message_batch", "results_url": "/v1/messages/batches/msgbatch_1/results"}
_EMBEDDING = {"embeddings": {"values": [0.5], "statistics": {"token_count": 55, "truncated": False}}}
# The first whose pattern is in the method and path applies.
ANSWERS = {
    "count.?[tT]okens|input_tokens": answer({"input_tokens": 5, "inputTokens": 5, "totalTokens": 5}),
    "anthropic.*/invoke$|:rawPredict": answer(MESSAGE | {"usage": COUNTS}),
    "/invoke$": answer({"generation": "Hello"}, headers=TOKEN_HEADERS),
    "anthropic.*/invoke-with": AWS_HEAD
    + chunk(invoke_events(*MESSAGE_EVENTS, {"type": "message_stop"} | METRICS))
    + END,
    "/invoke-with": AWS_HEAD + chunk(invoke_events({"generation": "Hello"}, {"generation": ""} | METRICS)) + END,
    "/converse$": answer({"output": {"message": {"role": "assistant", "content": []}}, "usage": AWS_COUNTS}),
    "/converse-stream": AWS_HEAD + chunk(CONVERSE_EVENTS) + END,
    "/async-invoke": answer({"invocationArn": "arn"}),
    ":streamRawPredict": named_events([*MESSAGE_EVENTS, {"type": "message_stop"}]),
    ":generateContent": answer(GEMINI),
    "embedding.*:predict": answer({"predictions": [_EMBEDDING] * 2}),
    ":predictLongRunning|:batchGenerateContent": answer({"name": "operations/1"}),
    "/chat/completions": answer(usage(model="gpt-4o-2024-08-06")),
    "POST.*/interactions$": _interactions,
    "GET.*/interactions/": answer(_interaction("completed", usage=INTERACTION)),
    "POST.*/responses$": answer(_response("queued", usage=None)),
    "/responses/.*/cancel": answer(_response("cancelled", usage=None)),
    "GET.*/responses/": answer(_response("completed", usage=COUNTS)),
    "/images/": lambda body: answer({"data": [], **({"usage": COUNTS} if b"gpt-image" in body else {})}),
    "/audio/speech": typed(b"audio/mpeg", b"\xff\xfb" + bytes(1000)),
    "/audio/": lambda body: answer(
        {"text": "Hi", "usage": {"type": "tokens", **COUNTS} if b"gpt-" in body else {"type": "duration", "seconds": 3}}
    ),
    "/messages/batches/.*/results": typed(b"application/binary", _RESULTS),
    "/messages/batches": answer(_MESSAGE_BATCH),
    "POST.*/batches": answer({"id": "batch_1", "status": "validating"}),
    "GET.*/batches/": answer({"id": "batch_1", "status": "completed", "model": "gpt-5", "usage": COUNTS}),
    "/videos": answer({"id": "video_1", "status": "queued"}),
    "": answer({"data": []}),
}


def script(handler):
    if "upgrade" in handler.headers:
        return _socket(handler)
    request = f"{handler.command} {handler.path.partition('?')[0]}"
    found = next(found for pattern, found in ANSWERS.items() if re.search(pattern, request))
    return [found(handler.body) if callable(found) else found]


def _replies(message):
    if "setup" in message:
        return [{"setupComplete": {}}]
    if "client_content" in message or "clientContent" in message:
        counts = {"promptTokenCount": 100, "responseTokenCount": 10, "totalTokenCount": 110}
        turn = {"modelTurn": {"parts": [{"text": "Hello"}]}}
        return [{"serverContent": turn}, {"serverContent": {"turnComplete": True}, "usageMetadata": counts}]
    if message.get("type") != "response.create":
        return []
    created = {"type": "response.created", "response": {"id": "resp_1", "usage": None}}
    done = {"type": "response.done", "response": {"id": "resp_1", "usage": COUNTS}}
    return [created] if message.get("hang") else [created, done]


def _socket(handler):
    socket, handler.close_connection = WSConnection(ConnectionType.SERVER), True
    socket.initiate_upgrade_connection([(k.encode(), v.encode()) for k, v in handler.headers.items()], handler.path)
    list(socket.events())
    yield socket.send(events.AcceptConnection())
    while data := handler.rfile.read1():
        socket.receive_data(data)
        for event in socket.events():
            if isinstance(event, events.CloseConnection):
                return
            for reply in _replies(json.loads(event.data)):
                yield socket.send(events.TextMessage(json.dumps(reply)))
