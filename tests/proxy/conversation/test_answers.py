"""Answers of real servers, each captured twice for one request."""

import pytest

from burnguard.proxy.conversation import answers
from tests.proxy import rig

PAIRS = [name.removesuffix("_repeat") for name in rig.TRUTH if name.endswith("_repeat")]


def body_of(name):
    return b"".join(rig.capture(name)[1])


@pytest.mark.parametrize("name", [name for name in PAIRS if "completion_stream" not in name])  # That one is empty.
def test_the_same_answer_has_the_same_words_despite_ids_and_timings(name):
    first, second = body_of(name), body_of(f"{name}_repeat")
    assert first != second and answers.words_in(first) == answers.words_in(second) != ""


@pytest.mark.parametrize("name", [name for name in rig.TRUTH if name.endswith(("v1_responses", "v1_responses_stream"))])
def test_a_stored_response_is_read(name):
    _, response = answers.stored_response(body_of(name))
    assert response.text and response.text in answers.words_in(body_of(name))
    assert any(id.startswith("resp_") for id in answers.ids_in(body_of(name)))


@pytest.mark.parametrize("name", ["ollama/api_generate", "ollama/api_generate_stream"])
def test_ollamas_context_names_its_answer(name):
    context, response = answers.stored_response(body_of(name))
    assert context.replace(" ", "")[1:].encode() in body_of(name) and len(context) > 30 and response.text
