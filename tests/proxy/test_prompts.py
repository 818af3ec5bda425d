import json

import pytest

from burnguard.proxy.decoding import zstd
from burnguard.proxy.prompts import read_request
from burnguard.proxy.routes import route

TEXT, IMAGE = "x" * 400, "A" * 100_000


def read(body, path="/v1/chat/completions"):
    return read_request(json.dumps(body).encode(), "", route(path), ask_for_usage=True)


def saying(*parts):
    return {"model": "m", "messages": [{"role": "user", "content": [{"type": "text", "text": TEXT}, *parts]}]}


@pytest.mark.parametrize(
    "body",
    [
        saying(),
        saying({"type": "document", "source": {"type": "base64", "data": IMAGE}}),
        saying({"type": "reasoning", "encrypted_content": IMAGE}),
        {"prompt": "é" * 200},
        {"prompt": TEXT[1:] + "\ud83d"},
        {"prompt": list(range(100))},
    ],
    ids=lambda _: "",
)
def test_the_estimate_is_text_bytes_over_four(body):
    assert read(body).estimate == 100


@pytest.mark.parametrize(
    "body",
    [
        saying({"type": "image_url", "image_url": {"url": f"data:image/png;base64,{IMAGE}"}}),
        saying({"type": "image", "source": {"type": "base64", "data": IMAGE}}),
        {"contents": [{"parts": [{"text": TEXT}, {"inlineData": {"data": IMAGE}}]}]},
        {"prompt": TEXT, "images": [IMAGE]},
    ],
    ids=lambda _: "",
)
def test_a_picture_adds_a_fixed_amount_whatever_its_size(body):
    assert read(body).estimate == 900


@pytest.mark.parametrize("times", [100, 100_000])
@pytest.mark.parametrize(("text", "tokens"), [("2027", 3.5), ("今天", 2.75)])
def test_digits_and_chinese_count_for_more_than_prose(text, tokens, times):
    assert read({"prompt": text * times}).estimate == pytest.approx(tokens * times, rel=0.01)


def test_a_compressed_request_is_read():
    asked = read_request(
        zstd.compress(json.dumps(saying()).encode()), "zstd", route("/v1/responses"), ask_for_usage=False
    )
    assert (asked.model, asked.estimate) == ("m", 100)


@pytest.mark.parametrize("body", [b"{" * 400, b"[" * 400, b'"%s"' % (b"x" * 398)])
def test_an_unreadable_request_is_estimated_by_its_size(body):
    assert read_request(body, "", route("/api/chat"), ask_for_usage=True).estimate == 100


@pytest.mark.parametrize(
    ("body", "path", "options"),
    [
        ({"stream": True}, "/v1/completions", {"include_usage": True}),
        ({"stream": True, "stream_options": {"a": 1}}, "/v1/chat/completions", {"a": 1, "include_usage": True}),
        ({"stream": True, "stream_options": {"include_usage": True}}, "/v1/chat/completions", None),
        ({"stream": False}, "/v1/chat/completions", None),
        ({"stream": True}, "/v1/responses", None),
    ],
)
def test_only_a_stream_that_would_report_nothing_is_changed(body, path, options):
    assert json.loads(read(body, path).with_usage or "null") == (options and body | {"stream_options": options})


@pytest.mark.parametrize(
    ("kinds", "only_stops"), [(["user.interrupt"], True), (["user.interrupt", "user.message"], False), ([], False)]
)
def test_interrupting_a_hosted_agent_is_free(kinds, only_stops):
    assert read({"events": [{"type": kind} for kind in kinds]}, "/v1/sessions/s/events").only_stops == only_stops
