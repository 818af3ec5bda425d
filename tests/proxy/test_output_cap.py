import json

import pytest

from burnguard.proxy.output_cap import DEFAULT_OUTPUT_CAP as DEFAULT
from burnguard.proxy.prompts import read_request
from burnguard.proxy.routes import route


@pytest.mark.parametrize(
    ("fields", "cap"),
    [
        ({}, DEFAULT),
        ({"max_tokens": 100}, 100),
        ({"max_tokens": None, "max_completion_tokens": 100.0, "n": 3}, 300),
        ({"max_output_tokens": 100}, 100),
        ({"options": {"num_predict": 100}}, 100),
        ({"options": {"num_predict": -1}}, DEFAULT),
        ({"generationConfig": {"maxOutputTokens": 100, "candidateCount": 2}}, 200),
        ({"inferenceConfig": {"maxTokens": 100}}, 100),
        ({"n_predict": 100, "prompt": ["a", "b"]}, 200),
        ({"n_predict": 100, "prompt": [1, 2]}, 100),
        ({"max_tokens": "many", "n": True, "options": []}, DEFAULT),
        ({"max_tokens": 1e300}, 1_000_000),
    ],
    ids=str,
)
def test_the_cap_is_found_in_every_apis_form(fields, cap):
    assert read_request(json.dumps(fields).encode(), "", route("/completions"), ask_for_usage=False).max_output == cap


def test_an_embedding_has_no_output():
    assert read_request(b"{}", "", route("/v1/embeddings"), ask_for_usage=False).max_output == 0
