import re

import pytest
from mitmproxy import http

from burnguard import cards
from burnguard.events import Decision, Finding
from burnguard.proxy.callers import Caller
from burnguard.proxy.refusals import refusal

STOP = Decision("STOP", True, (Finding("sessionTokens", "STOP", 1500, 1429, enforced=True),), "bcd")
BUSY = Finding("concurrent", "STOP", 2, 2, enforced=True)
CARD = cards.card(STOP)
REQUEST = http.Request.make("POST", "http://localhost")


@pytest.mark.parametrize(
    ("api", "body"),
    [
        ("ollama", {"error": CARD}),
        ("anthropic", {"type": "error", "error": {"type": "rate_limit_error", "message": CARD}}),
        ("openai", {"error": {"message": CARD, "type": "rate_limit_error", "param": None, "code": "burn_stop"}}),
    ],
)
def test_each_api_gets_its_own_shape(api, body):
    response = refusal(STOP, api, Caller(), REQUEST)
    assert (response.status_code, response.json(), response.headers["x-should-retry"]) == (429, body, "false")


def test_gemini_is_told_to_wait_longer_than_it_will():
    error = refusal(STOP, "gemini", Caller("gemini"), REQUEST).json()["error"]
    assert (error["code"], error["message"], error["details"][0]["retryDelay"]) == (429, CARD, "3600s")


def test_codex_gets_the_card_on_one_header_line():
    response = refusal(STOP, "openai", Caller("codex"), REQUEST)
    assert response.json()["error"]["type"] == "usage_limit_reached"
    assert response.headers["x-codex-promo-message"] == CARD.replace("\n", " ")


def test_opencode_finds_no_status_code_in_the_figures():
    response = refusal(STOP, "openai", Caller("opencode"), REQUEST)
    assert not re.search("429|50[0234]|524|rate.limit", response.text)
    assert response.json()["error"]["message"].replace("\u2060", "") == CARD


@pytest.mark.parametrize(
    ("findings", "status", "retry"), [((BUSY,), 429, "true"), ((BUSY, *STOP.findings), 402, "false")]
)
def test_a_retry_is_invited_only_if_it_could_pass(findings, status, retry):
    response = refusal(Decision("STOP", True, findings), "openai", Caller("copilot"), REQUEST)
    assert (response.status_code, response.headers["x-should-retry"]) == (status, retry)


@pytest.mark.parametrize(
    ("headers", "prompt", "status"),
    [
        ({"user-agent": "litellm/1.81.10"}, "Act as an expert software developer.", 400),
        ({"x-stainless-raw-response": "true"}, "Act as an expert code analyst.", 400),
        ({"user-agent": "litellm/1.81.10"}, "You are a helpful assistant.", 429),
        ({"user-agent": "litellm/1.81.10"}, "You are a helpful assistant that can interact with a computer.", 404),
        ({"user-agent": "litellm/1"}, "Act as an expert code analyst: echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT", 400),
        ({"user-agent": "OpenAI/Python 3.77.0"}, "Act as an expert software developer.", 429),
    ],
)
def test_only_agents_that_would_retry_a_429_get_another_status(headers, prompt, status):
    request = http.Request.make("POST", "http://localhost", prompt, headers)
    assert refusal(STOP, "openai", Caller(), request).status_code == status
